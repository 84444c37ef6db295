"""PPO and SAC from us and from our peers, each set up from one of our configs."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from torch import nn

from rlhf_lab.config.build import Builder
from rlhf_lab.config.validate import check
from rlhf_lab.core.nodes import Config
from rlhf_lab.core.rng import Stream
from rlhf_lab.engine.evaluation import actor
from rlhf_lab.engine.hardware import computing, pick_device
from rlhf_lab.engine.online import OnlineLoop


def cpu_seconds() -> float:
    """Of all this process's threads, and of any compiler that it has run."""
    return time.process_time() + sum(os.times()[2:4])


def on_one_core() -> ProcessPoolExecutor:
    """A process of its own, on the same core as every other that this makes. For Linux."""
    return ProcessPoolExecutor(1, get_context("spawn"), _keep_to_one_core)


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)


class Ours:
    def __init__(self, config: Config) -> None:
        self.loop = OnlineLoop(Builder(config, pick_device(config["device"])), check(config))
        self.act = actor(self.loop.algo.policy, Stream(0, device=self.loop.device), greedy=True)

    def learn(self, steps: int) -> None:
        """So many more."""
        end = self.loop.clock.step + steps
        with computing(self.loop.settings):
            while self.loop.clock.step < end:
                self.loop.iterate()


class Compiled(Ours):
    def __init__(self, config: Config) -> None:
        super().__init__(config | {"compile": True})


class StableBaselines:
    def __init__(self, config: Config) -> None:
        from stable_baselines3.common.env_util import make_vec_env
        from stable_baselines3.common.vec_env import VecNormalize

        algo, seed = config["algo"], config["seed"]
        self.env: Any = make_vec_env(config["env"]["id"], algo["num_envs"], seed)
        self.normalised = algo["policy"].get("normalise", False)
        if self.normalised:
            self.env = VecNormalize(self.env, norm_reward=False)
        name = config["choices"]["algo"]
        settings, network = {"ppo": _ppo, "sac": _sac}[name](algo)
        cls, network["activation_fn"] = self.find(name.upper(), algo["policy"]["activation"])
        self.model = cls(
            "MlpPolicy",
            self.env,
            gamma=algo["gamma"],
            batch_size=algo["batch_size"],
            policy_kwargs=network | {"net_arch": algo["policy"]["hidden"]},
            seed=seed,
            device=config["device"],
            **settings,
        )

    def find(self, algo: str, activation: str) -> tuple[Any, Any]:
        import stable_baselines3

        return getattr(stable_baselines3, algo), {"relu": nn.ReLU, "tanh": nn.Tanh}[activation]

    def learn(self, steps: int) -> None:
        self.model.learn(steps, reset_num_timesteps=False)

    def act(self, obs: np.ndarray) -> np.ndarray:
        obs = self.env.normalize_obs(obs) if self.normalised else obs
        return self.model.predict(obs, deterministic=True)[0]


class Sbx(StableBaselines):
    """The same interface, on JAX. It takes a GPU if JAX finds one."""

    def find(self, algo: str, activation: str) -> tuple[Any, Any]:
        import jax
        import sbx

        return getattr(sbx, algo), getattr(jax.nn, activation)


def _ppo(algo: Config) -> tuple[Config, Config]:
    def schedule(name: str, decay: str) -> Callable[[float], float] | float:
        return (lambda left: algo[name] * left) if algo[decay] else algo[name]

    settings = {
        "learning_rate": schedule("lr", "decay_lr"),
        "clip_range": schedule("clip_range", "decay_clip"),
        "n_steps": algo["n_steps"],
        "n_epochs": algo["epochs"],
        "gae_lambda": algo["gae_lambda"],
        "ent_coef": algo["ent_coef"],
        "vf_coef": algo["vf_coef"],
        "max_grad_norm": algo["max_grad_norm"],
    }
    return settings, {"log_std_init": np.log(algo["policy"]["std"])}


def _sac(algo: Config) -> tuple[Config, Config]:
    settings = {
        "learning_rate": algo["lr"],
        "learning_starts": algo["learning_starts"],
        "tau": algo["tau"],
        "train_freq": algo["n_steps"],
        "gradient_steps": round(algo["updates_per_step"] * algo["n_steps"] * algo["num_envs"]),
        "ent_coef": f"auto_{algo['temperature']}",
    }
    return settings, {}


LIBRARIES: dict[str, type[Ours | StableBaselines]] = {
    "rlhf_lab": Ours,
    "rlhf_lab, compiled": Compiled,
    "Stable-Baselines3": StableBaselines,
    "SBX": Sbx,
}
