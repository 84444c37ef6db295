"""The job for fixed labels: classes, tags, reward models for text, and CPL."""

from rlhf_lab.core.parts import DatasetEnv, OfflineAlgo
from rlhf_lab.core.records import Metrics
from rlhf_lab.engine.job import Job


class OfflineFit(Job[DatasetEnv, OfflineAlgo]):
    """Epochs over a data set's labels. No environment is stepped."""

    def iterate(self) -> Metrics:
        self.clock.advance(1)
        return self.algo.epoch(self.reward_model, self.clock) | self._keep_if_best()
