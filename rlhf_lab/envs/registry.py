"""A first look at an environment that is registered with Gymnasium."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import gymnasium

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import allow_local_modules, missing_extra
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.control.spaces import spec_for

DEFAULT_EPISODE_STEPS = 1000
Made = TypeVar("Made")


def preview(id: str, kwargs: dict[str, Any] | None = None, **_: Any) -> Spec:
    with closing(make_registered(id, None, kwargs)) as env:
        return spec_for(env.observation_space, env.action_space, 1, 1)


def make_registered(id: str, limit: int | None, kwargs: dict[str, Any] | None) -> gymnasium.Env:
    return probe(id, lambda: gymnasium.make(id, limit, disable_env_checker=True, **(kwargs or {})))


def probe(id: str, make: Callable[[], Made]) -> Made:
    """What `make` returns, or else a short reason."""
    if ":" in id:
        allow_local_modules()
    try:
        return make()
    except LabError:
        raise
    except Exception as error:
        cause = first_line(error)
        if isinstance(error, gymnasium.error.DependencyNotInstalled) and "mujoco" in cause.lower():
            raise missing_extra("MuJoCo", "mujoco") from error
        if isinstance(error, gymnasium.error.UnregisteredEnv):
            cause += " For your own environment, name the module that registers it: module:Id-v0."
        raise LabError(f"env.id={id} cannot be made: {cause}") from error
