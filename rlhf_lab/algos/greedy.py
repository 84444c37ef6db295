"""Supervised learning."""

from rlhf_lab.core.capabilities import FitsOffline
from rlhf_lab.core.clock import Clock
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import OfflineAlgo, RewardModel
from rlhf_lab.core.records import Metrics


class Greedy(OfflineAlgo):
    """Fits the reward model to the labels. The policy gives the answer that it scores highest.

    A classifier is such a reward model, of a text and a class.
    """

    def epoch(self, reward: RewardModel, clock: Clock) -> Metrics:
        if not isinstance(reward, FitsOffline):
            raise LabError(f"algo=greedy needs {type(reward).__name__} to have a fit_epoch method.")
        return reward.fit_epoch()
