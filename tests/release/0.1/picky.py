"""Subclasses that take a setting of their own, and pass the rest on."""

from rlhf_lab.algos.awr import AWR
from rlhf_lab.labels.rime import Rime
from rlhf_lab.rewards.trainer import Trainer


class Picky(AWR):
    def __init__(self, cutoff: float = 0.0, **kwargs):
        super().__init__(**kwargs)
        self.cutoff = cutoff

    def weights(self, advantage):
        weights = super().weights(advantage)
        return weights * (weights > self.cutoff * self.lam)

    def update(self, replay, reward, clock):
        metrics = super().update(replay, reward, clock)
        return metrics | {"algo/cutoff": self.cutoff, "algo/steps": self.copies * self.rollout}


class Counting(Rime):
    saved = (*Rime.saved, "calls")

    def __init__(self, first: int = 0, **kwargs):
        super().__init__(**kwargs)
        self.calls = first

    def review(self, logp, labels):
        self.calls += 1
        return super().review(logp, labels)


class Patient(Trainer):
    def __init__(self, factor: int, max_passes: int, **kwargs):
        super().__init__(max_passes=factor * max_passes, **kwargs)
