"""Logged episodes in place of a simulator."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from rlhf_lab.core.capabilities import Filmable, Logged, Playable
from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Actor, Env
from rlhf_lab.core.records import Episode, Outcome
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.core.spec import ACTING
from rlhf_lab.core.state import State
from rlhf_lab.data.control.demonstrations import read_demonstrations
from rlhf_lab.data.control.logged import without_wild
from rlhf_lab.data.control.spaces import spec_for
from rlhf_lab.data.files.arrays import digest_arrays
from rlhf_lab.envs.gym import GymEnv

log = logging.getLogger(__name__)


class Offline(Env, Logged, Playable, Filmable):
    """Logged episodes in place of a simulator, for offline RL as in AWR (Peng et al., 2019).

    Each of the `num_envs` reads the log from a place of its own. A simulator only evaluates.
    """

    lacks: ClassVar[set[str]] = {ACTING}
    saved = ("places",)

    def __init__(
        self,
        rng: Stream,
        path: str,
        id: str | None = None,
        segment_steps: Count = 10,
        episode_steps: Count | None = None,
        kwargs: dict[str, Any] | None = None,
        checked: str | None = None,
    ) -> None:
        self.checked = checked
        self.rng = rng.child("places", CPU)
        self.places: list[int] = []
        self.simulator = (
            None if id is None else GymEnv(rng, id, segment_steps, episode_steps, kwargs)
        )
        spec = self.simulator.spec if self.simulator else None
        if spec and spec.pixels:
            raise LabError("env=offline takes vector observations, not pictures.")
        logged = read_demonstrations(path, spec)
        self.truncated = logged.truncated & ~logged.terminated
        if not (logged.terminated | logged.truncated).any():
            log.warning(f"{path} marks no step terminated or truncated, so it is one long episode.")
        self.truncated[-1] = not logged.terminated[-1]
        ended = logged.terminated | self.truncated
        # Without an episode's last observation, the one before stands in for it.
        following = np.where(ended[:, None], logged.obs, np.roll(logged.obs, -1, 0))
        self.next_obs = following if logged.next_obs is None else logged.next_obs
        self.rewards = np.full(len(ended), np.nan) if logged.rewards is None else logged.rewards

        longest = int(np.diff(np.flatnonzero(ended), prepend=-1).max())
        every = logged.obs, logged.actions, self.next_obs, self.rewards, logged.terminated, ended
        if spec is None:
            assert logged.spaces is not None
            spec = spec_for(*logged.spaces, longest, segment_steps)
        self.spec = replace(
            spec,
            offline=True,
            rewarded=logged.rewards is not None,
            data_sha256=digest_arrays(every),
        )
        # Every network scales its inputs by what it is shown, so it is shown no wild values.
        self.log, self.next_obs = (
            replace(logged, obs=without_wild(logged.obs)),
            without_wild(self.next_obs),
        )
        if self.simulator is None:
            self.score_name, self.idle_settings = None, ("episode_steps", "kwargs")
        else:
            self.frames_per_second = self.simulator.frames_per_second

    def start(self, num_envs: int) -> None:
        size = len(self.next_obs)
        first = int(self.rng.integers(size))
        self._go_to([first + env * size // num_envs for env in range(num_envs)])

    def step(self, action: np.ndarray) -> Outcome:
        at = self.places
        self._go_to([place + 1 for place in at])
        ending, unknown = (self.log.terminated[at], self.truncated[at]), np.full(len(at), np.nan)
        return Outcome(
            self.next_obs[at], self.rewards[at], *ending, unknown, action=self.log.actions[at]
        )

    def logged_steps(self) -> tuple[np.ndarray, np.ndarray]:
        return self.log.obs, self.log.actions

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        return self.simulator.evaluate(act, episodes, seed) if self.simulator else {}

    def play(self, act: Actor, episodes: int, seed: int, keep_steps: bool = False) -> list[Episode]:
        return self._simulator().play(act, episodes, seed, keep_steps)

    def film(self, act: Actor, seed: int, every: int = 1) -> Iterator[np.ndarray]:
        return self._simulator().film(act, seed, every)

    def load_state_dict(self, state: State) -> None:
        self._go_to(state["places"])

    def _simulator(self) -> GymEnv:
        if self.simulator is None:
            raise LabError("This run has no environment to act in: it was given no env.id.")
        return self.simulator

    def _go_to(self, places: list[int]) -> None:
        self.places = [place % len(self.next_obs) for place in places]
        self.obs = self.log.obs[self.places]
