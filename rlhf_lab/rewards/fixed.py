"""Rewards that need no labels: the controls of any comparison."""

from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.ground_truth import GroundTruth
from rlhf_lab.core.parts import EPISODES, Needs, RewardModel, RewardNet
from rlhf_lab.core.records import Transitions
from rlhf_lab.core.returns import standardise_each
from rlhf_lab.core.spec import REWARDED, TextSpec


class TrueReward(RewardModel):
    """The environment's own reward: as well as any learned one could do."""

    needs: ClassVar[Needs] = EPISODES | {REWARDED: "Use reward_model=rime, with annotator=file."}

    def __init__(self, ground_truth: GroundTruth, sign_only: bool = False) -> None:
        self.ground_truth, self.unit_scale = ground_truth, sign_only

    def __call__(self, steps: Transitions) -> Tensor:
        reward = self.ground_truth.reward(steps.id)
        return reward.sign() if self.unit_scale else reward

    @property
    def version(self) -> int:
        return 0


class CompositeReward(RewardModel):
    """The environment's rewards, each standardised before it is weighted, as in Saleh et al.
    (2020).
    """

    needs: ClassVar[Needs] = {"conversations": "For its one true reward, use reward_model=env."}

    def __init__(self, spec: TextSpec, ground_truth: GroundTruth) -> None:
        self.ground_truth, self.weights = ground_truth, spec.reward_weights

    def components(self, steps: Transitions) -> tuple[Tensor, Tensor]:
        raw = self.ground_truth.reward(steps.id, "components")
        return raw, raw.new_tensor(self.weights)

    def __call__(self, steps: Transitions) -> Tensor:
        """A critic takes one reward, so for it they are standardised before they are discounted."""
        raw, weights = self.components(steps.flatten())
        return (standardise_each(raw) @ weights).view_as(steps.id)


class Constant(RewardNet):
    """The same reward at every step."""

    def __init__(self, value: float = 1.0) -> None:
        super().__init__()
        self.value = value

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return torch.full((len(obs),), self.value, dtype=torch.float32, device=obs.device)


class FixedReward(RewardModel):
    """Serves a network as it is. With `Constant`, it shows what episode length alone teaches."""

    saved = ("net",)

    def __init__(self, net: RewardNet) -> None:
        self.net = net
