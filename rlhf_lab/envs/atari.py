"""Atari games, through the Arcade Learning Environment."""

import re
from dataclasses import replace
from typing import Annotated, Any, ClassVar, cast

import gymnasium
import numpy as np
from annotated_types import Len
from gymnasium import wrappers
from gymnasium.spaces import Box

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.imports import require
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Natural
from rlhf_lab.core.spec import BOUNDED, LOGGED, VECTORS
from rlhf_lab.envs.gym import GymEnv

# The rows of the 84 in which each game draws its score, from and up to.
SCORE_ROWS: dict[str, list[int]] = {
    "BeamRider": [0, 17],
    "Boxing": [0, 10],
    "Breakout": [0, 7],
    "Enduro": [63, 84],
    "Freeway": [0, 6],
    "MsPacman": [69, 84],
    "Pong": [0, 10],
    "Qbert": [0, 12],
    "Seaquest": [0, 12],
    "SpaceInvaders": [0, 9],
}


class RestoringReset(gymnasium.Wrapper):
    """Resets by restoring the first state. A seeded reset would load the cartridge again."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.console = cast(Any, env.unwrapped)
        screen: Any = Box(0, 255, self.console.ale.getScreenDims(), np.uint8)
        self.observation_space = screen
        self.first: tuple[Any, ...] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if self.first is None:
            self.first = *self.env.reset(seed=0), self.console.ale.cloneState(include_rng=True)
        obs, info, state = self.first
        self.console.ale.restoreState(state)
        self.console.np_random, _ = gymnasium.utils.seeding.np_random(seed)
        return obs, info


class Atari(GymEnv):
    """As in Mnih et al. (2015): 84 by 84 in grey, four frames a step, the last four stacked."""

    lacks: ClassVar[set[str]] = {VECTORS, BOUNDED, LOGGED}
    preview = None

    def __init__(
        self,
        rng: Stream,
        id: str,
        segment_steps: Count = 25,
        episode_steps: Count = 27_000,
        max_noops: Count = 30,
        score_rows: list[Annotated[list[Natural], Len(2, 2)]] | None = None,
    ) -> None:
        ale = require("ale_py", "atari")
        require("cv2", "atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        if not re.fullmatch(r"\w+", id):
            raise LabError(f"env.id={id}: give the game's bare name, such as Pong or Breakout.")
        if not all(top < bottom <= 84 for top, bottom in score_rows or ()):
            raise LabError("Each of env.score_rows must be [top, bottom], with top < bottom <= 84.")
        self.max_noops, self.limit = max_noops, episode_steps
        super().__init__(rng, id, segment_steps, episode_steps)
        self.frames_per_second = 15
        bands = [SCORE_ROWS[id]] if score_rows is None and id in SCORE_ROWS else score_rows
        rows = None if bands is None else tuple((top, bottom) for top, bottom in bands)
        self.spec = replace(self.spec, stacked_frames=True, score_rows=rows)

    def make_one(self, **options: Any) -> gymnasium.Env:
        # The preprocessing fetches the two screens it needs, so the others need not be copied.
        options |= {"frameskip": 1, "repeat_action_probability": 0.0, "obs_type": "ram"}
        env: gymnasium.Env = gymnasium.make(
            f"ALE/{self.id}-v5", disable_env_checker=True, **options
        )
        env = wrappers.AtariPreprocessing(RestoringReset(env), noop_max=self.max_noops)
        return wrappers.TimeLimit(wrappers.FrameStackObservation(env, 4), self.limit)
