"""The reported runs. A score of 0 is random or zero actions, and 1 training on the true reward."""

import numpy as np
from robustness import grid
from robustness.grid import Job
from robustness.record import Row

from rlhf_lab.comparison.statistics import Estimate, improvement, iqm


class Scores:
    def __init__(self, rows: dict[Job, Row]) -> None:
        self.rows = rows
        self.tasks = [t for t in grid.TASKS | grid.CHECKS if len(self.raw(t, "true", "0")) > 1]

    def raw(self, task: str, method: str, noise: str, measure: str = "score") -> np.ndarray:
        cell = task, method, noise
        return np.array(
            [r[measure] for j, r in self.rows.items() if (j.task, j.method, j.noise) == cell]
        )

    def ends(self, task: str) -> tuple[float, float]:
        floor = max(self.raw(task, actions, "0").mean() for actions in grid.FLOORS)
        return floor, self.raw(task, "true", "0").mean()

    def normalised(self, task: str, method: str, noise: str) -> np.ndarray:
        floor, top = self.ends(task)
        return (self.raw(task, method, noise) - floor) / (top - floor)

    def middle(self, method: str, noise: str, *tasks: str) -> Estimate:
        """The interquartile mean, over these tasks or else all that were tuned on."""
        return iqm(*(self.normalised(task, method, noise) for task in tasks or grid.TASKS))

    def mean(self, method: str, noise: str) -> float:
        return float(np.mean([self.normalised(task, method, noise).mean() for task in grid.TASKS]))

    def beats(self, method: str, rival: str, noise: str) -> Estimate:
        return Estimate.mean(
            [
                improvement(self.raw(task, method, noise), self.raw(task, rival, noise), seed)
                for seed, task in enumerate(grid.TASKS)
            ]
        )

    def lead(self, method: str, rival: str, noise: str, task: str) -> Estimate:
        own, other = (
            iqm(self.normalised(task, name, noise), seed=seed)
            for seed, name in enumerate([method, rival])
        )
        assert own.draws is not None and other.draws is not None
        return Estimate(own.value - other.value, own.draws - other.draws)
