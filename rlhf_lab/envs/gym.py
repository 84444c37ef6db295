"""Any environment registered with Gymnasium."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, ClassVar

import gymnasium

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.envs.classic import ClassicOnTensors, ClassicVecEnv, is_classic
from rlhf_lab.envs.registry import DEFAULT_EPISODE_STEPS, probe
from rlhf_lab.envs.simulator import GymVecEnv, Simulator, VecEnv

log = logging.getLogger(__name__)

LEAST_BATCH = 4  # fewer are stepped faster one by one


@contextmanager
def _quiet_mujoco() -> Iterator[None]:
    """MuJoCo repeats its warnings about a model for every environment. The first has shown them."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        yield
        return
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(log.debug)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


class GymEnv(Simulator):
    """Any environment that is registered with Gymnasium (Towers et al., 2024)."""

    preview: ClassVar[str | None] = "rlhf_lab.envs.registry.preview"

    def __init__(
        self,
        rng: Stream,
        id: str,
        segment_steps: Count = 10,
        episode_steps: Count | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.id, self.kwargs, self.episode_steps = id, kwargs or {}, episode_steps
        with _quiet_mujoco(), closing(probe(id, self.make_one)) as env:
            self.episode_steps = episode_steps or (env.spec.max_episode_steps if env.spec else None)
            self.frames_per_second = env.metadata.get("render_fps", self.frames_per_second)
        if is_classic(env):
            self.evaluation_envs = 1000  # a wider batch costs hardly more
        if not self.episode_steps:
            self.episode_steps = DEFAULT_EPISODE_STEPS
            log.info(f"{id} has no time limit, so env.episode_steps={self.episode_steps} is used.")
        spaces = env.observation_space, env.action_space
        super().__init__(id, rng, *spaces, self.episode_steps, segment_steps)

    def make(self, count: int, seed: int, render: bool = False) -> VecEnv:
        options = {"render_mode": "rgb_array"} if render else {}
        try:
            with _quiet_mujoco():
                envs = [self.make_one(**options) for _ in range(count)]
            batched = count >= LEAST_BATCH and is_classic(envs[0])
            return ClassicVecEnv(envs) if batched else GymVecEnv(envs)
        except TypeError as error:
            if render:  # it was made once without
                raise LabError(f"{self.id} cannot be filmed: it takes no render_mode.") from error
            raise

    def make_vector(self, count: int) -> ClassicOnTensors | None:
        """On a CPU, NumPy is faster than tensors. People's clips need Gymnasium's seeds."""
        if self.device.type == "cpu" or self.recorder.kept:
            return None
        with _quiet_mujoco(), closing(self.make_one()) as env:
            return ClassicOnTensors(env, count, self.device) if is_classic(env) else None

    def make_one(self, **options: Any) -> gymnasium.Env:
        return gymnasium.make(
            self.id, self.episode_steps, disable_env_checker=True, **(self.kwargs | options)
        )
