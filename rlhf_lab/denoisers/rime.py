"""RIME's sample selection (Cheng et al., ICML 2024; arXiv:2402.17257)."""

import math
from typing import Annotated, Literal

import torch
from annotated_types import Gt, Lt
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import Labels, Metrics
from rlhf_lab.core.settings import Count, NonNegative
from rlhf_lab.denoisers.base import Denoiser, Verdict, cross_entropy

STATISTICS_RATE = 0.1
MAX_KL_ALLOWANCE = 3.0


class Rime(Denoiser):
    """RIME (Cheng et al., 2024): trusts labels whose loss is under a moving threshold.

    It flips those that are far beyond it, and drops the rest.

    Example:
        `python train.py reward_model=rime reward_model.threshold_alpha=1.5`

    Args:
        threshold_alpha: The threshold is -ln(rho) + alpha * rho + an allowance; rho: top trusted
            loss.
        threshold_beta_init: The allowance's weight at first.
        threshold_beta_min: Its weight in the end.
        threshold_decay_epochs: The epochs over which that weight falls.
        threshold_variance: The allowance follows the spread of the losses (kl) or predictions
            (prob).
        flipping_tau: Flip a label that the model gives less than this probability.
        trust_sample: Drop the labels whose loss is over the threshold.
        label_flipping: Flip the labels that the model is sure are wrong.
    """

    saved = ("epochs", "count", "max_loss", "mean", "variance", "threshold")

    def __init__(
        self,
        threshold_alpha: NonNegative = 0.5,
        threshold_beta_init: NonNegative = 3.0,
        threshold_beta_min: NonNegative = 1.0,
        threshold_decay_epochs: Count = 60,
        threshold_variance: Literal["kl", "prob"] = "kl",
        flipping_tau: Annotated[float, Gt(0), Lt(0.5)] = 0.001,
        trust_sample: bool = True,
        label_flipping: bool = True,
    ) -> None:
        if threshold_beta_min > threshold_beta_init:
            raise LabError("threshold_beta_min cannot be above threshold_beta_init.")
        self.alpha = threshold_alpha
        self.beta_init, self.beta_min = threshold_beta_init, threshold_beta_min
        self.decay_epochs = threshold_decay_epochs
        self.variant = threshold_variance
        self.tau = flipping_tau
        self.trust_sample, self.label_flipping = trust_sample, label_flipping
        self.epochs = self.count = 0
        self.max_loss, self.mean, self.variance = 0.0, 0.0, 1.0  # of the trusted labels' losses
        self.threshold = math.nan

    def review(self, logp: Tensor, labels: Labels) -> Verdict:
        loss = cross_entropy(logp, labels.target)
        self.threshold = (
            -math.log(self.max_loss + 1e-8)
            + self.alpha * self.max_loss
            + self._allowance(logp[labels.mask])
        )
        # Among two choices this is the paper's rule, loss > -ln τ.
        confidence, likeliest = logp.double().max(-1)
        preferred = functional.one_hot(likeliest, logp.shape[-1]).to(labels.target.dtype)
        flipped = labels.decided & (confidence > math.log1p(-self.tau))
        flipped &= (likeliest != labels.target.argmax(-1)) & self.label_flipping
        # As in the authors' code, a flipped label that is under the threshold is in the statistics.
        trusted = labels.mask & (loss < self.threshold)

        losses = loss[trusted]
        self.epochs += 1
        if len(losses):
            self._track(losses)
        used = trusted | flipped if self.trust_sample and len(losses) else labels.mask
        target = torch.where(flipped[..., None], preferred, labels.target)
        return Verdict(target, used.to(target.dtype))

    def metrics(self) -> Metrics:
        return {"denoiser/threshold": self.threshold}

    def _allowance(self, logp: Tensor) -> float:
        """The extra tolerance for a model that is still unsure."""
        decay = (self.beta_init - self.beta_min) * self.epochs / self.decay_epochs
        beta = max(self.beta_min, self.beta_init - decay)
        if self.variant == "kl":
            return min(beta * self.variance, MAX_KL_ALLOWANCE)
        return beta * float(logp[:, 0].exp().std()) if len(logp) > 1 else 0.0

    def _track(self, losses: Tensor) -> None:
        """A moving mean beside a count-weighted variance: odd, but the threshold rests on it."""
        summary = torch.stack([losses.mean(), losses.var(correction=0), losses.max()])
        mean, variance, largest = summary.tolist()
        old, new, shift = self.count, len(losses), mean - self.mean
        self.count += new
        spread = old * self.variance + new * variance + shift**2 * old * new / self.count
        self.variance = spread / self.count
        self.mean += STATISTICS_RATE * shift
        self.max_loss += STATISTICS_RATE * (largest - self.max_loss)
