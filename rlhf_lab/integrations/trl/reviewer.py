"""Runs a denoiser a batch at a time, on the margins that training computes anyway."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.errors import check_shape
from rlhf_lab.core.records import Labels, Metrics
from rlhf_lab.core.state import Stateful
from rlhf_lab.denoisers.base import Denoiser, Verdict, accept
from rlhf_lab.integrations.trl.columns import Votes

WINDOW = 256  # the latest labels, among which a batch is reviewed


class Reviewer(Stateful):
    """Shows a denoiser each batch among the latest labels, since a batch alone may be one pair.

    Every process calls it with the same rows and margins, those of all processes, so its state is
    the same in each. It lives on the CPU.
    """

    saved: ClassVar[tuple[str, ...]] = ("denoiser", "margins", "latest")

    def __init__(self, denoiser: Denoiser, votes: Votes) -> None:
        self.denoiser, self.votes = denoiser, votes
        self.margins = torch.full((len(votes.row),), torch.nan)  # of `chosen`, when last seen
        self.latest = torch.zeros(0, dtype=torch.long)
        denoiser.prepare()

    def loss(self, ids: Tensor, margins: Tensor) -> Tensor:
        """The mean loss of the labels with these ids. A checked one gets the plain loss."""
        labels = self.votes.labels[ids]
        believed, logits = accept(labels), as_logits(margins)[None]
        verdict = self.review(ids, margins.detach())
        verdict = replace(believed, target=verdict.target, weight=verdict.weight)[None]
        doubtful = replace(verdict, weight=verdict.weight * ~labels.vetted[:, None])
        losses = self.losses(logits, doubtful)
        check_shape(self.denoiser, "loss", losses, logits.shape[:-1], "[member, batch, position]")
        plain = Denoiser().loss(logits, believed[None])
        return torch.where(labels.vetted[:, None], plain, losses).mean()

    def losses(self, logits: Tensor, verdict: Verdict) -> Tensor:
        return self.denoiser.loss(logits, verdict)

    def review(self, ids: Tensor, margins: Tensor) -> Verdict:
        self.margins[ids] = margins
        self.latest = torch.cat([self.latest, ids])[-max(WINDOW, len(ids)) :]
        logp = as_logits(self.margins[self.latest]).log_softmax(-1)
        labels = unchecked(self.votes.labels[self.latest])
        verdict = self.denoiser.review_members(logp[None], labels)
        weight = verdict.weight.view_as(labels.mask)
        return Verdict(verdict.target, weight)[-len(ids) :]

    def finish(self) -> None:
        """Bring the estimates up to date with all that has been seen. Training may go on."""

    def p_wrong(self) -> Tensor:
        """For each label; NaN for a tie, and for one that training has not reached."""
        labels, seen = self.votes.labels, ~self.margins.isnan()
        chances = torch.full_like(self.margins, torch.nan)
        if seen.any():
            logp = as_logits(self.margins[seen]).log_softmax(-1)
            chances[seen] = self.denoiser.p_wrong(logp, labels[seen])[:, 0]
        return chances.masked_fill(labels.vetted, 0).masked_fill(labels.tied[:, 0], torch.nan)

    def metrics(self) -> Metrics:
        rate = self.denoiser.noise_rate
        return self.denoiser.metrics() | ({} if rate is None else {"denoiser/noise_rate": rate})


def as_logits(margins: Tensor) -> Tensor:
    """[label, 1, 2], as denoisers take them."""
    return torch.stack([margins, torch.zeros_like(margins)], -1)[:, None]


def unchecked(labels: Labels) -> Labels:
    return replace(labels, mask=labels.mask & ~labels.vetted[:, None])
