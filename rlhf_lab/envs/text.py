"""What tasks on text share."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np

from rlhf_lab.core.parts import Env
from rlhf_lab.core.records import Outcome
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.state import State
from rlhf_lab.text.chat import Content
from rlhf_lab.text.codec import pack

Item = TypeVar("Item")


class OneStepEnv(Env):
    """Shows training texts in shuffled epochs, each to `spec.group` envs. One action ends it."""

    saved: ClassVar[tuple[str, ...]] = ("rng", "waiting", "shown")

    def __init__(self, rng: Stream, texts: Sequence[Content]) -> None:
        self.rng = rng.child("episodes", CPU)
        self.texts = pack(texts)
        self.waiting: list[int] = []
        self.shown: list[int] = []

    @abstractmethod
    def judge(self, rows: list[int], action: np.ndarray) -> np.ndarray:
        """The true reward of each action, taken on these training texts."""

    def start(self, num_envs: int) -> None:
        while len(self.waiting) < num_envs:
            epoch = self.rng.permutation(len(self.texts)).repeat_interleave(self.spec.group)
            self.waiting = self.waiting + epoch.tolist()
        self.shown, self.waiting = self.waiting[:num_envs], self.waiting[num_envs:]
        self.obs = self.texts[self.shown]

    def step(self, action: np.ndarray) -> Outcome:
        ended, none = np.ones(len(action), bool), np.full(len(action), np.nan)
        outcome = Outcome(self.obs, self.judge(self.shown, action), ended, ~ended, none)
        self.start(len(action))
        return outcome

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.obs = self.texts[self.shown]


def sample(items: Sequence[Item], count: int | None, rng: Stream) -> list[Item]:
    """Up to `count` of them, in random order: files are often sorted."""
    return [items[at] for at in rng.permutation(len(items))[:count].tolist()]


def sample_exactly(items: Sequence[Item], count: int | None, rng: Stream) -> list[Item]:
    """As `sample`, but where there are too few, they come round again."""
    drawn = sample(items, count, rng)
    return [drawn[at % len(drawn)] for at in range(count or len(drawn))]


def digest(*data: object) -> str:
    return hashlib.sha256(repr(data).encode(errors="replace")).hexdigest()
