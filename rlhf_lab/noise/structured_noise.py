"""Noise that falls unevenly: on certain pairs, or on certain annotators."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import torch
from annotated_types import MinLen
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Needs
from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Fraction, Natural, Probability
from rlhf_lab.core.spec import WRITING, Spec
from rlhf_lab.noise.base import Informed, Noise, Truth, flip, prefer_higher
from rlhf_lab.text.codec import TextCodec


class LengthBias(Noise):
    """At a fixed rate, prefers the text with more characters, whatever it says."""

    needs: ClassVar[Needs] = {WRITING: "Use env=completion or env=dialogue, or noise_model=flip."}

    def __init__(self, spec: Spec, rng: Stream, rate: Probability = 0.2) -> None:
        super().__init__(rng)
        self.codec, self.rate = TextCodec(spec), rate

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        items = labels.items
        if self.codec.spec.task == "chat":  # its texts stay in the file, and an action is a length
            lengths = items.action.float()
        else:
            lengths = labels.target.new_tensor([*map(len, self.codec.texts(items.action))])
        longer = prefer_higher((lengths.view_as(items.mask) * items.mask).sum(-1))
        swayed = self.happens(self.rate, labels)[:, None, None] & (longer != 0.5)
        return replace(labels, target=torch.where(swayed, longer, labels.target))


class Systematic(Informed):
    """Errs on hard pairs only: the closest in true return, or those in one region of states."""

    saved = ("gaps",)

    def __init__(
        self,
        spec: Spec,
        rng: Stream,
        error: Probability = 0.5,
        where: Literal["closest", "region"] = "closest",
        share: Fraction = 0.6,
        feature: Natural = 0,
        low: float | None = None,
        high: float | None = None,
    ) -> None:
        super().__init__(rng)
        if (where == "region") == (low is None and high is None):
            raise LabError("noise_model.where=region and a bound, low or high, need each other.")
        if where == "region" and (spec.pixels or spec.text or feature >= spec.obs_shape[0]):
            raise LabError(f"Observations of shape {spec.obs_shape} have no feature {feature}.")
        self.error, self.where, self.share, self.feature = error, where, share, feature
        self.low, self.high = -math.inf if low is None else low, math.inf if high is None else high
        if self.low >= self.high:
            raise LabError("noise_model.low must be below noise_model.high.")
        self.idle_settings = ("share",) if where == "region" else ("feature",)
        self.gaps = torch.zeros(0, device=rng.device)

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        hard = self._closest(truth) if self.where == "closest" else self._in_region(labels)
        return flip(labels, hard & self.happens(self.error, labels))

    def _closest(self, truth: Truth) -> Tensor:
        """Measured against all pairs so far, so that the size of a round does not matter."""
        gap = truth.returns.diff()[:, 0].abs()
        self.gaps = torch.cat([self.gaps, gap[gap > 0]])  # a tie cannot be got wrong
        return gap <= (self.gaps.quantile(self.share) if len(self.gaps) else 0)

    def _in_region(self, labels: Labels) -> Tensor:
        """Whether, on average, either segment lies there."""
        items = labels.items
        mean = (items.obs[..., self.feature] * items.mask).sum(-1) / items.mask.sum(-1)
        return ((mean >= self.low) & (mean <= self.high)).any(-1)


class Crowd(Noise):
    """Annotators who take turns, each wrong at a rate of their own."""

    saved = ("turn",)

    def __init__(
        self,
        rng: Stream,
        rates: Annotated[Sequence[Probability], MinLen(1)] = (
            0.05,
            0.1,
            0.1,
            0.2,
            0.2,
            0.3,
            0.5,
            0.9,
        ),
    ) -> None:
        super().__init__(rng)
        self.rates = torch.tensor(rates, device=rng.device)
        self.turn = 0

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        turns = torch.arange(self.turn, self.turn + len(labels), device=self.rates.device)
        self.turn += len(labels)
        labels = replace(labels, annotator=turns % len(self.rates))
        return self.err(labels, self.rates[labels.annotator, None])
