"""How the members' rewards become the one reward that is served."""

from torch import Tensor

from rlhf_lab.core.parts import Part
from rlhf_lab.core.settings import BelowOne


class Bonus(Part):
    """The mean plus a decaying multiple of the spread: RUNE (Liang et al., ICLR 2022)."""

    def __init__(self, bonus_weight: float = 0.05, bonus_decay: BelowOne = 1e-5) -> None:
        self.initial, self.decay = bonus_weight, bonus_decay

    def weight(self, step: int) -> float:
        return self.initial * (1 - self.decay) ** step

    def __call__(self, member_rewards: Tensor, step: int) -> Tensor:
        """[E, B] to [B]."""
        return member_rewards.mean(0) + self.weight(step) * member_rewards.std(0, correction=0)
