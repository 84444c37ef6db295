"""The policy for control: categorical or Gaussian, as the action space requires."""

import math

import torch
from torch import Tensor, nn

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Activation, Positive, Widths
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.encoders import Encoder, linear_head

HALF_LOG_TAU = 0.5 * math.log(math.tau)


class Categorical(nn.Module):
    """The distribution of discrete actions, given logits."""

    def mode(self, logits: Tensor) -> Tensor:
        return logits.argmax(-1)

    def sample(self, logits: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        logp = logits.log_softmax(-1)
        action = (logp + rng.gumbel(*logp.shape)).argmax(-1)
        return action, logp.gather(-1, action[:, None])

    def score(self, logits: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logp = logits.log_softmax(-1)
        entropy = -(logp.exp() * logp).sum(-1, keepdim=True)
        return logp.gather(-1, action[:, None]), entropy, logits.new_zeros(len(logits))


class Gaussian(nn.Module):
    """Over actions scaled to [-1, 1]. Samples are not clipped, so their density is exact."""

    def __init__(self, spec: Spec, std: float, learn_std: bool) -> None:
        super().__init__()
        self.actions = ActionSpace(spec)
        self.log_std = nn.Parameter(torch.full((spec.action_size,), math.log(std)), learn_std)

    def mode(self, mean: Tensor) -> Tensor:
        return self.actions.clip(self.actions.from_unit(mean))

    def sample(self, mean: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        noise = rng.normal(*mean.shape)
        return self.actions.from_unit(mean + noise * self.log_std.exp()), self._logp(noise)

    def score(self, mean: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logp = self._logp((self.actions.to_unit(action) - mean) / self.log_std.exp())
        entropy = (self.log_std + HALF_LOG_TAU + 0.5).sum().expand_as(logp)
        excess = (mean.abs() - 1).relu() * self.actions.bounded
        return logp, entropy, 0.5 * excess.square().sum(-1)

    def _logp(self, noise: Tensor) -> Tensor:
        return -(0.5 * noise.square() + (self.log_std + HALF_LOG_TAU)).sum(-1, keepdim=True)


class HeadPolicy(Policy):
    """Its `head` maps its features to a categorical's logits or a Gaussian's mean."""

    head: nn.Module
    distribution: Categorical | Gaussian

    def greedy(self, obs: Tensor) -> Tensor:
        return self.distribution.mode(self.head(self.features(obs)))

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        return self.distribution.sample(self.head(self.features(obs)), rng)

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        features = self.features(obs)
        logp, entropy, penalty = self.distribution.score(self.head(features), action)
        return Scores(logp, entropy, torch.ones_like(logp), penalty, features)


class ControlPolicy(HeadPolicy):
    """An MLP or a CNN with a categorical or Gaussian head, as in PPO (Schulman et al., 2017).

    Example:
        >>> policy = ControlPolicy(Spec((4,), choices=2), hidden=[32])
        >>> policy.greedy(torch.zeros(5, 4)).shape
        torch.Size([5])
    """

    def __init__(
        self,
        spec: Spec,
        hidden: Widths = (64, 64),
        activation: Activation = "relu",
        normalise: bool = True,
        std: Positive = 0.8,
        final_std: Positive | None = None,
        learn_std: bool = False,
    ) -> None:
        super().__init__()
        if learn_std and final_std is not None:
            raise LabError("A learned std follows no schedule: unset learn_std or final_std.")
        self.encoder = Encoder(spec, hidden, activation, normalise)
        self.feature_size = self.encoder.size
        self.head = linear_head(self.feature_size, spec.action_size, gain=0.01)
        self.distribution = Categorical() if spec.choices else Gaussian(spec, std, learn_std)
        self.std, self.final_std = std, final_std
        self.fixed_entropy = not (spec.choices or learn_std)
        self.idle_settings = ("std", "final_std", "learn_std") if spec.choices else ()

    def features(self, obs: Tensor) -> Tensor:
        return self.encoder(obs)

    def anneal(self, progress: float) -> None:
        if self.final_std is not None and isinstance(self.distribution, Gaussian):
            std = self.std + progress * (self.final_std - self.std)
            self.distribution.log_std.data.fill_(math.log(std))
