"""SAC's policy: a Gaussian whose spread depends on the state, squashed into the action range."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.parts import Policy
from rlhf_lab.core.records import Scores
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Activation, Widths
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.encoders import Encoder, linear_head


class SquashedPolicy(Policy):
    """A Gaussian whose samples pass through tanh (Haarnoja et al., 2018; arXiv:1812.05905).

    Example:
        >>> policy = SquashedPolicy(Spec((3,), low=(-2.0,), high=(2.0,)), hidden=[32])
        >>> action, logp = policy.sample(torch.zeros(5, 3), Stream(seed=0))
    """

    def __init__(
        self,
        spec: Spec,
        hidden: Widths = (256, 256),
        activation: Activation = "relu",
        normalise: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(spec, hidden, activation, normalise)
        self.feature_size = self.encoder.size
        self.head = linear_head(self.feature_size, 2 * spec.action_size, gain=0.1)
        self.actions = ActionSpace(spec)

    def features(self, obs: Tensor) -> Tensor:
        return self.encoder(obs)

    def greedy(self, obs: Tensor) -> Tensor:
        mean, _ = self._gaussian(self.encoder(obs))
        return self.actions.clip(self.actions.from_unit(mean.tanh()))

    def sample(self, obs: Tensor, rng: Stream) -> tuple[Tensor, Tensor]:
        mean, log_std = self._gaussian(self.encoder(obs))
        noise = rng.normal(*mean.shape)
        raw = torch.addcmul(mean, noise, log_std.exp())
        return self.actions.from_unit(raw.tanh()), _logp(raw, noise, log_std)

    def score(self, obs: Tensor, action: Tensor) -> Scores:
        features = self.encoder(obs)
        mean, log_std = self._gaussian(features)
        raw = self.actions.to_unit(action).clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        logp = _logp(raw, (raw - mean) / log_std.exp(), log_std)
        # The entropy has no closed form: -logp estimates it, for the policy's own actions.
        return Scores(logp, -logp, torch.ones_like(logp), logp.new_zeros(len(logp)), features)

    def _gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = self.head(features).chunk(2, -1)
        return mean, 3.5 * spread.tanh() - 1.5  # a log-std between -5 and 2


def _logp(raw: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
    """ln N(raw) - ln(1 - tanh²(raw)), in a form that stays finite for large values."""
    constant = 0.5 * math.log(math.tau) + 2 * math.log(2)
    terms = torch.addcmul(log_std, noise, noise, value=0.5).add(raw, alpha=2)
    terms = terms.sub(functional.softplus(raw, beta=2), alpha=4)
    return -constant * raw.shape[-1] - terms.sum(-1, keepdim=True)
