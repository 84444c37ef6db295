"""`adaptive` for a model that is too large to copy for cross-validation."""

from dataclasses import replace

import torch
from scipy.optimize import nnls
from torch import Tensor

from rlhf_lab.core.records import Metrics
from rlhf_lab.denoisers.base import Denoiser, Verdict
from rlhf_lab.denoisers.checked import LEAST_CHECKS, CheckedModel
from rlhf_lab.denoisers.label_model import SCALES, LabelModel, takes_a_side
from rlhf_lab.integrations.trl.columns import Votes
from rlhf_lab.integrations.trl.probe import Probe
from rlhf_lab.integrations.trl.reviewer import Reviewer, as_logits, unchecked

# Training allows that the margins may be poor and the labels good, since to doubt good labels costs
# more than to believe bad ones. Reports use the label model's usual scales, as the audit does.
CAUTIOUS_SCALES = 0.1, 0.3, 0.5, 0.7, *SCALES
GROWTH, LEAST_GROWTH = 1.25, 64  # in the pairs seen, from one fit of the label model to the next


class AdaptiveReviewer(Reviewer):
    """Trains on each label's posterior under a `LabelModel`, as in RE-PO (Cao et al., 2025).

    That needs margins from models that were not fitted to the label, and there are two: a `Probe`'s
    leave-one-out margin, and the trained model's own when it first meets the pair. They are blended
    as best predicts the votes. Rows of one pair pool their votes.

    Attributes:
        opinions: [pair, 2], those two margins. Like all else by pair, they favour its first side.
        said: [pair], from -1 to 1: what its votes and checks say.
        odds: [pair]. Its target's log-odds are these, plus `slope` times the model's own margin.
        posterior: [pair], the chance that is reported.
    """

    saved = ("opinions", "said", "odds", "slope", "posterior", "fitted")

    def __init__(self, denoiser: Denoiser, votes: Votes) -> None:
        super().__init__(denoiser, votes)
        turned = replace(votes.labels, target=votes.turned(votes.labels.target))
        self.labels, self.sides = unchecked(turned), _margins(turned.target).sign()
        self.voted = takes_a_side(self.labels)[:, 0]
        self.checks = votes.pair.bincount(self.sides * turned.vetted).sign()  # 0: not checked
        self.said = self._with_checks(votes.pair.bincount(self.sides)).div(2).tanh()
        self.opinions = torch.full((len(self.checks), 2), torch.nan)
        self.odds, self.slope = self._with_checks(torch.zeros_like(self.said)), 0.0
        self.posterior = self.odds.sigmoid()
        self.fitted = 0  # how many pairs had been seen at the last fit

    def probe(self, features: Tensor) -> Tensor:
        """A margin for each pair. The second pass heeds each annotator as far as they deserve."""
        probe = Probe(features)
        margins = probe.held_out(self.said)
        if not self.voted.any():
            return margins
        return probe.held_out(self._pooled(self._label_model(margins, SCALES)).div(2).tanh())

    def start(self, probed: Tensor) -> None:
        self.opinions[:, 0] = probed
        self.finish()

    def review(self, ids: Tensor, margins: Tensor) -> Verdict:
        pair, margins = self.votes.pair[ids], margins.where(~self.votes.mirrored[ids], -margins)
        new = self.opinions[pair, 1].isnan()
        self.opinions[pair[new], 1] = margins[new]
        due = min(max(GROWTH * self.fitted, self.fitted + LEAST_GROWTH), len(self.opinions))
        if new.any() and self.opinions[:, 1].isfinite().sum() >= due:
            self.finish()
        first = (self.odds[pair] + self.slope * self.opinions[pair, 1]).sigmoid()
        wrong, target = _against(first, self.sides[ids]), self.votes.labels.target[ids]
        return Verdict(target.lerp(target.flip(-1), wrong[:, None, None]), torch.ones(len(ids), 1))

    def losses(self, logits: Tensor, verdict: Verdict) -> Tensor:
        return Denoiser().loss(logits, verdict)

    def finish(self) -> None:
        seen, opinions = self.opinions[:, 1].isfinite(), self.opinions.nan_to_num(0, 0, 0)
        self.fitted = int(seen.sum())
        if not self.voted.any():
            return
        blend = torch.tensor([1.0, 0.0])
        if self.fitted >= LEAST_GROWTH:
            blend = torch.from_numpy(nnls(opinions[seen], self.said[seen])[0]).float()
        margins = opinions @ blend
        cautious, usual = (self._label_model(margins, s) for s in (CAUTIOUS_SCALES, SCALES))
        self.said = self._pooled(cautious).div(2).tanh()
        if self.checks[self.votes.pair[self.voted].unique()].count_nonzero() >= LEAST_CHECKS:
            self._anchor(usual, margins)
            return
        probe_slope, own_slope = (blend * cautious.scale / cautious.size).tolist()
        self.odds = self._pooled(cautious) + probe_slope * opinions[:, 0]
        self.slope = min(own_slope, 1.0)  # a target that outran the margin would feed on itself
        self.posterior = (self._pooled(usual) + _margins(usual.prior(as_logits(margins)))).sigmoid()
        self.denoiser.noise_rate, self.denoiser.rates = usual.noise_rate, usual.rates
        self.denoiser.rate_intervals = cautious.rate_intervals()

    def p_wrong(self) -> Tensor:
        chances = _against(self.posterior[self.votes.pair], self.sides)
        return chances.masked_fill(self.labels.vetted, 0).masked_fill(self.sides == 0, torch.nan)

    def metrics(self) -> Metrics:
        intervals = self.denoiser.rate_intervals
        if intervals is None or len(intervals) > 1:
            return super().metrics()
        low, high = intervals[0]
        return super().metrics() | {"denoiser/rate_low": low, "denoiser/rate_high": high}

    def _anchor(self, model: LabelModel, margins: Tensor) -> None:
        """Checks show what the votes, the margins and length are each worth."""
        pair, checked = self.votes.pair, self.checks.nonzero()[:, 0]
        lengths = torch.zeros(len(margins), 2, 1)
        lengths[pair] = self.votes.turned(self.votes.lengths[:, None]).mT.log1p()
        anchored = CheckedModel(model, as_logits(margins), self.labels, pair, {"length": lengths})
        self.posterior = anchored.fit(checked, (self.checks[checked] < 0).long()).posterior()[:, 0]
        self.odds, self.slope = self.posterior.logit(), 0.0
        rates = anchored.annotator_rates(self.labels, pair)
        self.denoiser.rates, self.denoiser.rate_intervals = rates[:, 0], rates[:, 1:]
        self.denoiser.noise_rate = float(self.p_wrong()[self.voted].mean())

    def _label_model(self, margins: Tensor, scales: tuple[float, ...]) -> LabelModel:
        return LabelModel(scales).fit(as_logits(margins), self.labels, self.votes.pair)

    def _pooled(self, model: LabelModel) -> Tensor:
        """Each pair's log-odds from its votes and checks alone."""
        pooled = model.pooled(as_logits(self.checks), self.labels, self.votes.pair)
        return self._with_checks(_margins(pooled))

    def _with_checks(self, odds: Tensor) -> Tensor:
        return odds.where(self.checks == 0, self.checks * torch.inf)


def _margins(values: Tensor) -> Tensor:
    return values[:, 0, 0] - values[:, 0, 1]


def _against(first: Tensor, sides: Tensor) -> Tensor:
    """The chance that a label is wrong, given the chance that its pair's first side is better."""
    return first.where(sides < 0, 1 - first)
