"""Losses that limit what a wrong label can do: the usual baselines of RIME and of robust DPO."""

from dataclasses import replace
from typing import Annotated

import torch
from annotated_types import Ge, Lt
from torch import Tensor

from rlhf_lab.core.records import Labels
from rlhf_lab.core.settings import BelowOne, Count, Positive
from rlhf_lab.denoisers.base import Denoiser, Verdict


class MAE(Denoiser):
    """The mean absolute error, 1 - p for the labelled choice (Ghosh et al., 2017).

    Example:
        `rlhf_lab.fit_reward(data, method="mae")`, or `python train.py reward_model=mae`
    """

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        return verdict.weight * (logits.softmax(-1) - verdict.target).abs().sum(-1) / 2


class TaylorCrossEntropy(Denoiser):
    """t-CE: Σ (1 - p)ⁱ/i for i = 1..t, the first terms of -ln p (Feng et al., 2020).

    Example:
        `python train.py reward_model=t_ce reward_model.denoiser.terms=2`

    Args:
        terms: t. With 1 it is MAE, and with many it is cross-entropy.
    """

    def __init__(self, terms: Count = 4) -> None:
        self.terms = terms

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        powers = torch.arange(1, self.terms + 1, device=logits.device)
        series = ((1 - logits.softmax(-1))[..., None] ** powers / powers).sum(-1)
        return verdict.weight * (verdict.target * series).sum(-1)


class TruncatedLoss(Denoiser):
    """ADT: cross-entropy, less the largest losses of each batch (Wang et al., 2021).

    Example:
        `python train.py reward_model=adt reward_model.denoiser.max_drop_rate=0.2`

    Args:
        max_drop_rate: The share of a batch that is left out in the end.
        ramp_updates: The updates over which the share grows to that from 0.
    """

    saved = ("updates",)
    capturable, filters = False, True

    def __init__(self, max_drop_rate: BelowOne = 0.3, ramp_updates: Count = 100) -> None:
        self.max_drop_rate, self.ramp_updates, self.updates = max_drop_rate, ramp_updates, 0

    @property
    def share(self) -> float:
        return self.max_drop_rate * min(1, self.updates / self.ramp_updates)

    def tally(self, labels: Labels, verdict: Verdict) -> tuple[Tensor, Tensor]:
        dropped = (self.share * (labels.mask & ~labels.vetted[:, None]).sum()).long()
        return dropped, torch.zeros_like(dropped)

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        share = self.share
        self.updates += 1
        losses = super().loss(logits, verdict)
        return losses * smallest(losses.detach(), verdict.weight > 0, 1 - share) / (1 - share)


class LabelSmoothing(Denoiser):
    """cDPO: (1 - ε)·loss(label) + ε·loss(the others) (Mitchell, 2023, a note on noisy DPO).

    Example:
        `RobustDPOTrainer(model, train_dataset=data, denoiser=LabelSmoothing(0.2))`

    Args:
        rate: ε, the share of labels that are taken to be wrong.
    """

    def __init__(self, rate: Annotated[float, Ge(0), Lt(0.5)] = 0.1) -> None:
        self.rate = rate

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        others = (1 - verdict.target) / (logits.shape[-1] - 1)
        return super().loss(logits, replace(verdict, target=verdict.target.lerp(others, self.rate)))


class DrDPO(Denoiser):
    """Dr. DPO: -β·ln mean exp(-loss/β) over a batch (Wu et al., 2024; arXiv:2407.07880).

    A label counts for less the higher its loss is beside the others', so a batch needs several.

    Example:
        `RobustDPOTrainer(model, train_dataset=data, denoiser=DrDPO(0.5))`

    Args:
        temperature: The paper's second β. The larger it is, the nearer the plain mean.
    """

    def __init__(self, temperature: Positive = 1.0) -> None:
        self.temperature = temperature

    def loss(self, logits: Tensor, verdict: Verdict) -> Tensor:
        used = verdict.weight > 0
        scores = (-super().loss(logits, verdict) / self.temperature).masked_fill(~used, -1e30)
        count = used.sum((1, 2), keepdim=True).clamp(min=1)
        return used * self.temperature * (count.log() - scores.logsumexp((1, 2), keepdim=True))


def smallest(losses: Tensor, counted: Tensor, share: float) -> Tensor:
    """Marks this share of each member's counted losses, [member, label, position]."""
    present = losses.masked_fill(~counted, torch.nan).flatten(1)
    return counted & (losses <= present.nanquantile(share, 1)[:, None, None])
