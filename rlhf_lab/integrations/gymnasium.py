"""Hands a learned reward to any library that speaks Gymnasium."""

import copy
import os
from typing import Any

import gymnasium

from rlhf_lab.api import FittedReward, load_reward
from rlhf_lab.core.errors import LabError
from rlhf_lab.data.control.spaces import Codec, describe
from rlhf_lab.engine.saved import RunPath


class LearnedRewardWrapper(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Replaces the reward with a learned one. The original is in `info["true_reward"]`.

    Example:
        ```python
        env = rlhf_lab.LearnedRewardWrapper(gymnasium.make("Pendulum-v1"), reward)
        stable_baselines3.PPO("MlpPolicy", env).learn(100_000)
        ```

    Args:
        env: The environment.
        run: A folder, or the result of `load_reward` or `fit_reward`. Fitting that further
            takes effect at once.
        device: For a reward that is loaded.
        gamma: The learner's discount, on which the worth of an ending depends.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        run: RunPath | FittedReward,
        device: str = "cpu",
        gamma: float = 0.99,
    ) -> None:
        source = os.fspath(run) if isinstance(run, str | os.PathLike) else run
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, run=source, device=device, gamma=gamma, _disable_deepcopy=True
        )
        gymnasium.Wrapper.__init__(self, env)
        reward = load_reward(source, device) if isinstance(source, str) else source
        if not (isinstance(reward, FittedReward) and isinstance(reward.codec, Codec)):
            raise LabError("This run's reward is for text. Call rlhf_lab.load_reward(run) instead.")
        self.learned_reward, self.gamma = reward, gamma
        for name, space in ("obs", env.observation_space), ("action", env.action_space):
            own, trained = describe(space), reward.codec.descriptions[name]
            if _layout(own) != _layout(trained):
                raise LabError(f"The reward was learned on the {name} space {trained}, not {own}.")
        self._obs: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = copy.deepcopy(obs)  # some environments write into the same array again
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, true_reward, terminated, truncated, info = self.env.step(action)
        reward = float(self.learned_reward([self._obs], [action], [terminated], self.gamma)[0])
        self._obs = copy.deepcopy(obs)
        return obs, reward, terminated, truncated, info | {"true_reward": true_reward}


def _layout(description: Any) -> Any:
    """Without dtypes, and the order of a `Dict`, whose parts are taken by name."""
    if description["kind"] == "dict":
        return {name: _layout(part) for name, part in description["parts"]}
    return description | {"dtype": None}
