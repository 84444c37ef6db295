"""Runs a denoiser a batch at a time, on the margins that training computes anyway."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.errors import check_shape
from rlhf_lab.core.records import Labels, Metrics
from rlhf_lab.core.state import Stateful
from rlhf_lab.denoisers.base import Denoiser, Verdict, accept
from rlhf_lab.denoisers.label_model import LabelModel, takes_a_side
from rlhf_lab.integrations.trl.columns import Votes

WINDOW = 256  # the latest labels, among which a batch is reviewed
GROWTH = 1.1  # the label model is fitted anew when this many times as many pairs have been seen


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

    def loss(self, ids: Tensor, margins: Tensor) -> Tensor:
        """The mean loss of the labels with these ids. A checked one gets the plain loss."""
        labels = self.votes.labels[ids]
        believed, logits = accept(labels), as_logits(margins)[None]
        verdict = self.review(ids, margins.detach())
        verdict = replace(believed, target=verdict.target, weight=verdict.weight)[None]
        doubtful = replace(verdict, weight=verdict.weight * ~labels.vetted[:, None])
        losses = self.denoiser.loss(logits, doubtful)
        check_shape(self.denoiser, "loss", losses, logits.shape[:-1], "[member, batch, position]")
        plain = Denoiser().loss(logits, believed[None])
        return torch.where(labels.vetted[:, None], plain, losses).mean()

    def review(self, ids: Tensor, margins: Tensor) -> Verdict:
        self.margins[ids] = margins
        self.latest = torch.cat([self.latest, ids])[-max(WINDOW, len(ids)) :]
        logp = as_logits(self.margins[self.latest]).log_softmax(-1)
        labels = _doubtful(self.votes.labels[self.latest])
        verdict = self.denoiser.review_members(logp[None], labels)
        weight = verdict.weight.view_as(labels.mask)
        return Verdict(verdict.target, weight)[-len(ids) :]

    def finish(self) -> None:
        """Called when training ends."""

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


class AdaptiveReviewer(Reviewer):
    """Fits a `LabelModel` to the margin that each pair had before it was first trained on."""

    saved = ("held_out", "fitted", "targets", "chances")

    def __init__(self, denoiser: Denoiser, votes: Votes) -> None:
        super().__init__(denoiser, votes)
        self.held_out = torch.full((int(votes.pair.max()) + 1,), torch.nan)
        self.fitted = 0  # how many pairs had been seen at the last fit
        self.targets, self.chances = votes.labels.target, self.margins.clone()

    def review(self, ids: Tensor, margins: Tensor) -> Verdict:
        pair, margins = self.votes.pair[ids], margins.where(~self.votes.mirrored[ids], -margins)
        new = self.held_out[pair].isnan()
        self.held_out[pair[new]] = margins[new]
        if (~self.held_out.isnan()).sum() > GROWTH * self.fitted:
            self.finish()
        return Verdict(self.targets[ids], torch.ones(len(ids), 1))

    def finish(self) -> None:
        votes, denoiser = self.votes, self.denoiser
        self.fitted = int((~self.held_out.isnan()).sum())
        labels = _doubtful(replace(votes.labels, target=votes.turned(votes.labels.target)))
        if not takes_a_side(labels).any():
            return
        logits = as_logits(self.held_out.nan_to_num())
        model = LabelModel().fit(logits, labels, votes.pair)
        denoiser.rates, denoiser.noise_rate = model.rates, model.noise_rate
        denoiser.rate_intervals = model.rate_intervals()
        self.targets = model.likelihood(votes.labels)
        self.chances = model.p_wrong(logits, labels, votes.pair)[:, 0]

    def p_wrong(self) -> Tensor:
        return self.chances.masked_fill(self.votes.labels.vetted, 0)


def as_logits(margins: Tensor) -> Tensor:
    """[label, 1, 2], as denoisers take them."""
    return torch.stack([margins, torch.zeros_like(margins)], -1)[:, None]


def _doubtful(labels: Labels) -> Labels:
    return replace(labels, mask=labels.mask & ~labels.vetted[:, None])
