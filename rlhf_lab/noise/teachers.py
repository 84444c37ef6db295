"""B-Pref's irrational teachers (Lee, Smith, Dragan and Abbeel, 2021; arXiv:2111.03026)."""

import logging
from dataclasses import replace

import torch

from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Fraction, NonNegative
from rlhf_lab.noise.base import Informed, Truth

log = logging.getLogger(__name__)


class Stochastic(Informed):
    """Prefers b with probability sigmoid(β·(G_b - G_a)): B-Pref (Lee et al., 2021).

    Args:
        beta: The inverse temperature. With 0 it tosses a coin.
    """

    redraws = True

    def __init__(self, rng: Stream, beta: NonNegative = 1.0) -> None:
        super().__init__(rng)
        self.beta = beta

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        second = self.happens((self.beta * truth.scores.diff()[:, 0]).sigmoid(), labels)
        return replace(labels, target=torch.stack([~second, second], -1).float()[:, None])


class Myopic(Informed):
    """Remembers the end of a segment best, G = Σ γ^(H-1-t)·r_t: B-Pref (Lee et al., 2021)."""

    def __init__(self, rng: Stream, gamma: Fraction = 0.9) -> None:
        super().__init__(rng)
        self.gamma = gamma

    def perceive(self, truth: Truth) -> Truth:
        age = torch.arange(truth.rewards.shape[-1], device=truth.rewards.device).flip(0)
        return replace(truth, scores=(truth.rewards * self.gamma**age).sum(-1))


class Thresholded(Informed):
    """A teacher with a threshold that is a share of what a segment typically earns."""

    def __init__(self, rng: Stream, share: float) -> None:
        super().__init__(rng)
        self.share, self.warned = share, False

    def threshold(self, truth: Truth) -> float:
        """0 while there is no positive return to take a share of."""
        if truth.typical_return <= 0 and not self.warned:
            self.warned = True
            log.warning(
                f"The {type(self).__name__.lower()} teacher does nothing while returns are not "
                "positive: its threshold is a share of the recent return."
            )
        return self.share * truth.typical_return if truth.typical_return > 0 else 0.0


class Skip(Thresholded):
    """Declines to choose between two poor segments: B-Pref (Lee et al., 2021).

    The question still costs budget.
    """

    def __init__(self, rng: Stream, skip_below: NonNegative = 0.1) -> None:
        super().__init__(rng, skip_below)

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        threshold = self.threshold(truth)
        poor = (truth.returns.amax(-1, keepdim=True) <= threshold) & (threshold > 0)
        return replace(labels, mask=labels.mask & ~poor)


class Equal(Thresholded):
    """Calls two similar segments a tie: B-Pref (Lee et al., 2021)."""

    def __init__(self, rng: Stream, equal_within: NonNegative = 0.1) -> None:
        super().__init__(rng, equal_within)

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        similar = truth.returns.diff().abs() < self.threshold(truth)
        return replace(labels, target=torch.where(similar[..., None], 0.5, labels.target))
