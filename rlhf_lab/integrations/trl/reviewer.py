"""Runs a denoiser a batch at a time, on the margins that training computes anyway."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.errors import check_shape
from rlhf_lab.core.records import Labels, Metrics
from rlhf_lab.core.state import Stateful
from rlhf_lab.denoisers.base import Denoiser, Verdict, accept
from rlhf_lab.integrations.trl.columns import Rows
from rlhf_lab.votes.assessment import Assessment

WINDOW = 256  # the latest labels, among which a batch is reviewed


class Reviewer(Stateful):
    """Shows a denoiser each batch among the latest labels, since a batch alone may be one pair.

    Every process calls it with the same rows and margins, those of all processes, so its state is
    the same in each. It lives on the CPU.
    """

    saved: ClassVar[tuple[str, ...]] = ("denoiser", "margins", "latest")

    def __init__(self, denoiser: Denoiser, votes: Rows) -> None:
        self.denoiser, self.votes = denoiser, votes
        self.margins = torch.full((len(votes.row),), torch.nan)  # of `chosen`, when last seen
        self.latest = torch.zeros(0, dtype=torch.long)
        denoiser.prepare()

    def loss(self, ids: Tensor, margins: Tensor, demanded: Tensor | float = 0.0) -> Tensor:
        """The mean loss of the labels with these ids. A checked one gets the plain loss.

        Args:
            ids: Of the labels.
            margins: The model's, in favour of `chosen`.
            demanded: TRL's `margin` column: by how much the better response should lead. It is no
                part of the model's belief, and goes with whichever response the verdict prefers.
        """
        labels = self.votes.labels[ids]
        believed, verdict = accept(labels), self.review(ids, margins.detach())
        target = torch.where(labels.vetted[:, None, None], labels.target, verdict.target)
        logits = as_logits(margins + demanded * target.diff().flatten())[None]
        verdict = replace(believed, target=verdict.target, weight=verdict.weight)[None]
        doubtful = replace(verdict, weight=verdict.weight * ~labels.vetted[:, None])
        losses = self.denoiser.loss(logits, doubtful)
        check_shape(self.denoiser, "loss", losses, logits.shape[:-1], "[member, batch, position]")
        plain = Denoiser().loss(logits, believed[None])
        used = (doubtful.weight > 0) | labels.vetted[:, None]  # as in `RewardTrainer`
        return torch.where(labels.vetted[:, None], plain, losses).sum() / used.sum().clamp(min=1)

    def weighted(self, ids: Tensor, margins: Tensor, losses: Tensor) -> Tensor:
        """The same for any other loss. `losses` is [label, 2]: if `chosen` is better, or worse."""
        labels, verdict = self.votes.labels[ids], self.review(ids, margins.detach())
        target = torch.where(labels.vetted[:, None], labels.target[:, 0], verdict.target[:, 0])
        weight = verdict.weight[:, 0].masked_fill(labels.vetted, 1)
        each = (target * losses.masked_fill(target == 0, 0)).sum(1)
        return weight @ each / (weight > 0).sum().clamp(min=1)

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

    def assess(self) -> Assessment:
        """By the margins when training last met each label, if it has."""
        logp = as_logits(self.margins).log_softmax(-1)
        return self.denoiser.assess(logp, self.votes.labels, held_out=False)

    def metrics(self) -> Metrics:
        rate = self.denoiser.noise_rate
        return self.denoiser.metrics() | ({} if rate is None else {"denoiser/noise_rate": rate})


def as_logits(margins: Tensor) -> Tensor:
    """[label, 1, 2], as denoisers take them."""
    return torch.stack([margins, torch.zeros_like(margins)], -1)[:, None]


def unchecked(labels: Labels) -> Labels:
    return replace(labels, mask=labels.mask & ~labels.vetted[:, None])
