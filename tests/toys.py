"""Tiny environments, for use as env.id=tests.toys:Name-v0."""

import os
import signal
import subprocess

import gymnasium
import numpy as np
import torch
from gymnasium import spaces


class Aim(gymnasium.Env):
    """Name the observation, in other units. Idling scores -3.3 an episode, and perfect play 0."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(10, 14, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def draw(self):
        self.obs = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.obs

    def step(self, action):
        assert 10 <= action[0] <= 14
        reward = -(float((action[0] - 12) / 2 - self.obs[0]) ** 2)
        return self.draw(), reward, False, False, {}


class Pick(Aim):
    """Choose 5 for a negative observation and 6 for a positive one. Perfect play scores 10."""

    action_space = spaces.Discrete(3, start=5)

    def step(self, action):
        reward = float(action == 5 + (self.obs[0] > 0))
        return self.draw(), reward, False, False, {}


class Survive(Pick):
    """Every step pays 1, and a wrong choice ends the episode."""

    def step(self, action):
        obs, right, *_ = super().step(action)
        return obs, 1.0, not right, False, {}


class Lamp(Pick):
    """Pick, seen as a picture whose upper or lower half is lit."""

    observation_space = spaces.Box(0, 255, (36, 40, 3), np.uint8)

    def draw(self):
        picture = np.zeros((36, 40, 3), np.uint8)
        picture[slice(18) if super().draw()[0] > 0 else slice(18, 36)] = 255
        return picture


class Nested(Aim):
    observation_space = spaces.Dict(x=Aim.observation_space, room=spaces.Discrete(2))
    action_space = spaces.MultiDiscrete([2, 3])

    def draw(self):
        return {"x": super().draw(), "room": 1}

    def step(self, action):
        assert action in self.action_space
        return self.draw(), float(action.sum()), False, False, {"success": action.sum() == 3}


class Unseeded(Aim):
    def draw(self):
        self.obs = np.random.default_rng().uniform(-1, 1, 1).astype(np.float32)
        return self.obs


class Faulty(Aim):
    """Goes wrong at one copy's 45th step, in the way that TOY_FAULT names."""

    steps = 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        fault = os.environ.get("TOY_FAULT", "") if self.steps == 45 else ""
        if fault == "raise":
            raise ZeroDivisionError("the toy broke")
        if fault.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, fault))
        if fault == "wandb":
            del os.environ["TOY_FAULT"]  # so that a sweep's later jobs keep theirs
            (service,) = subprocess.check_output(["pgrep", "-P", str(os.getpid()), "wandb"]).split()
            os.kill(int(service), signal.SIGKILL)
        return (
            obs * (np.nan if fault == "obs" else 1),
            np.nan if fault == "reward" else reward,
            *rest,
        )


class Threads(Aim):
    """Pays a tenth for each of PyTorch's threads, so that the score is their number."""

    def step(self, action):
        return self.draw(), torch.get_num_threads() / 10, False, False, {}


for toy in Aim, Pick, Survive, Lamp, Nested, Unseeded, Faulty, Threads:
    gymnasium.register(f"{toy.__name__}-v0", toy, max_episode_steps=10)
