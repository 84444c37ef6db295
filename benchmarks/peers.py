"""PPO and SAC beside Stable-Baselines3's: `python benchmarks/peers.py [CASE ...]`.

Both train on the true reward, on one thread, with the settings of one config, and are scored on
the same episodes. Needs the benchmark extra.
"""

import argparse
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rlhf_lab.core.parts import Actor
from rlhf_lab.core.records import summarise
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.run.build import Builder
from rlhf_lab.run.config import Config, compose_request
from rlhf_lab.run.evaluation import actor, episode_seed
from rlhf_lab.run.loop import Loop
from rlhf_lab.run.schema import check

# The two libraries scale rewards in different ways, so neither does here.
PPO_CASE = "algo=ppo steps=200704 algo.scale_rewards=false algo.epochs=5"
CASES = {
    "ppo-cartpole": f"env=cartpole {PPO_CASE} eval.episodes=20",
    "ppo-halfcheetah": f"env=halfcheetah {PPO_CASE} algo.gamma=0.98 eval.episodes=5",
    "sac-pendulum": "env=pendulum algo=sac steps=16000",
}
ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


def ours(config: Config) -> Actor:
    loop = Loop(Builder(config, CPU), check(config))
    while not loop.clock.done:
        loop.iterate()
    return actor(loop.algo.policy, Stream(0), greedy=True)


def theirs(config: Config) -> Actor:
    algo, seed = config["algo"], config["seed"]
    vector = make_vec_env(config["env"]["id"], algo["copies"], seed)
    env = VecNormalize(vector, norm_obs=algo["policy"].get("normalise", False), norm_reward=False)
    shared = {
        "gamma": algo["gamma"],
        "batch_size": algo["batch_size"],
        "seed": seed,
        "device": "cpu",
    }
    network = {
        "net_arch": algo["policy"]["hidden"],
        "activation_fn": ACTIVATIONS[algo["policy"]["activation"]],
    }
    build = {"ppo": _ppo, "sac": _sac}[config["choices"]["algo"]]
    model = build(env, algo, network, shared).learn(config["steps"])
    return lambda obs: model.predict(env.normalize_obs(obs), deterministic=True)[0]


def _ppo(env: VecNormalize, algo: Config, network: Config, shared: Config) -> Any:
    def schedule(name: str) -> Callable[[float], float]:
        return lambda left: algo[name] * (left if algo[f"decay_{name}"] else 1)

    return PPO(
        "MlpPolicy",
        env,
        learning_rate=schedule("lr"),
        clip_range=schedule("clip"),
        n_steps=algo["rollout"],
        n_epochs=algo["epochs"],
        gae_lambda=algo["lam"],
        ent_coef=algo["entropy_weight"],
        vf_coef=algo["value_weight"],
        max_grad_norm=algo["max_grad_norm"],
        policy_kwargs=network | {"log_std_init": np.log(algo["policy"]["std"])},
        **shared,
    )


def _sac(env: VecNormalize, algo: Config, network: Config, shared: Config) -> Any:
    return SAC(
        "MlpPolicy",
        env,
        learning_rate=algo["lr"],
        learning_starts=algo["random_steps"],
        tau=algo["tau"],
        target_update_interval=algo["target_every"],
        train_freq=algo["rollout"],
        gradient_steps=round(algo["updates_per_step"] * algo["rollout"] * algo["copies"]),
        ent_coef=f"auto_{algo['temperature']}",
        policy_kwargs=network,
        **shared,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.cases or CASES:
        for library, train in ("rlhf_lab", ours), ("Stable-Baselines3", theirs):
            scores, seconds = [], []
            for seed in arguments.seeds:
                overrides = [*CASES[name].split(), "reward_model=env", f"seed={seed}"]
                config, started = compose_request(overrides).config, time.process_time()
                act = train(config)
                seconds.append(time.process_time() - started)
                env = Builder(config, CPU).part("env")
                episodes = env.play(act, config["eval"]["episodes"], episode_seed(seed))
                scores.append(summarise(episodes)["eval/score"])
            print(
                f"{name}, {library}: median {median(scores):.1f} of "
                f"{', '.join(f'{score:.1f}' for score in scores)}; {median(seconds):.0f} CPU s",
                flush=True,
            )


if __name__ == "__main__":
    main()
