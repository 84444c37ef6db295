# corridor.py
import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-5, 5, 1)
        return self.position.copy(), {}

    def step(self, action):
        self.position += action
        return self.position.copy(), -abs(self.position[0]), False, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=20)
