"""The rewards that a config switches on, with their weights."""

import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import allow_local_modules
from rlhf_lab.envs.dialogue.model_rewards import ModelRewards
from rlhf_lab.envs.dialogue.word_rewards import WORD_REWARDS, Turn

# By name: a weight; None for off; or a user's own, {function: module.name, weight: 1.0}.
Choices = dict[str, float | dict[str, str | float] | None]


class Composite:
    def __init__(self, rewards: Choices, models: ModelRewards) -> None:
        known: dict[str, Callable[[Sequence[Turn]], Any]] = {
            **{name: partial(_each, reward) for name, reward in WORD_REWARDS.items()},
            **models.rewards,
        }
        self.weights: dict[str, float] = {}
        for name, choice in rewards.items():
            if isinstance(choice, dict):
                function, choice = _custom(name, choice)
                known[name] = partial(_each, function)
            if name not in known:
                raise LabError(f"env.rewards.{name} is none of {', '.join(known)}.")
            if choice is not None:
                self.weights[name] = float(choice)
        if not any(self.weights.values()):
            raise LabError("Give at least one of env.rewards a weight that is not 0.")
        self.functions = {name: known[name] for name in self.weights}

    def __call__(self, turns: Sequence[Turn]) -> np.ndarray:
        """The raw rewards, [turn, reward]."""
        columns = [np.array(function(turns).tolist()) for function in self.functions.values()]
        for name, column in zip(self.functions, columns, strict=True):
            if column.ndim > 1 or column.dtype.kind not in "biuf" or not np.isfinite(column).all():
                raise LabError(f"env.rewards.{name} must give a finite number for every turn.")
        return np.stack(columns, -1).astype(float)

    def total(self, raw: np.ndarray) -> np.ndarray:
        return raw @ list(self.weights.values())

    def means(self, raw: np.ndarray) -> dict[str, float]:
        return dict(
            zip((f"rewards/{name}" for name in self.weights), raw.mean(0).tolist(), strict=True)
        )


def _each(reward: Callable[[Turn], float], turns: Sequence[Turn]) -> np.ndarray:
    return np.array([reward(turn) for turn in turns])


def _custom(name: str, choice: dict[str, str | float]) -> tuple[Callable[[Turn], float], float]:
    weight = choice.get("weight", 1.0)
    if choice.keys() - {"weight"} != {"function"} or isinstance(weight, str):
        raise LabError(
            f"env.rewards.{name} must be a weight, or {{function: my.{name}, weight: 1}}."
        )
    allow_local_modules()
    try:
        return pkgutil.resolve_name(str(choice["function"])), weight
    except (ImportError, AttributeError, ValueError) as error:
        raise LabError(f"env.rewards.{name} cannot be loaded: {first_line(error)}") from error
