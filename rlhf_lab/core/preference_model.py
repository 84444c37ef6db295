"""What trainers, denoisers and query samplers need of a model."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rlhf_lab.core.records import Segments


class PreferenceModel(nn.Module, ABC):
    """Scores the choices that a label picks among. A softmax of them is the model's prediction.

    The scores can be a reward ensemble's returns, a classifier's logits or, as in DPO (Rafailov
    et al., 2023) and CPL (Hejna et al., 2024), a policy's log-probabilities. In shapes, E counts
    the members, B the labels, P the positions in each and K the choices.

    Example:
        ```python
        class ImplicitReward(PreferenceModel):
            def logits(self, items):
                logp = self.policy(items.obs).log_softmax(-1).gather(-1, items.action[..., None])
                return self.beta * (logp[..., 0] * items.mask).sum(-1).unsqueeze(-2)
        ```
    """

    members: int = 1
    batch_limit: int = 4096  # steps to put through at once
    sparse = False  # whether it is made to be trained with a penalty
    endings = False  # whether it learns the worth of an ending, and so wants labels about them

    @abstractmethod
    def logits(self, items: Segments) -> Tensor:
        """Each member's scores, [E, B, P, K], for a batch of its own, [E, B, ...]."""

    @torch.no_grad()
    def all_logits(self, items: Segments) -> Tensor:
        """Every member's scores, [E, B, P, K], for one batch, [B, ...]."""
        size = math.ceil(self.batch_limit / items.mask.shape[1:].numel())
        pieces = (items[start : start + size] for start in range(0, len(items), size))
        return torch.cat([self.logits(p.map(self.share)) for p in pieces], 1)

    def log_probs(self, items: Segments) -> Tensor:
        return self.all_logits(items).log_softmax(-1)

    def mean_log_probs(self, items: Segments) -> Tensor:
        return log_mean(self.log_probs(items))

    def regulariser(self, logits: Tensor, target: Tensor) -> Tensor | None:
        """What the model adds to each label's loss, [E, B, P], whatever the denoiser."""
        return None

    def complexity(self) -> Tensor:
        """Half the squared weights, but for those of a pretrained encoder.

        As a penalty, and unlike Adam's weight decay, it shrinks most what the labels say least of.
        """
        own = [
            p.flatten() for p in self.parameters() if p.requires_grad and not hasattr(p, "own_lr")
        ]
        return torch.cat(own).square().sum() / 2

    def share(self, batch: Tensor) -> Tensor:
        """The same batch for every member."""
        return batch.expand(self.members, *batch.shape)


def log_mean(logp: Tensor) -> Tensor:
    """The log of the members' mean probability, which stays finite where that underflows."""
    return logp.logsumexp(0) - math.log(len(logp))
