"""Held-out predictions for `adaptive`, where the model is too large to cross-validate."""

import numpy as np
import torch
from scipy import special
from torch import Tensor

from rlhf_lab.core.records import Metrics
from rlhf_lab.denoisers.adaptive import Adaptive
from rlhf_lab.denoisers.base import Verdict
from rlhf_lab.integrations.trl.columns import Rows
from rlhf_lab.integrations.trl.probe import Probe
from rlhf_lab.integrations.trl.reviewer import Reviewer, as_logits, unchecked
from rlhf_lab.votes.assessment import Assessment
from rlhf_lab.votes.leanings import restraint
from rlhf_lab.votes.predictions import blend_weights, strengths, tamed

GROWTH, LEAST_GROWTH = 1.5, 64  # in the pairs seen, from one estimate to the next


class AdaptiveReviewer(Reviewer):
    """Trains on each label's posterior, as in RE-PO (Cao et al., 2025).

    That needs margins from models that were not fitted to the label, and there are two: a `Probe`'s
    leave-one-out margin, blended with any outside opinions, and the trained model's own when it
    first meets the pair.

    Attributes:
        opinions: [pair, 2], those two margins. Like `odds`, they favour the pair's choice 0.
        odds: [pair]. Its target's log-odds are these, plus `slope` times the model's own margin.
            They are NaN where nothing is known against the labels.
        usual: The chance of being wrong up to which nothing speaks against a label.
        kept: [row], how much of its correction is made: see `restraint`.
        interval: Of the noise rate.
        fitted: How many pairs had been seen at the last estimate.
    """

    saved = ("opinions", "odds", "slope", "usual", "kept", "interval", "fitted")
    denoiser: Adaptive
    interval: tuple[float, float] | None = None

    def __init__(self, denoiser: Adaptive, votes: Rows) -> None:
        super().__init__(denoiser, votes)
        self.table = votes.table
        self.pair, self.mirrored = map(torch.from_numpy, (self.table.item, self.table.mirrored))
        self.opinions = torch.full((self.table.items, 2), torch.nan)
        self.odds, self.slope, self.fitted = self.opinions[:, 0].clone(), 0.0, 0
        self.weight = torch.ones(len(self.pair), 1)
        self.usual, self.kept = 0.0, torch.ones(len(self.pair))
        longer = -votes.labels.items.lengths().diff()[:, 0].sign().numpy()
        self.sides = np.stack([longer] if votes.first is None else [votes.first, longer])

    def probe(self, probe: Probe) -> Tensor:
        """A margin for each pair. The second pass heeds each annotator as far as they deserve."""
        table = self.table
        lead = np.where(table.checked, 10, table.counts) * table.decided * (1 - 2 * table.choice)
        margins = probe.held_out(torch.from_numpy(table.by_item(lead) / 2).float().tanh())
        found = self.denoiser.estimate(self._for_rows(margins), self.votes.labels)
        if found is None or found.rate is None:
            return margins
        return probe.held_out(
            self._for_pairs(found.votes.for_votes(found.log_likelihood)).div(2).tanh()
        )

    def start(self, probed: Tensor, content: Tensor) -> None:
        """With the `probe`'s margins, and its main directions."""
        table, votes = self.table, self.votes
        outside = {
            name: table.for_items(np.outer(tamed(margins), [1, 0]))
            for name, margins in votes.opinions.items()
        }
        if outside:
            candidates = [as_logits(probed)[:, 0].double().numpy(), *outside.values()]
            blended = np.stack(candidates, -1) @ blend_weights(candidates, table.counted.tally)
            probed = torch.from_numpy(blended[:, 0] - blended[:, 1]).float()
        if votes.labels.vetted.any():
            responses = np.unique(table.ids, return_inverse=True)[1].reshape(-1, 2)
            singles = outside | {"record": strengths(table.counted, responses)}
            known = {name: x[..., None] for name, x in singles.items()}
            known["content"] = torch.stack([content, 0 * content], 1).numpy()
            self.denoiser.covariates = {name: table.for_votes(x) for name, x in known.items()}
            if votes.first is not None:
                self.denoiser.amounts = {"position": 1.0 * (np.outer(votes.first, [1, -1]) > 0)}
        self.opinions[:, 0] = probed
        self._estimate()

    def review(self, ids: Tensor, margins: Tensor) -> Verdict:
        pair, sign = self.pair[ids], 1 - 2 * self.mirrored[ids].float()
        new = self.opinions[pair, 1].isnan()
        self.opinions[pair[new], 1] = (sign * margins)[new]
        due = min(max(GROWTH * self.fitted, self.fitted + LEAST_GROWTH), len(self.opinions))
        if new.any() and self.opinions[:, 1].isfinite().sum() >= due:
            self._estimate()
        self.denoiser.plain_loss = True
        return Verdict(self.targets(ids), self.weight[ids])

    def targets(self, ids: Tensor) -> Tensor:
        """[row, 1, 2]: what these rows would be trained on now."""
        target, wrong = self.votes.labels.target[ids], self.kept[ids] * self._wrong(ids)
        return target.lerp(target.flip(-1), wrong[:, None, None])

    def finish(self) -> None:
        if self.opinions[:, 1].isfinite().sum() > self.fitted:
            self._estimate()

    def assess(self) -> Assessment:
        return self.denoiser.assess(self._held_out()[1], self.votes.labels, held_out=True)

    def metrics(self) -> Metrics:
        if self.interval is None:
            return super().metrics()
        low, high = self.interval
        return super().metrics() | {"denoiser/rate_low": low, "denoiser/rate_high": high}

    def _estimate(self) -> None:
        self.fitted = int(self.opinions[:, 1].isfinite().sum())
        blend, logp = self._held_out()
        verdict = self.denoiser.review_members(logp[None], unchecked(self.votes.labels))
        if (found := self.denoiser.latest) is None:
            return
        self.interval = float(found.interval[0]), float(found.interval[1])
        self.weight = verdict.weight.view(-1, 1).masked_fill(self.votes.labels.vetted[:, None], 1)
        probe_slope, own_slope = (blend * found.slope * (not found.uses_checks)).tolist()
        judged = np.isfinite(found.p_wrong)[:, None]
        odds = self._for_pairs(np.where(judged, verdict.target[:, 0].log().numpy(), np.nan))
        shown = {"model": found.rate, "upper bound": found.interval[0]}.get(found.basis)
        if shown is not None:  # the model may be what errs, so assume no more noise than it shows
            rates = [shown, np.nanmean(found.p_wrong[found.votes.counts])]
            least, assumed = special.logit(np.clip(rates, 1e-3, 0.5))
            voted = -torch.from_numpy(np.diff(self.table.counted.tally)[:, 0]).float().sign()
            odds += voted * max(assumed - least, 0)
        self.odds = odds + probe_slope * self.opinions[:, 0]
        self.slope = min(own_slope, 1.0)  # a target that outran the margin would feed on itself
        self.usual = 0.0 if found.uses_checks else found.rate or 0.0

        labels, wrong = self.votes.labels, self._wrong(torch.arange(len(self.pair)))
        met = self.opinions[self.pair, 1].isfinite() | (not self.slope)  # the others' will change
        wrong = wrong.masked_fill(labels.vetted | ~met, torch.nan)
        checked = found.checks.checked[found.votes.item]
        self.kept[:] = torch.from_numpy(
            restraint(labels.target[:, 0, 0].numpy(), wrong.numpy(), self.sides, checked)
        )

    def _wrong(self, ids: Tensor) -> Tensor:
        """The chance that each row's label is wrong, or 0 if nothing speaks against it."""
        pair, sign = self.pair[ids], 1 - 2 * self.mirrored[ids].float()
        own = self.opinions[pair, 1].nan_to_num(0)
        chosen = (sign * (self.odds[pair] + self.slope * own)).sigmoid()
        wrong = torch.where(self.votes.labels.target[ids, 0, 0] > 0.5, 1 - chosen, chosen)
        return torch.where(wrong > self.usual, wrong, 0)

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
