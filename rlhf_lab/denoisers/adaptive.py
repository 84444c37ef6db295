"""A denoiser with no noise setting: it estimates each annotator's error rate."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.records import Labels, Metrics, Segments
from rlhf_lab.denoisers.base import Assessment, Denoiser, Verdict, accept, cross_entropy
from rlhf_lab.votes.checks import Checks
from rlhf_lab.votes.estimate import NoiseEstimate, estimate
from rlhf_lab.votes.predictions import Predictions
from rlhf_lab.votes.table import VoteTable

MOST_FEATURES = 256  # of a step, for the checks to weigh them one by one
DROPPED, FLIPPED = 1 / 3, 2 / 3  # a label is reported as such if its p_wrong is higher


class Adaptive(Denoiser):
    """Estimates the noise at each review, as the audit does, and trains on that estimate.

    The loss is that of Raykar et al. (2010), "Learning from crowds": the likelihood of all the
    votes on an item, with one error rate for each annotator. With ten or more checks of items that
    have votes too, it is cross-entropy against the posterior. `review` needs predictions that
    were not fitted to the labels.

    Example:
        >>> reward = rlhf_lab.fit_reward(data, method=Adaptive())

    Attributes:
        latest: The estimate of the last review.
        audit: How an audit picked the checks among the labels, and its table of the same votes.
        amounts: More of the `Predictions`' own, with a row for each label, as it shows its sides.
        covariates: Likewise.
    """

    saved = ("rates", "noise_rate", "rate_intervals")

    latest: NoiseEstimate | None = None
    audit: tuple[Checks, VoteTable] | None = None
    amounts: Mapping[str, np.ndarray] = {}
    covariates: Mapping[str, np.ndarray] = {}
    plain_loss = False  # whether the targets are chances of the true choice, and no likelihoods

    def estimate(self, logp: Tensor, labels: Labels) -> NoiseEstimate | None:
        """None if no label is in any doubt. Its votes are the labels' positions, in order."""
        votes = VoteTable.from_labels(labels)
        if not votes.counts.any():
            return None
        held_out = Predictions(votes.for_items(_array(logp.nan_to_num().flatten(0, 1))))
        if votes.pairs and labels.vetted.any():
            lengths = {"length": _array(labels.items.lengths())}
            amounts, covariates = (
                {name: votes.for_items(shown) for name, shown in each.items()}
                for each in ({**lengths, **self.amounts}, self.covariates)
            )
            covariates |= _content(labels.items, votes)
            held_out = Predictions(held_out.logits, amounts, covariates)
        return estimate(votes, held_out, self.audit and self.audit[0].moved(self.audit[1], votes))

    def review(self, logp: Tensor, labels: Labels) -> Verdict:
        self.latest = found = self.estimate(logp, labels)
        self.plain_loss, believed = found is None or found.uses_checks, accept(labels)
        if found is None:
            return believed
        votes = found.votes
        self.noise_rate, self.rates, self.rate_intervals = found.rate, None, None
        if found.rate is not None:
            rates = logp.new_tensor(found.annotators)
            self.rates, self.rate_intervals = rates[:, 0], rates[:, 1:]
        chances = found.posterior if found.uses_checks else special.softmax(found.log_likelihood, 1)
        target = logp.new_tensor(votes.for_votes(chances)).view_as(logp)
        changed = logp.new_tensor(votes.decided, dtype=torch.bool).view_as(labels.mask)[..., None]
        return replace(believed, target=torch.where(changed, target, labels.target))

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        """-ln Σ_k p_k·L_k, where the target L is the votes' likelihood under each choice.

        A tie is as likely under every choice, so only the plain loss can learn from it.
        """
        plain = cross_entropy(logits.log_softmax(-1), verdict.target)
        if self.plain_loss:
            return verdict.weight * plain
        tied = verdict.target.amax(-1) == verdict.target.amin(-1)
        mixed = -(logits.softmax(-1) * verdict.target.clamp(min=1e-6)).sum(-1).log()
        return verdict.weight * torch.where(tied, plain, mixed)

    def tally(self, labels: Labels, verdict: Verdict) -> tuple[Tensor, Tensor]:
        """It leaves no label out. But one of even odds pulls the model to neither side."""
        if self.latest is None or not labels.in_doubt.any():
            return super().tally(labels, verdict)
        chances = labels.target.new_tensor(self.latest.p_wrong).view_as(labels.mask)
        doubted, flipped = ((chances[labels.in_doubt] > bar).sum() for bar in (DROPPED, FLIPPED))
        return doubted - flipped, flipped

    def assess(self, logp: Tensor, labels: Labels, held_out: bool) -> Assessment:
        if (found := self.estimate(logp, labels)) is None:
            return Assessment(torch.where(labels.vetted[:, None], 0 * logp[..., 0], torch.nan))
        chances = logp.new_tensor(found.p_wrong).view_as(labels.mask)
        return Assessment(chances, found.rate, held_out, found)

    def p_wrong(self, logp: Tensor, labels: Labels) -> Tensor:
        return self.assess(logp, labels, held_out=True).p_wrong

    def metrics(self) -> Metrics:
        if self.rates is None or len(self.rates) == 1:
            return {}
        return {"denoiser/worst_annotator_rate": self.rates.max()}


def _content(pairs: Segments, votes: VoteTable) -> dict[str, np.ndarray]:
    """Each side's summed steps, of which annotators may weigh some too much."""
    obs, action = pairs.obs, pairs.action
    if not obs.is_floating_point() or obs.shape[-1] > MOST_FEATURES:
        return {}
    action = action if action.is_floating_point() else functional.one_hot(action)
    totals = votes.for_items(_array((torch.cat([obs, action], -1) * pairs.mask[..., None]).sum(2)))
    return {"content": totals / np.sqrt(np.mean(np.diff(totals, axis=1) ** 2, 0)).clip(min=1e-20)}


def _array(values: Tensor) -> np.ndarray:
    return values.detach().double().cpu().numpy()
