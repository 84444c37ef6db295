"""CPU seconds to a return of 900 on walker-walk, from the true reward, beside our peers.

`python benchmarks/walker_race.py [--seeds 1 2 3] [--peers NAME ...]`, on Linux, with the benchmark
extra. The contenders take turns on one core. A peer's turns are twice as long as ours, and it is
stopped once it has had twice our time. Finished results are kept, and not measured again.
"""

import argparse
import json
import math
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from libraries import Ours, cpu_seconds
from runs import ROOT

from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.files import write_bytes
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.evaluation import episode_seed

OURS = "env=dmc env.id=walker-walk algo=sac reward_model=env device=cpu compile=true"
GOAL, EPISODES, TURN_SECONDS = 900, 10, 10
MOST_STEPS = 360_000  # ours, after which it has failed
# Each keeps its library's defaults, which follow its paper. `-small` takes our layer widths.
ALGORITHMS = {
    "sb3-sac": "stable_baselines3.SAC",
    "sbx-sac": "sbx.SAC",
    "sbx-crossq": "sbx.CrossQ",
}
PEERS = [name + size for size in ("-small", "") for name in ALGORITHMS]


class OneWalker(gymnasium.Env):
    """The simulator that we use, with its whole episodes."""

    def __init__(self, task: Any, seed: int) -> None:
        self.envs = task.make(1, seed)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, task.spec.obs_shape)
        self.action_space = gymnasium.spaces.Box(-1, 1, (task.spec.action_size,))

    def reset(self, **_: Any) -> tuple[np.ndarray, dict]:
        return self.envs.reset([0], [0])[0].astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, _ = self.envs.step([0], action[None])
        return obs[0].astype(np.float32), float(reward[0]), terminated[0], truncated[0], {}


class Peer:
    def __init__(self, name: str, env: OneWalker, config: dict[str, Any]) -> None:
        library, algorithm = ALGORITHMS[name.removesuffix("-small")].split(".")
        small = {"net_arch": config["algo"]["policy"]["hidden"]} if "small" in name else None
        self.model = getattr(import_module(library), algorithm)(
            "MlpPolicy", env, policy_kwargs=small, seed=config["seed"], device="cpu"
        )

    def learn(self, steps: int) -> None:
        self.model.learn(steps, reset_num_timesteps=False)

    def act(self, obs: np.ndarray) -> np.ndarray:
        return self.model.predict(obs, deterministic=True)[0]


class Contender:
    """Its time includes importing its library and compiling, but no evaluation."""

    def __init__(self, name: str, seed: int) -> None:
        config = compose_request([*OURS.split(), f"seed={seed}", f"steps={2 * MOST_STEPS}"]).config
        self.task, self.seed = Builder(config, CPU).part("env"), seed
        began = cpu_seconds()
        own = name == "rlhf_lab"
        self.learner = Ours(config) if own else Peer(name, OneWalker(self.task, seed), config)
        self.burst = config["algo"]["num_envs"] * config["algo"]["n_steps"] if own else 100
        self.seconds, self.steps = cpu_seconds() - began, 0

    def train_until(self, seconds: float) -> dict[str, float]:
        while self.seconds < seconds:
            began = cpu_seconds()
            self.learner.learn(self.burst)
            self.seconds, self.steps = self.seconds + cpu_seconds() - began, self.steps + self.burst
        score = self.task.evaluate(self.learner.act, EPISODES, episode_seed(self.seed))
        return {"seconds": self.seconds, "steps": self.steps, "score": score["eval/score"]}


_contender: list[Contender] = []  # in a contender's process: itself


def _enter(name: str, seed: int) -> None:
    torch.set_num_threads(1)
    _contender.append(Contender(name, seed))


def _turn(seconds: float) -> dict[str, float]:
    return _contender[0].train_until(seconds)


def race(seed: int, peers: list[str], path: Path) -> dict[str, list[dict[str, float]]]:
    """Each contender's scores along the way."""
    done = json.loads(path.read_text()) if path.exists() else {}
    curves: dict[str, list] = {name: [] for name in ("rlhf_lab", *peers) if name not in done}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                ProcessPoolExecutor(1, get_context("spawn"), _enter, (name, seed))
            )
            for name in curves
        }
        while running := [name for name in curves if name not in done]:
            for name in running:
                own, curve = name == "rlhf_lab", curves[name]
                limit = 2 * done["rlhf_lab"][-1]["seconds"] if "rlhf_lab" in done else math.inf
                until = min((len(curve) + 1) * TURN_SECONDS * (1 if own else 2), limit)
                curve.append(last := processes[name].submit(_turn, until).result())
                print(f"  seed {seed}, {name}: {describe(last)}", flush=True)
                spent = last["steps"] >= MOST_STEPS if own else until >= limit
                if last["score"] >= GOAL or spent:
                    done[name] = curve
                    write_bytes(path, json.dumps(done).encode())
    return done


def describe(point: dict[str, float]) -> str:
    return f"{point['score']:.0f} after {point['seconds']:.0f} s and {point['steps']:,} steps"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--out", type=Path, default=ROOT / "outputs/benchmarks/walker-race")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for seed in arguments.seeds:
        for name, curve in race(seed, arguments.peers, arguments.out / f"{seed}.json").items():
            best = max(point["score"] for point in curve)
            verdict = "reached" if best >= GOAL else f"not there (at best {best:.0f}):"
            print(f"seed {seed}, {name}: {verdict} {describe(curve[-1])}", flush=True)
