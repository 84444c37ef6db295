"""Held-out predictions for `adaptive`, where the model is too large to cross-validate."""

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.records import Metrics
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Verdict
from rlhf_lab.integrations.trl.columns import Rows
from rlhf_lab.integrations.trl.probe import Probe
from rlhf_lab.integrations.trl.reviewer import Reviewer, as_logits, unchecked
from rlhf_lab.votes.assessment import Assessment
from rlhf_lab.votes.predictions import blend_weights

GROWTH, LEAST_GROWTH = 1.25, 64  # in the pairs seen, from one estimate to the next


class AdaptiveReviewer(Reviewer):
    """Trains on each label's posterior, as in RE-PO (Cao et al., 2025).

    That needs margins from models that were not fitted to the label, and there are two: a `Probe`'s
    leave-one-out margin, and the trained model's own when it first meets the pair.

    Attributes:
        opinions: [pair, 2], those two margins. Like `odds`, they favour the pair's choice 0.
        odds: [pair]. Its target's log-odds are these, plus `slope` times the model's own margin.
            They are NaN where nothing is known against the labels.
        fitted: How many pairs had been seen at the last estimate.
    """

    saved = ("opinions", "odds", "slope", "fitted")
    denoiser: Adaptive

    def __init__(self, denoiser: Adaptive, votes: Rows) -> None:
        super().__init__(denoiser, votes)
        self.table = votes.table
        self.pair, self.mirrored = map(torch.from_numpy, (self.table.item, self.table.mirrored))
        self.opinions = torch.full((self.table.items, 2), torch.nan)
        self.odds, self.slope, self.fitted = self.opinions[:, 0].clone(), 0.0, 0
        self.weight = torch.ones(len(self.pair), 1)

    def probe(self, features: Tensor) -> Tensor:
        """A margin for each pair. The second pass heeds each annotator as far as they deserve."""
        probe, table = Probe(features), self.table
        lead = np.where(table.checked, 10, table.counts) * table.decided * (1 - 2 * table.choice)
        margins = probe.held_out(torch.from_numpy(table.by_item(lead) / 2).float().tanh())
        found = self.denoiser.estimate(self._for_rows(margins), self.votes.labels)
        if found is None or found.rate is None:
            return margins
        return probe.held_out(
            self._for_pairs(found.votes.for_votes(found.log_likelihood)).div(2).tanh()
        )

    def start(self, probed: Tensor) -> None:
        self.opinions[:, 0] = probed
        self.finish()

    def review(self, ids: Tensor, margins: Tensor) -> Verdict:
        pair, sign = self.pair[ids], 1 - 2 * self.mirrored[ids].float()
        new = self.opinions[pair, 1].isnan()
        self.opinions[pair[new], 1] = (sign * margins)[new]
        due = min(max(GROWTH * self.fitted, self.fitted + LEAST_GROWTH), len(self.opinions))
        if new.any() and self.opinions[:, 1].isfinite().sum() >= due:
            self.finish()
        chosen = (sign * (self.odds[pair] + self.slope * self.opinions[pair, 1])).sigmoid()
        target = self.votes.labels.target[ids]
        wrong = torch.where(target[:, 0, 0] > 0.5, 1 - chosen, chosen).nan_to_num(0)
        self.denoiser.plain_loss = True
        return Verdict(target.lerp(target.flip(-1), wrong[:, None, None]), self.weight[ids])

    def finish(self) -> None:
        self.fitted = int(self.opinions[:, 1].isfinite().sum())
        blend, logp = self._held_out()
        verdict = self.denoiser.review_members(logp[None], unchecked(self.votes.labels))
        if (found := self.denoiser.latest) is None:
            return
        self.weight = verdict.weight.view(-1, 1).masked_fill(self.votes.labels.vetted[:, None], 1)
        probe_slope, own_slope = (blend * found.slope * (not found.uses_checks)).tolist()
        judged = np.isfinite(found.p_wrong)[:, None]
        odds = self._for_pairs(np.where(judged, verdict.target[:, 0].log().numpy(), np.nan))
        if found.basis == "upper bound":  # doubting good labels costs more than believing bad ones
            odds += odds.sign() * np.log(2)
        self.odds = odds + probe_slope * self.opinions[:, 0]
        self.slope = min(own_slope, 1.0)  # a target that outran the margin would feed on itself

    def assess(self) -> Assessment:
        return self.denoiser.assess(self._held_out()[1], self.votes.labels, held_out=True)

    def metrics(self) -> Metrics:
        intervals = self.denoiser.rate_intervals
        if intervals is None or len(intervals) > 1:
            return super().metrics()
        low, high = intervals[0]
        return super().metrics() | {"denoiser/rate_low": low, "denoiser/rate_high": high}

    def _held_out(self) -> tuple[Tensor, Tensor]:
        """The weights of the two margins, and each row's log-probabilities by their sum."""
        seen, opinions = self.opinions[:, 1].isfinite(), self.opinions.nan_to_num(0, 0, 0)
        blend = torch.tensor([1.0, 0.0])
        if seen.sum() >= LEAST_GROWTH:
            logits = [as_logits(margins)[:, 0].double().numpy() for margins in opinions.T]
            tally = self.table.counted.tally * seen[:, None].numpy()
            weights = torch.from_numpy(blend_weights(logits, tally)).float()
            blend = weights if weights.any() else blend
        return blend, self._for_rows(opinions @ blend)

    def _for_rows(self, margins: Tensor) -> Tensor:
        logits = self.table.for_votes(as_logits(margins)[:, 0].numpy())
        return torch.from_numpy(logits)[:, None].log_softmax(-1)

    def _for_pairs(self, logs: np.ndarray) -> Tensor:
        """From rows' logs of a chance for each response, to each pair's log-odds. NaN is none."""
        odds = np.full(self.table.items, np.nan, np.float32)
        each = (logs[:, 0] - logs[:, 1]) * (1 - 2 * self.table.mirrored)
        odds[self.table.item[~np.isnan(each)]] = each[~np.isnan(each)]
        return torch.from_numpy(odds)
