"""Speed and memory: `python benchmarks/speed.py [CASE ...] [device=cuda]`, on Linux.

It needs the benchmark extra. Each measurement has a process of its own, kept to one core.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from libraries import LIBRARIES, Ours, cpu_seconds
from runs import ROOT

import rlhf_lab
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.core.nodes import Config
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.spec import Spec
from rlhf_lab.denoisers.rime import Rime
from rlhf_lab.engine.evaluation import episode_seed
from rlhf_lab.engine.hardware import keep_freed_memory, pick_device
from rlhf_lab.engine.runner import Runner
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.rewards.trainer import RewardTrainer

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
GOAL = -200
NOISY = "reward_model=adaptive labels.budget=300 noise_model.rate=0.3"
GROWTH = "", "labels.budget=10000", "steps=640000"
ANSWERS = "--help", "algo=nope", "algo.lr=-1", "env=cartpole algo=sac", "env=topics algo=ppo"


def throughput(name: str, given: str) -> Iterator[str]:
    """The libraries take turns, so that a machine whose speed drifts is fair to all."""
    overrides, warm_up, steps = THROUGHPUT[name]
    with ExitStack() as stack:
        processes = {library: stack.enter_context(_process()) for library in LIBRARIES}
        for library, process in processes.items():
            process.submit(_start, library, _config(f"{overrides} {given}"), warm_up).result()
        turns = [
            {library: own.submit(_go_on, steps).result() for library, own in processes.items()}
            for _ in range(TURNS)
        ]
        for library, process in processes.items():
            rate = median(steps / turn[library] for turn in turns)
            ratio = median(turn["Stable-Baselines3"] / turn[library] for turn in turns)
            megabytes = process.submit(_megabytes).result()
            yield f"{library}: {rate:,.0f} steps/s, ratio {ratio:.2f}; {megabytes} MB"


_learners: list[Any] = []  # in a library's process: its one


def _start(library: str, config: Config, steps: int) -> None:
    _learners.append(LIBRARIES[library](config))
    _go_on(steps)


def _go_on(steps: int) -> float:
    return _seconds(_learners[0].learn, steps)


def race(given: str) -> Iterator[str]:
    """Seconds of training, with neither side's start-up or evaluation."""
    ours, theirs = [], []
    with _process() as own, _process() as other:
        for seed in range(1, 11):
            ours.append(own.submit(_to_the_end, _config(f"{NOISY} seed={seed} {given}")).result())
            if seed <= 3:  # each takes minutes
                config = _config(f"{SAC} seed={seed} {given}")
                theirs.append(other.submit(_to_the_goal, config).result())
    for name, runs in ("rlhf_lab, noisy labels", ours), ("Stable-Baselines3, true reward", theirs):
        seconds, steps, scores = zip(*runs, strict=True)
        yield f"{name}: {median(seconds):.1f} s and {median(steps):,.0f} steps"
        yield f"  median {median(scores):.0f} of {', '.join(f'{score:.0f}' for score in scores)}"
    yield f"share of its time: {median(r[0] for r in ours) / median(r[0] for r in theirs):.2f}"


def _to_the_end(config: Config) -> tuple[float, int, float]:
    learner = Ours(config)
    return _seconds(learner.learn, config["steps"]), config["steps"], _score(learner, config)


def _to_the_goal(config: Config) -> tuple[float, int, float]:
    """It stops at the first of its scores, one every 250 steps, that is good enough."""
    learner, seconds, steps = LIBRARIES["Stable-Baselines3"](config), 0.0, 0
    while (score := _score(learner, config)) < GOAL and steps < config["steps"]:
        seconds, steps = seconds + _seconds(learner.learn, 250), steps + 250
    return seconds, steps, score


def _score(learner: Any, config: Config) -> float:
    env = Builder(config, CPU).part("env")
    return env.evaluate(learner.act, 100, episode_seed(config["seed"]))["eval/score"]


def rime(given: str) -> Iterator[str]:
    (rate, peak), megabytes = _apart(_rime_rates, _config(given)["device"])
    yield f"{rate:.0f} GFLOP/s, {rate / peak:.0%} of a large product's {peak:.0f}; {megabytes} MB"


def _rime_rates(device: str) -> tuple[float, float]:
    """A pass at the paper's size, on 500 pairs of 50 steps, none of which it drops."""
    keep_freed_memory()
    rng, spec = Stream(0, device=pick_device(device)), Spec((24,), low=(-1,) * 6, high=(1,) * 6)
    every = torch.ones(500, 2, 50, dtype=torch.bool, device=rng.device)
    items = Segments(rng.normal(500, 2, 50, 24), rng.normal(500, 2, 50, 6), every, every[..., 0])
    target, answered = torch.eye(2, device=rng.device)[rng.integers(2, 500, 1)], every[:, 0, :1]
    labels = Labels(items, target, answered, answered[:, 0].long(), ~answered[:, 0])
    net = RewardEnsemble(spec, 3, (256, 256, 256), tanh_output=True).to(rng.device)
    denoiser = Rime(trust_sample=False)
    trainer, square = (
        RewardTrainer(net, denoiser, rng, lr=3e-4, max_epochs=1),
        rng.normal(2048, 2048),
    )
    # The review goes forward. Training goes forward and twice back, but once for the first layer.
    first, others = 30 * 256, 2 * 256 * 256 + 256
    work = 2 * 3 * every.numel() * (3 * first + 4 * others)
    times = [(_seconds(trainer.fit, labels), _seconds(square.mm, square)) for _ in range(4)]
    passes, products = zip(*times[1:], strict=True)
    return work / median(passes) / 1e9, 2 * 2048**3 / median(products) / 1e9


def growth(given: str) -> Iterator[str]:
    for overrides in GROWTH:
        (seconds, saving), megabytes = _apart(_whole_run, f"{overrides} {given}")
        name = overrides or "the main job"
        yield f"{name}: {seconds:.1f} s, {saving / seconds:.1%} in checkpoints; {megabytes} MB"


def _whole_run(overrides: str) -> tuple[float, float]:
    save, spent = Runner._save, []
    with (
        TemporaryDirectory() as folder,
        patch.object(Runner, "_save", lambda run: spent.append(_seconds(save, run))),
        patch("sys.stdout"),
    ):
        words = [*overrides.split(), "wandb.mode=disabled", f"hydra.run.dir={folder}"]
        return rlhf_lab.train(words).seconds, sum(spent)


def answers(given: str) -> Iterator[str]:
    def ask(words: str) -> None:
        with TemporaryDirectory() as folder:
            line = [sys.executable, str(ROOT / "train.py"), *words.split()]
            answer = subprocess.run(line, cwd=folder, capture_output=True, text=True)
            if "Traceback" in answer.stderr or bool(answer.returncode) == (words == "--help"):
                raise SystemExit(f"{words} got the wrong answer:\n{answer.stderr}")

    for words in ANSWERS:
        yield f"{words}: {median(_seconds(ask, words) for _ in range(3)):.2f} s"


def _config(overrides: str) -> Config:
    return compose_request(overrides.split()).config


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    """CPU seconds, or with a GPU those on the clock."""
    started, used = time.perf_counter(), cpu_seconds()
    function(*arguments)
    if not torch.cuda.is_initialized():
        return cpu_seconds() - used
    torch.cuda.synchronize()
    return time.perf_counter() - started


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), torch.set_num_threads, (1,))


def _apart(function: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """The result, and the peak memory."""
    with _process() as process:
        return process.submit(function, *arguments).result(), process.submit(_megabytes).result()


def _megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


CASES: dict[str, Callable[[str], Iterator[str]]] = {
    **{name: partial(throughput, name) for name in THROUGHPUT},
    **{case.__name__: case for case in (race, rime, growth, answers)},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="CASE|OVERRIDE", help=", ".join(CASES))
    words = parser.parse_args().words
    names = [word for word in words if "=" not in word]
    if unknown := {*names} - {*CASES}:
        parser.error(f"no such case: {', '.join(unknown)}")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name in names or CASES:
        for line in CASES[name](" ".join(["device=cpu", *(w for w in words if "=" in w)])):
            print(f"{name:9}{line}", flush=True)
