"""PDEIL (Liu et al., 2021; arXiv:2112.06746): a reward from demonstrations."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import Needs, RewardModel, RewardNet
from rlhf_lab.core.records import Metrics
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.returns import horizon
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Count, Fraction
from rlhf_lab.core.spec import VECTORS, Spec
from rlhf_lab.data.control.demonstrations import read_demonstrations
from rlhf_lab.rewards.density import ActionClassifier, Gaussian

STD_FLOOR = 1e-6
MAX_LOG_REWARD = 40.0  # the square of a reward must still fit a float32


class DensityRatio(RewardNet):
    """PDEIL's reward, ρ_E(s)·π_E(a|s) / (α·ρ_E(s) + (1 - α)·ρ_π(s)) (Liu et al., 2021).

    Args:
        endings: Where the expert's episodes terminate, go on paying a last step's reward.
    """

    centre: Tensor
    scale: Tensor
    absorbing: Tensor | None  # the share of the expert's episodes that terminate

    def __init__(self, spec: Spec, alpha: Fraction = 0.5, endings: bool = True) -> None:
        super().__init__()
        self.alpha, self.size = alpha, spec.obs_shape[0]
        self.actions = ActionSpace(spec)
        width = self.size + len(spec.low)
        self.register_buffer("centre", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(width, dtype=torch.float64))
        self.register_buffer("absorbing", torch.zeros(()) if endings else None)
        self.expert_states, self.learner_states = Gaussian(self.size), Gaussian(self.size)
        self.expert: ActionClassifier | Gaussian
        self.expert = ActionClassifier(self.size, spec.choices) if spec.choices else Gaussian(width)

    def watch(self, obs: Tensor, action: Tensor, classified: Tensor) -> None:
        """Fit the expert's densities; a classifier, only to the rows in `classified`."""
        joint = self._joint(obs, action)
        self.centre, self.scale = joint.mean(0), joint.std(0, correction=0).clamp(min=STD_FLOOR)
        joint = (joint - self.centre) / self.scale
        self.expert_states.fit(joint[:, : self.size])
        if isinstance(self.expert, Gaussian):
            self.expert.fit(joint)
        else:
            self.expert.fit(joint[classified].cpu().numpy(), action[classified].cpu().numpy())

    def track(self, obs: Tensor) -> None:
        """Fit the learner's state density."""
        self.learner_states.fit((obs.double() - self.centre[: self.size]) / self.scale[: self.size])

    def log_reward(self, obs: Tensor, action: Tensor) -> Tensor:
        joint = (self._joint(obs, action) - self.centre) / self.scale
        states = joint[:, : self.size]
        expert = self.expert_states.log_density(states)
        if isinstance(self.expert, Gaussian):  # a density, so back into the actions' own units
            policy = self.expert.log_density(joint) - expert - self.scale[self.size :].log().sum()
        else:
            policy = self.expert.log_probs(states).gather(1, action[:, None])[:, 0]
        if self.alpha == 1:
            return policy
        odds = math.log1p(-self.alpha) + self.learner_states.log_density(states) - expert
        return policy - torch.logaddexp(odds, odds.new_full((), math.log(self.alpha)))

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.log_reward(obs, action).clamp(max=MAX_LOG_REWARD).exp().float()

    def with_endings(
        self, reward: Tensor, obs: Tensor, action: Tensor, terminated: Tensor, gamma: float
    ) -> Tensor:
        """Every reward is positive, so the learner would otherwise shun the expert's own goal."""
        if self.absorbing is None:
            return reward
        return reward * (1 + terminated * self.absorbing * (horizon(gamma) - 1))

    def _joint(self, obs: Tensor, action: Tensor) -> Tensor:
        parts = [obs] if self.actions.choices else [obs, self.actions.clip(action)]
        return torch.cat(parts, 1).double()


class PDEIL(RewardModel):
    """A reward from demonstrations, with no labels (Liu et al., 2021)."""

    needs: ClassVar[Needs] = {VECTORS: "Use reward_model=rime."}
    saved = ("net",)
    net: DensityRatio

    def __init__(
        self,
        spec: Spec,
        rng: Stream,
        net: DensityRatio,
        demonstrations: str,
        learner_steps: Count = 2048,
        classifier_steps: Count = 4000,
    ) -> None:
        self.net, self.history = net, learner_steps
        shown = read_demonstrations(demonstrations, spec)
        classified = rng.child("classifier", CPU).permutation(len(shown.obs))[:classifier_steps]
        obs, actions = (torch.from_numpy(x).to(rng.device) for x in (shown.obs, shown.actions))
        net.watch(obs, actions, classified.to(rng.device))
        if net.absorbing is not None:
            episodes = (shown.terminated | shown.truncated).sum()
            net.absorbing.fill_(shown.terminated.sum() / max(episodes, 1))

    def update(self, replay: ReplayBuffer, clock: Clock) -> Metrics:
        self.net.track(replay.latest(self.history).obs.flatten(0, 1))
        return {}
