"""Subclasses that take a setting of their own, and pass the rest on."""

from rlhf_lab.algos.awr import AWR
from rlhf_lab.denoisers.rime import Rime
from rlhf_lab.rewards.trainer import RewardTrainer


class Picky(AWR):
    def __init__(self, cutoff: float = 0.0, **kwargs):
        super().__init__(**kwargs)
        self.cutoff = cutoff

    def weights(self, advantage):
        weights = super().weights(advantage)
        return weights * (weights > self.cutoff * self.gae_lambda)

    def update(self, replay, reward, clock):
        metrics = super().update(replay, reward, clock)
        return metrics | {"algo/cutoff": self.cutoff, "algo/steps": self.num_envs * self.n_steps}


class Counting(Rime):
    saved = (*Rime.saved, "calls")

    def __init__(self, first: int = 0, **kwargs):
        super().__init__(**kwargs)
        self.calls = first

    def review(self, logp, labels):
        self.calls += 1
        return super().review(logp, labels)


class Patient(RewardTrainer):
    def __init__(self, factor: int, max_epochs: int, **kwargs):
        super().__init__(max_epochs=factor * max_epochs, **kwargs)
