"""Steps a second and memory, beside Stable-Baselines3 and SBX. It needs the benchmark extra.

Each library has a process of its own, all on one core. With a GPU, each case has a twin on that.
"""

import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import torch

from benchmarks.libraries import LIBRARIES, cpu_seconds, on_one_core
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.nodes import Config

TRUE = "reward_model=env tuned/algo=none"
SAC = f"{TRUE} algo=sac algo.n_steps=1 algo.learning_starts=100"
PPO = f"{TRUE} env=cartpole algo=ppo algo.decay_lr=false algo.policy.normalise=false"
# Overrides, the steps that warm up (and compile), and those in each timed turn.
THROUGHPUT = {
    "sac": (SAC, 120, 20),
    "ppo": (f"{PPO} algo.num_envs=1 algo.n_steps=2048 algo.batch_size=64", 2048, 2048),
    "ppo-wide": (PPO, 2048, 2048),
}
TURNS = 9


def throughput(name: str, device: str, seed: int) -> Measures:
    """The libraries take turns, so that a machine whose speed drifts is fair to all."""
    overrides, warm_up, steps = THROUGHPUT[name]
    config = compose_request([*overrides.split(), f"device={device}", f"seed={seed}"]).config
    with ExitStack() as stack:
        processes = {library: stack.enter_context(on_one_core()) for library in LIBRARIES}
        for library, process in processes.items():
            process.submit(_start, library, config, warm_up).result()
        turns = [
            {library: own.submit(_go_on, steps).result() for library, own in processes.items()}
            for _ in range(TURNS)
        ]
        return {
            library: {
                "rate": round(median(steps / turn[library] for turn in turns)),
                "ratio": round(median(t["Stable-Baselines3"] / t[library] for t in turns), 2),
                "megabytes": process.submit(_megabytes).result(),
            }
            for library, process in processes.items()
        }


_learners: list[Any] = []  # in a library's process: its one


def _start(library: str, config: Config, steps: int) -> None:
    _learners.append(LIBRARIES[library](config))
    _go_on(steps)


def _go_on(steps: int) -> float:
    """CPU seconds, or with a GPU those on the clock."""
    started, used = time.perf_counter(), cpu_seconds()
    _learners[0].learn(steps)
    if not torch.cuda.is_initialized():
        return cpu_seconds() - used
    torch.cuda.synchronize()
    return time.perf_counter() - started


def _megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def cases(results: Results) -> Iterator[Case]:
    for name in THROUGHPUT:
        yield Case(name, 0, partial(throughput, name, "cpu"))
        if torch.cuda.is_available():
            yield Case(f"{name}-cuda", 0, partial(throughput, name, "cuda"))


def steps(results: Results) -> str:
    def cells(case: str) -> list[str]:
        cell = "{rate:,} ({ratio:.2f}\N{MULTIPLICATION SIGN})"
        return [f"`{case}`", *(cell.format(**results.one(case, 0)[name]) for name in LIBRARIES)]

    return markdown(["Case", *LIBRARIES], map(cells, results.cases))


TABLES = [steps]
