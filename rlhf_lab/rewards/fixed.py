"""Rewards that need no labels: the two controls of any comparison."""

import torch
from torch import Tensor

from rlhf_lab.core.ledger import Ledger
from rlhf_lab.core.parts import RewardModel, RewardNet
from rlhf_lab.core.records import Steps


class TrueReward(RewardModel):
    """The environment's own reward: as well as any learned one could do."""

    def __init__(self, ledger: Ledger, sign_only: bool = False) -> None:
        self.ledger, self.unit_scale = ledger, sign_only

    def __call__(self, steps: Steps) -> Tensor:
        reward = self.ledger.reward(steps.id)
        return reward.sign() if self.unit_scale else reward


class Constant(RewardNet):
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
