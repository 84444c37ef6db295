"""DeepMind Control and Meta-World, through envpool.

It is faster than dm_control, and carries its own MuJoCo: the metaworld package needs an old one.
"""

import ctypes
import difflib
import math
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np
import torch
from gymnasium.spaces import Box

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.imports import require
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.envs.simulator import Simulator, VecEnv

# envpool gives a task the fields of its whole domain. These are not in dm_control's task.
BALL, TERRAIN = ("ball_state", "target_position"), ("origin", "rangefinder")
BODY = "joint_angles", "head_height", "extremities", "torso_vertical", "com_velocity"
FOREIGN_FIELDS: dict[str, tuple[str, ...]] = {
    **{f"Dog{task}-v1": BALL for task in ("Run", "Stand", "Trot", "Walk")},
    "FingerSpin-v1": ("target_position", "dist_to_target"),
    "FishUpright-v1": ("target",),
    **{f"Humanoid{task}-v1": ("position",) for task in ("Run", "Stand", "Walk")},
    "HumanoidRunPureState-v1": BODY,
    "QuadrupedEscape-v1": BALL,
    "QuadrupedFetch-v1": TERRAIN,
    **{f"Quadruped{task}-v1": BALL + TERRAIN for task in ("Run", "Walk")},
}


class PoolVecEnv(VecEnv):
    """A pool is seeded once, when it is made, so the seeds of single episodes go unused."""

    def __init__(self, pool: Any, left_out: Sequence[str], action_repeat: int) -> None:
        self.pool, self.left_out, self.action_repeat = pool, left_out, action_repeat

    def reset(self, which: Sequence[int], seeds: Sequence[int]) -> Sequence[Any]:
        return self._flat(self.pool.reset(np.array(which, np.int32))[0])

    def step(self, which: Sequence[int], actions: np.ndarray) -> tuple[Any, ...]:
        ids = np.array(which, np.int32)
        total, success = np.zeros(len(which)), np.full(len(which), np.nan)
        for _ in range(self.action_repeat):
            obs, reward, terminated, truncated, info = self.pool.step(actions, ids)
            total, success = total + reward, np.fmax(success, info.get("success", np.nan))
            if (terminated | truncated).any():  # another step would begin the next episode
                break
        return self._flat(obs), total, terminated, truncated, success

    def render(self) -> np.ndarray:
        return self.pool.render()[0]

    def close(self) -> None:
        self.pool.close()

    def _flat(self, obs: Any) -> Any:
        if not isinstance(obs, dict):
            return obs
        parts = (part for name, part in obs.items() if name not in self.left_out)
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


def _prepare_rendering() -> bool:
    """On Linux, envpool's renderer ends the process unless EGL was loaded before envpool was."""
    try:
        if sys.platform == "linux":
            ctypes.CDLL("libEGL.so.1", ctypes.RTLD_GLOBAL)
    except OSError:
        return False
    return True


class PoolEnv(Simulator):
    """DeepMind Control (Tassa et al., 2018) and Meta-World (Yu et al., 2019), through envpool.

    Args:
        segment_steps: The length of each segment in a pair.
        train_episode_steps: A shorter limit in training, which then sees more starting states.
        domain_fields: In DeepMind Control, also observe the fields of the domain's other tasks.
        action_repeat: The simulator's steps in each of ours, whose reward is their sum.
    """

    replayable = False

    def __init__(
        self,
        rng: Stream,
        suite: Literal["dmc", "metaworld"],
        id: str,
        segment_steps: Count = 50,
        episode_steps: Count | None = None,
        kwargs: dict[str, Any] | None = None,
        train_episode_steps: Count | None = None,
        domain_fields: bool = False,
        action_repeat: Count = 1,
    ) -> None:
        self.train_episode_steps, self.action_repeat = train_episode_steps, action_repeat
        self.can_render = _prepare_rendering()
        self.envpool = require("envpool", suite)
        self.pool_id = self._find(suite, id)
        self.left_out = () if domain_fields else FOREIGN_FIELDS.get(self.pool_id, ())
        self.kwargs = (kwargs or {}) | (
            {"max_episode_steps": episode_steps * action_repeat} if episode_steps else {}
        )
        self.name = id
        with self._blamed(), closing(self.make(1, seed=0)) as probe:
            size = len(probe.reset([0], [0])[0])
            actions, limit = probe.pool.action_space, probe.pool.config["max_episode_steps"]
        limit = math.ceil(limit / action_repeat)
        limit = min(limit, train_episode_steps or limit)
        super().__init__(id, rng, Box(-np.inf, np.inf, (size,)), actions, limit, segment_steps)

    def make(self, count: int, seed: int, render: bool = False) -> PoolVecEnv:
        options = self.kwargs | ({"render_mode": "rgb_array"} if render else {})
        if render and not self.can_render:
            raise LabError(
                "Filming needs EGL. On Debian: apt install libegl1 libegl-mesa0 libgl1-mesa-dri"
            )
        threads = min(count, torch.get_num_threads())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")
            pool = self.envpool.make_gymnasium(
                self.pool_id, num_envs=count, num_threads=threads, seed=seed, **options
            )
            _ = pool.observation_space, pool.action_space  # made on first use, with that warning
        return PoolVecEnv(pool, self.left_out, self.action_repeat)

    def _find(self, suite: str, name: str) -> str:
        """walker-walk is WalkerWalk-v1 there, and button-press is MetaWorld/ButtonPress-v3."""
        pattern = r"(?:MetaWorld/)?(\w+)-v\d"
        makers = self.envpool.registration.registry.specs  # its names do not tell suites apart
        matches = (re.fullmatch(pattern, task) for task in makers if suite in makers[task][0])
        tasks = {
            re.sub(r"(?<=[a-z])(?=[A-Z])", "-", match[1]).lower(): match[0]
            for match in matches
            if match
        }
        plain = re.sub(r"-v\d$|[-_/]", "", name).lower()
        for known, task in tasks.items():
            if known.replace("-", "") == plain:
                return task
        close = difflib.get_close_matches(name, tasks, 3, cutoff=0)
        raise LabError(f"env.id={name} is no {suite} task. The nearest are {', '.join(close)}.")
