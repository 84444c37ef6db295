"""Gymnasium's Pendulum and CartPole as batches: in NumPy on a CPU, and on tensors on any device.

The equations are written once, for either library (`xp`). Tests hold each step to Gymnasium's.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import OrderEnforcing, TimeLimit
from torch import Tensor

from rlhf_lab.core.rng import Stream
from rlhf_lab.core.state import Stateful
from rlhf_lab.envs.simulator import GymVecEnv

Array = Any  # of NumPy or of PyTorch


class Physics(NamedTuple):
    # From Gymnasium's environment, states and actions: the next states, rewards and terminations.
    advance: Callable[[Any, Array, Array, Any], tuple[Array, Array, Array]]
    observe: Callable[[Array, Any], Array]
    spread: tuple[float, ...]  # a first state is uniform within this of 0


def _pendulum_step(env: Any, states: Array, actions: Array, xp: Any) -> tuple[Array, Array, Array]:
    angle, speed = states.T
    torque = actions[:, 0].clip(-env.max_torque, env.max_torque)
    tilt = (angle + math.pi) % math.tau - math.pi
    cost = tilt**2 + 0.1 * speed**2 + 0.001 * torque**2
    acceleration = 3 * env.g / (2 * env.l) * xp.sin(angle) + 3 / (env.m * env.l**2) * torque
    speed = (speed + acceleration * env.dt).clip(-env.max_speed, env.max_speed)
    return xp.stack([angle + speed * env.dt, speed], 1), -cost, cost < 0  # it never terminates


def _pendulum_obs(states: Array, xp: Any) -> Array:
    return xp.stack([xp.cos(states[:, 0]), xp.sin(states[:, 0]), states[:, 1]], 1)


def _cartpole_step(env: Any, states: Array, actions: Array, xp: Any) -> tuple[Array, Array, Array]:
    _, speed, angle, spin = states.T
    cos, sin, mass = xp.cos(angle), xp.sin(angle), env.total_mass
    push = (env.force_mag * (2 * actions - 1) + env.polemass_length * spin**2 * sin) / mass
    turn = (env.gravity * sin - cos * push) / (env.length * (4 / 3 - env.masspole * cos**2 / mass))
    acceleration = push - env.polemass_length * turn * cos / mass
    states = states + env.tau * xp.stack([speed, acceleration, spin, turn], 1)
    fell = (abs(states[:, 0]) > env.x_threshold) | (abs(states[:, 2]) > env.theta_threshold_radians)
    return states, xp.ones_like(speed), fell


PHYSICS: dict[type, Physics] = {
    PendulumEnv: Physics(_pendulum_step, _pendulum_obs, (math.pi, 1.0)),
    CartPoleEnv: Physics(_cartpole_step, lambda states, _: states, (0.05,) * 4),
}


def is_classic(env: gymnasium.Env) -> bool:
    """Whether it is one of these two, with nothing added or changed but its constants."""
    while type(env) in (TimeLimit, OrderEnforcing):
        env = env.env  # type: ignore[attr-defined]
    plain = env.render_mode is None and not getattr(env, "_sutton_barto_reward", False)
    return type(env) in PHYSICS and plain


class ClassicVecEnv(GymVecEnv):
    """In NumPy. Gymnasium's own environments draw the first states, so a seed means the same."""

    def __init__(self, envs: list[gymnasium.Env]) -> None:
        self.envs: list[Any] = [env.unwrapped for env in envs]
        self.physics = PHYSICS[type(self.envs[0])]
        self.time_limit = envs[0].get_wrapper_attr("_max_episode_steps")
        self.states = np.zeros((len(envs), len(self.physics.spread)))
        self.times = np.zeros(len(envs), int)

    def reset(self, which: Sequence[int], seeds: Sequence[int]) -> Sequence[Any]:
        obs = super().reset(which, seeds)
        self.states[which], self.times[which] = [self.envs[env].state for env in which], 0
        return obs

    def step(self, which: Sequence[int], actions: np.ndarray) -> tuple[Any, ...]:
        rows = np.array(which)
        states, reward, fell = self.physics.advance(self.envs[0], self.states[rows], actions, np)
        self.states[rows] = states
        self.times[rows] = times = self.times[rows] + 1
        obs = self.physics.observe(states, np).astype(np.float32)
        return obs, reward, fell, times >= self.time_limit, np.full(len(rows), np.nan)


class ClassicOnTensors(VectorEnv, Stateful):
    """A Gymnasium `VectorEnv` that takes and gives tensors, and never waits for their device."""

    saved = ("states", "times", "rng")

    def __init__(self, env: gymnasium.Env, num_envs: int, device: torch.device) -> None:
        self.env, self.num_envs, self.device = env.unwrapped, num_envs, device
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.physics = PHYSICS[type(self.env)]
        self.spec, self.time_limit = env.spec, env.get_wrapper_attr("_max_episode_steps")
        self.spread = torch.tensor(self.physics.spread, dtype=torch.float64, device=device)
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Tensor, dict]:
        self.rng = Stream(seed or 0, device=self.device)
        self.states = self._first_states()
        self.times = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        return self._observe(self.states), {}

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, dict]:
        states, reward, terminated = self.physics.advance(self.env, self.states, actions, torch)
        times = self.times + 1
        truncated = times >= self.time_limit
        ended = terminated | truncated
        self.states = torch.where(ended[:, None], self._first_states(), states)
        self.times = times.masked_fill(ended, 0)
        info = {"final_obs": self._observe(states)}
        return self._observe(self.states), reward, terminated, truncated, info

    def _first_states(self) -> Tensor:
        return (2 * self.rng.uniform(self.num_envs, len(self.spread)) - 1) * self.spread

    def _observe(self, states: Tensor) -> Tensor:
        return self.physics.observe(states, torch).float()
