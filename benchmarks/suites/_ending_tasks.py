"""Small tasks that end early. `shift` is added to every step's reward."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


class Point(gymnasium.Env):
    """Walk to the goal (+10) and round the pit (-10). Either ends the episode.

    A step costs `step_cost` or, without one, pays a little for being near the goal.
    """

    observation_space = Box(-1, 1, (2,), np.float32)
    action_space = Box(-1, 1, (2,), np.float32)
    goal = np.array([0.6, 0.6])

    def __init__(self, step_cost: float | None = None, shift: float = 0.0) -> None:
        self.step_cost, self.shift = step_cost, shift

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.at = self.np_random.uniform(-1, 1, 2)
        while min(np.hypot(*self.at), np.hypot(*self.at - self.goal)) < 0.3:
            self.at = self.np_random.uniform(-1, 1, 2)
        return self.at.astype(np.float32), {}

    def step(self, action: np.ndarray) -> Step:
        self.at = (self.at + 0.1 * action.clip(-1, 1)).clip(-1, 1)
        distance = float(np.hypot(*self.at - self.goal))
        won, fell = distance < 0.15, bool(np.hypot(*self.at) < 0.2)
        reward = 0.1 * (1 - distance) if self.step_cost is None else -self.step_cost
        reward += 10.0 * (won - fell) + self.shift
        return self.at.astype(np.float32), reward, won or fell, False, {"success": won}


class Lava(gymnasium.Env):
    """Cross a grid to G (+5) without stepping on an X (-5). A move costs 0.1."""

    rows = "......G", ".......", "..XX...", ".......", "....X..", ".......", "......."
    observation_space = Box(0, 6, (2,), np.float32)
    action_space = Discrete(4)

    def __init__(self, shift: float = 0.0) -> None:
        self.shift = shift

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        free = [(r, c) for r, row in enumerate(self.rows) for c in range(7) if row[c] == "."]
        self.at = free[self.np_random.integers(len(free))]
        return np.array(self.at, np.float32), {}

    def step(self, action: int) -> Step:
        down, right = ((-1, 0), (1, 0), (0, -1), (0, 1))[action]
        self.at = min(max(self.at[0] + down, 0), 6), min(max(self.at[1] + right, 0), 6)
        cell = self.rows[self.at[0]][self.at[1]]
        reward = {"G": 5.0, "X": -5.0, ".": 0.0}[cell] - 0.1 + self.shift
        return np.array(self.at, np.float32), reward, cell != ".", False, {"success": cell == "G"}


class Dock(gymnasium.Env):
    """Push a cart to the dock at 0, and stop there (+5). Running off either end costs 5.

    A step pays up to 0.05 for being near the dock, so lingering beside it is tempting.
    """

    observation_space = Box(-2, 2, (2,), np.float32)
    action_space = Discrete(3)

    def __init__(self, shift: float = 0.0) -> None:
        self.shift = shift

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place = float(self.np_random.choice([-1, 1]) * self.np_random.uniform(0.3, 0.8))
        self.speed = 0.0
        return np.array([self.place, self.speed], np.float32), {}

    def step(self, action: int) -> Step:
        self.speed = 0.9 * self.speed + 0.02 * (int(action) - 1)
        self.place += self.speed
        won, lost = abs(self.place) < 0.08 and abs(self.speed) < 0.03, abs(self.place) > 1
        reward = 0.05 * (1 - abs(self.place)) + 5.0 * (won - lost) + self.shift
        obs = np.array([self.place, self.speed], np.float32)
        return obs, reward, won or lost, False, {"success": won}


gymnasium.register("endings/Goal-v0", f"{__name__}:Point", max_episode_steps=60)
gymnasium.register(
    "endings/Cost-v0", f"{__name__}:Point", max_episode_steps=60, kwargs={"step_cost": 0.15}
)
gymnasium.register("endings/Lava-v0", f"{__name__}:Lava", max_episode_steps=40)
gymnasium.register("endings/Dock-v0", f"{__name__}:Dock", max_episode_steps=100)
