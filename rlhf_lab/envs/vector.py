"""Any Gymnasium `VectorEnv`, whether it works on arrays or on tensors."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.envs.classic import ClassicOnTensors, is_classic
from rlhf_lab.envs.lockstep import device_of
from rlhf_lab.envs.registry import DEFAULT_EPISODE_STEPS, probe
from rlhf_lab.envs.simulator import Simulator, VecEnv

CLASSIC = "Pendulum-v1", "CartPole-v1"


class GymVectorEnv(Simulator):
    """The `VectorEnv` that `gymnasium.make_vec` makes of an id (Towers et al., 2024).

    If it gives tensors, it is given tensors, and no observation or action leaves its device in
    training. Pendulum-v1 and CartPole-v1 run on tensors on the run's device.

    Args:
        episode_steps: Passed on as `max_episode_steps`. None: the registered limit, or else the
            environment ends its own episodes, and evaluation does after 1,000 steps.
    """

    replayable = False

    def __init__(
        self,
        rng: Stream,
        id: str,
        segment_steps: Count = 10,
        episode_steps: Count | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.id, self.device = id, rng.device
        limit = {"max_episode_steps": episode_steps} if episode_steps else {}
        self.kwargs: dict[str, Any] = (kwargs or {}) | limit
        with closing(probe(id, lambda: self.make_vector(1))) as envs:
            registered = envs.spec and envs.spec.max_episode_steps
        self.episode_steps = episode_steps or registered or DEFAULT_EPISODE_STEPS
        spaces = envs.single_observation_space, envs.single_action_space
        super().__init__(id, rng, *spaces, self.episode_steps, segment_steps)

    def make_vector(self, count: int, **options: Any) -> VectorEnv:
        kwargs = self.kwargs | options
        if self.id in CLASSIC and "vectorization_mode" not in kwargs:
            env = gymnasium.make(self.id, disable_env_checker=True, **kwargs)
            if is_classic(env):
                return ClassicOnTensors(env, count, self.device)
        envs = gymnasium.make_vec(self.id, count, **kwargs)
        if envs.num_envs != count:
            raise LabError(f"{self.id} made {envs.num_envs} environments when asked for {count}.")
        return envs

    def make(self, count: int, seed: int, render: bool = False) -> VecEnv:
        options = {"render_mode": "rgb_array"} if render else {}
        return FirstEpisodes(self.make_vector(count, **options), self.episode_steps)

    def keep_scenes(self) -> None:
        if not self.spec.pixels:
            raise LabError("People cannot be shown a VectorEnv's past segments. Use env=gym.")


class FirstEpisodes(VecEnv):
    """For evaluation: all reset together, and those whose episode is over step on unseen."""

    def __init__(self, envs: VectorEnv, time_limit: int) -> None:
        self.envs, self.time_limit = envs, time_limit
        self.resets_on_request = envs.metadata.get("autoreset_mode") == AutoresetMode.DISABLED

    def reset(self, which: Sequence[int], seeds: Sequence[int]) -> Sequence[Any]:
        obs, _ = self.envs.reset(seed=seeds[0])
        self.home, self.time = device_of(obs), 0
        self.actions = self.envs.action_space.sample()  # for any beyond `which`
        return self._each(obs, which)

    def step(self, which: Sequence[int], actions: np.ndarray) -> tuple[Any, ...]:
        self.actions[which], self.time = actions, self.time + 1
        given = self.actions if self.home is None else torch.from_numpy(self.actions).to(self.home)
        obs, *columns, info = self.envs.step(given)
        each, (reward, *endings) = self._each(obs, which), map(_on_host, columns)
        terminated, truncated = (ending.astype(bool) for ending in endings)
        if (ended := terminated | truncated).any() and self.resets_on_request:
            mask = ended if self.home is None else torch.from_numpy(ended).to(self.home)
            self.envs.reset(options={"reset_mask": mask})
        truncated = truncated | (self.time >= self.time_limit)
        success = np.fmax(*(self._success(own) for own in (info, info.get("final_info", {}))))
        return each, *(x[which] for x in (reward, terminated, truncated, success))

    def render(self) -> np.ndarray:
        if (pictures := self.envs.render()) is None:
            raise LabError('The environment cannot be filmed: it has no "rgb_array" render mode.')
        return _on_host(pictures[0])

    def close(self) -> None:
        self.envs.close()

    def _success(self, info: dict[str, Any]) -> np.ndarray:
        found = info.get("success", info.get("is_success", np.nan))
        return np.broadcast_to(_on_host(found), self.envs.num_envs).astype(float)

    def _each(self, obs: Any, which: Sequence[int]) -> list[Any]:
        each = list(iterate(self.envs.observation_space, _on_host(obs)))
        return [each[env] for env in which]


def _on_host(values: Any) -> Any:
    if isinstance(values, dict):
        return {key: _on_host(part) for key, part in values.items()}
    if isinstance(values, tuple):
        return tuple(map(_on_host, values))
    return np.array(values.cpu().numpy() if isinstance(values, Tensor) else values)
