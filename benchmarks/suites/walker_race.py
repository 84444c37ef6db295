"""CPU seconds to a return of 900 on walker-walk, from the true reward, beside our peers.

It needs the benchmark extra. The contenders take turns on one core. A peer's turns are twice as
long as ours, and it is stopped once it has had twice our time.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from benchmarks.libraries import Ours, cpu_seconds, on_one_core
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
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
    _contender.append(Contender(name, seed))


def _turn(seconds: float) -> dict[str, float]:
    return _contender[0].train_until(seconds)


def race(seed: int) -> Measures:
    """Each contender's time and steps when it was stopped, and its best score."""
    curves: dict[str, list[dict[str, float]]] = {name: [] for name in ("rlhf_lab", *PEERS)}
    done: Measures = {}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(on_one_core()) for name in curves}
        for name, process in processes.items():
            process.submit(_enter, name, seed).result()
        while running := [name for name in curves if name not in done]:
            for name in running:
                own, curve = name == "rlhf_lab", curves[name]
                limit = 2 * done["rlhf_lab"]["seconds"] if "rlhf_lab" in done else math.inf
                until = min((len(curve) + 1) * TURN_SECONDS * (1 if own else 2), limit)
                curve.append(last := processes[name].submit(_turn, until).result())
                spent = last["steps"] >= MOST_STEPS if own else until >= limit
                if last["score"] >= GOAL or spent:
                    done[name] = last | {"score": max(point["score"] for point in curve)}
    return done


def cases(results: Results) -> Iterator[Case]:
    return (Case("race", seed, race) for seed in (1, 2))


def scores(results: Results) -> str:
    def cells(name: str) -> list[str]:
        runs = [run[name] for run in results.of("race").values() if name in run]
        keys = "seconds", "steps", "score"
        return [name, *("; ".join(f"{run[key]:,.0f}" for run in runs) for key in keys)]

    header = ["Learner", "CPU seconds", "Steps", "Best score"]
    return markdown(header, map(cells, ["rlhf_lab", *PEERS]))


TABLES = [scores]
