"""State values, and the rewards that they are fitted to."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Transitions
from rlhf_lab.core.returns import centre_rewards, lambda_returns
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.encoders import Encoder, batch_limit, linear_head


class Critic(nn.Module):
    """V(s), for PPO and AWR. With no `hidden`, it reads the policy's features."""

    def __init__(
        self,
        spec: Spec,
        policy: Policy,
        hidden: Sequence[int] | None,
        activation: str,
        normalise: bool,
    ) -> None:
        super().__init__()
        if hidden and spec.text:
            raise LabError(
                "On text the critic shares the policy's encoder: unset algo.critic_hidden."
            )
        self.encoder = Encoder(spec, hidden, activation, normalise) if hidden else None
        # A pretrained policy learns too slowly for a shared head to outgrow a random start.
        self.head = linear_head(
            hidden[-1] if hidden else policy.feature_size, 1, float(not spec.text)
        )
        self.policy_features = policy.features
        self.batch_limit = batch_limit(spec.obs_shape)

    def forward(self, obs: Tensor, policy_features: Tensor | None = None) -> Tensor:
        if self.encoder is not None:
            features = self.encoder(obs)
        else:
            features = self.policy_features(obs) if policy_features is None else policy_features
        return self.head(features).squeeze(-1)

    @torch.no_grad()
    def estimate(
        self, steps: Transitions, reward: Tensor, gamma: float, gae_lambda: float
    ) -> tuple[Tensor, Tensor]:
        """TD(λ) returns and advantages for [time, env] steps, both flattened."""
        value = self._values(steps.obs.flatten(0, 1)).view_as(reward)
        next_value = value.roll(-1, 0)
        bootstrapped = steps.truncated.clone()  # elsewhere the next row already has the value
        bootstrapped[-1] = ~steps.terminated[-1].all()  # one-step tasks need no values here
        if len(last := steps.next_obs[bootstrapped]):
            next_value[bootstrapped] = self._values(last)
        returns = lambda_returns(
            reward, next_value, steps.terminated, steps.truncated, gamma, gae_lambda
        )
        return returns.flatten(), (returns - value).flatten()

    def forget(self, rng: Stream) -> None:
        """Start the last layer afresh."""
        with rng.initialising():
            self.head.load_state_dict(linear_head(self.head.in_features, 1, gain=1.0).state_dict())

    def _values(self, obs: Tensor) -> Tensor:
        return torch.cat([self(piece) for piece in obs.split(self.batch_limit)])


class RewardScaler(nn.Module):
    """Keeps values near unit size, whatever scale and offset a learned reward drifts to.

    `memory` is the weight of earlier batches in the statistics, from 0 to 1.
    """

    mean: Tensor
    square: Tensor
    weight: Tensor

    def __init__(self, gamma: float, memory: float) -> None:
        super().__init__()
        self.gamma, self.memory = gamma, memory
        for name in "mean", "square", "weight":
            self.register_buffer(name, torch.zeros(()))

    def forward(self, reward: Tensor, terminated: Tensor) -> Tensor:
        self.weight.mul_(self.memory).add_(1)
        self.mean.lerp_(reward.mean(), 1 / self.weight)
        centred = centre_rewards(reward, terminated, self.mean, self.gamma)
        self.square.lerp_(centred.square().mean(), 1 / self.weight)
        # The floor keeps rounding errors in a constant reward from being blown up into a signal.
        scale = self.square.sqrt() + 1e-4 * self.mean.abs() + 1e-12
        # A cost that never varies would be centred away. Kept, it lowers the values of the states
        # that have been visited, so the others look better and the policy explores.
        flat = (self.mean < 0) & (self.square.sqrt() < 1e-3 * self.mean.abs())
        cost = torch.where(terminated, -1.0, self.gamma - 1)
        return torch.where(flat, cost, centred * ((1 - self.gamma) / scale))

    def forget(self) -> None:
        self.weight.zero_()
