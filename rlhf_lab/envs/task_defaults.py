"""Settings for any Gymnasium task, from its horizon and sizes. conf/tuned/algo uses them."""

from contextlib import closing, suppress
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.control.spaces import spec_for
from rlhf_lab.envs.registry import DEFAULT_EPISODE_STEPS, make_registered

SHORTEST_HORIZON = 200  # a task with shorter episodes trains for as long as one with these


def task_defaults(horizon: int, size: int) -> dict[str, float]:
    """`size` counts the numbers in an observation and in an action.

    The discount looks a fifth of an episode ahead, as in TD-MPC2 (Hansen et al., 2024).
    """
    width = 64 if size <= 12 else 128 if size <= 100 else 256
    episode = min(max(horizon, SHORTEST_HORIZON), DEFAULT_EPISODE_STEPS) * width // 64
    return {
        "gamma": round(min(max(1 - 5 / horizon, 0.95), 0.99), 3),
        "width": width,
        "on_policy_steps": 320 * episode,
        "off_policy_steps": 120 * episode,
    }


def measure(id: str, episode_steps: int | None, kwargs: dict[str, Any] | None) -> tuple[int, int]:
    """The horizon and the size of a registered task."""
    # A task that cannot be made is refused, with the reason, when its config is checked.
    with suppress(LabError), closing(make_registered(id, episode_steps, kwargs)) as env:
        horizon = (env.spec and env.spec.max_episode_steps) or DEFAULT_EPISODE_STEPS
        spec = spec_for(env.observation_space, env.action_space, horizon, 1)
        return horizon, spec.obs_shape[0] + spec.action_size
    return SHORTEST_HORIZON, 0
