"""The truth, kept away from the learner."""

import math
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.records import Metrics, Segments
from rlhf_lab.core.state import Stateful
from rlhf_lab.core.table import Table

RECENT_EPISODES = 10


class GroundTruth(Stateful):
    """True rewards by step id, and which labels are wrong.

    Only the annotators, the run's measurements and `rewards/fixed.py` read it.
    """

    saved = ("rewards", "verdicts", "running", "recent")

    def __init__(self, device: torch.device) -> None:
        self.rewards = Table(device)
        self.verdicts = Table(device)
        self.running: list[list[float]] = []  # [return, length] so far, for each environment
        self.recent: list[list[float]] = []  # the same for the episodes that ended last

    def open(self, num_envs: int, rows: int | None) -> None:
        """Match the shape of the replay."""
        self.rewards.capacity = rows
        self.running = [[0.0, 0.0] for _ in range(num_envs)]

    def record_steps(
        self,
        reward: np.ndarray,
        ended: np.ndarray,
        components: np.ndarray | None = None,
        repeated: np.ndarray | None = None,
    ) -> None:
        """Each [time, env, ...]. A step that is `repeated` belongs to no episode."""
        columns = {"reward": reward} | ({} if components is None else {"components": components})
        self.rewards.append({name: torch.from_numpy(x).float() for name, x in columns.items()})
        running = np.array(self.running)
        counted = ended if repeated is None else ended & ~repeated
        for rewards, ends, counts in zip(reward, ended, counted, strict=True):
            running[:, 0] += rewards
            running[:, 1] += 1
            self.recent += running[counts].tolist()
            running[ends] = 0
        self.running = running.tolist()
        self.recent = self.recent[-max(RECENT_EPISODES, len(running)) :]

    def record_labels(self, wrong: Tensor) -> None:
        """[B, P], in the order in which the learner receives the labels."""
        self.verdicts.append({"wrong": wrong})

    def cut(self) -> None:
        self.open(len(self.running), self.rewards.capacity)

    def reward(self, ids: Tensor, column: str = "reward") -> Tensor:
        num_envs = len(self.running)
        return self.rewards.read(column, ids // num_envs, ids % num_envs)

    def step_ids(self, segments: Segments) -> Tensor:
        """[..., step]; padding repeats the id of the last step."""
        return segments.id[..., None] + (segments.mask.cumsum(-1) - 1) * len(self.running)

    def segment_rewards(self, segments: Segments) -> Tensor:
        return self.reward(self.step_ids(segments)) * segments.mask

    def wrong(self) -> Tensor | None:
        return self.verdicts.view().get("wrong")

    def recent_return(self) -> float:
        recent = self.recent[-RECENT_EPISODES:]
        return fmean(total for total, _ in recent) if recent else math.nan

    def metrics(self) -> Metrics:
        if not self.recent or math.isnan(self.recent[0][0]):  # logged steps may have no rewards
            return {}
        total, length = np.mean(self.recent, axis=0).tolist()
        return {"episode/return": total, "episode/length": length}
