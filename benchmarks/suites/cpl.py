"""CPL against behaviour cloning, on logged Pendulum episodes.

It tunes each method on two seeds, and then reports on others. A run takes about ten seconds.
"""

import time
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.config.build import Builder
from rlhf_lab.config.compose import compose_request
from rlhf_lab.config.validate import check
from rlhf_lab.core.rng import CPU
from rlhf_lab.engine.hardware import threads
from rlhf_lab.engine.runner import job_class

TUNING_SEEDS, SEEDS = (100, 101), (1, 2, 3)
LOG_STEPS, EPISODE, PAIRS, SEGMENT = 32_000, 200, 5000, 10
GRID = 129  # angles and speeds, for the best policy's values
CHECKS = 4  # evaluations in a run, at which tuning may stop it

NET, TRAINER = "reward_model.net", "reward_model.trainer"
CPL = f"algo=cpl steps=9 algo.bc_updates=1000 {NET}.members=4 {NET}.hidden=[32,32]"
CPL += f" {TRAINER}.lr=3e-3 {TRAINER}.weight_decay=0.0 {TRAINER}.max_epochs=2"
# Two stages: a grid, and then changes to its best point.
CPL_SEARCH = (
    [
        f"{NET}.temperature={alpha} {NET}.contrastive_bias={bias}"
        for alpha, bias in product((0.03, 0.1, 0.3), (0.5, 0.75, 0.95))
    ],
    [f"{TRAINER}.{change}" for change in ("lr=1e-2", "weight_decay=1.0", "max_epochs=5")]
    + [f"{TRAINER}.max_epochs=5 {NET}.contrastive_bias=0.6"],
)
BC_SEARCH = (
    [
        f"algo.bc_updates={updates} algo.bc_lr={lr}"
        for updates, lr in product((100, 300, 1000, 3000), (1e-3, 3e-3, 1e-2))
    ],
    [f"{NET}.hidden=[64,64]", "algo.bc_batch_size=1024", "algo.bc_updates=10000"],
)
METHODS = {
    "cloning": (f"{CPL} reward_model=bradley_terry steps=1", BC_SEARCH),
    "plain CPL": (f"{CPL} reward_model=bradley_terry", CPL_SEARCH),
    "CPL with adaptive": (f"{CPL} reward_model=adaptive", CPL_SEARCH),
}


def job_of(words: str) -> Any:
    settings = dict(word.split("=", 1) for word in words.split())  # the last of each key counts
    config = compose_request([f"{key}={value}" for key, value in settings.items()]).config
    return job_class(config)(Builder(config, CPU), check(config))


@cache
def log_of_a_learner(seed: int) -> tuple[np.ndarray, ...]:
    """AWR's episodes from its start until it swings up, each [episode, step, ...]."""
    job, rows = job_of(f"reward_model=env steps={LOG_STEPS} seed={seed}"), []
    while not job.clock.done:
        job.iterate()
        steps = job.replay.latest(job.clock.step - job.clock.previous)
        rows.append((steps.obs, steps.action.clamp(-2, 2), job.ground_truth.reward(steps.id)))
    columns = (torch.cat(column).transpose(0, 1) for column in zip(*rows, strict=True))
    return tuple(x.reshape(-1, EPISODE, *x.shape[2:]).numpy() for x in columns)


@cache
def best_value() -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The best return from an angle and a speed, by value iteration."""
    angle, speed = np.meshgrid(*(np.linspace(-x, x, GRID) for x in (np.pi, 8)), indexing="ij")
    torque, table = np.linspace(-2, 2, 9)[:, None, None], np.zeros((GRID, GRID))
    reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
    next_speed = (speed + 0.05 * (15 * np.sin(angle) + 3 * torque)).clip(-8, 8)

    def value(angle: np.ndarray, speed: np.ndarray) -> np.ndarray:
        place = np.stack([(angle + np.pi) / (2 * np.pi) % 1, (speed + 8) / 16]) * (GRID - 1)
        return map_coordinates(table, place, order=1, mode="nearest")

    for _ in range(150):
        table = (reward + value(angle + 0.05 * next_speed, next_speed)).max(0)
    return value


def write_data(folder: Path, seed: int) -> None:
    """The log, and the same random pairs labelled by lower regret and by higher return."""
    (obs, actions, rewards), rng = log_of_a_learner(seed), np.random.default_rng(seed)
    episode = rng.integers(len(obs), size=(2, PAIRS, 1))
    step = rng.integers(EPISODE - SEGMENT, size=(2, PAIRS, 1)) + np.arange(SEGMENT)
    values = best_value()(np.arctan2(obs[..., 1], obs[..., 0]), obs[..., 2])
    returns = rewards[episode, step].sum(-1)
    gain = values[episode, step + 1][..., -1] - values[episode, step][..., 0]
    seen, done = obs[episode, step], actions[episode, step]
    pairs = {"obs_a": seen[0], "obs_b": seen[1], "act_a": done[0], "act_b": done[1]}
    for name, (a, b) in {"regret": returns + gain, "return": returns}.items():
        np.savez(folder / f"{name}.npz", **pairs, label=(b > a).astype(float))
    ends = np.arange(LOG_STEPS) % EPISODE == EPISODE - 1
    np.savez(
        folder / "log.npz",
        obs=obs.reshape(LOG_STEPS, -1),
        actions=actions.reshape(LOG_STEPS, -1),
        truncated=ends,
    )


def run(words: str, seed: int, labels: str = "regret", flips: float = 0.3) -> Measures:
    """Its last score, and in tuning its scores by step."""
    with TemporaryDirectory() as folder, threads(1):
        write_data(Path(folder), seed)
        started, scores = time.process_time(), {}
        files = f"env.path={folder}/log.npz annotator.path={folder}/{labels}.npz"
        noise = f"noise_model=flip noise_model.rate={flips} seed={seed}"
        job = job_of(f"env=offline env.id=Pendulum-v1 {files} {words} {noise}")
        while not job.clock.done:
            job.iterate()
            if job.clock.done or (seed in TUNING_SEEDS and job.clock.passed(CHECKS)):
                scores[str(job.clock.step)] = round(job.evaluate(100)["eval/score"], 1)
    seconds = round(time.process_time() - started, 1)
    return {"score": [*scores.values()][-1], "by_step": scores, "cpu_seconds": seconds}


def tune(results: Results, method: str) -> Generator[Case, None, str]:
    """Yields the trials, and returns the best one's overrides, with the step at which to stop."""
    start, (grid, changes) = METHODS[method]
    best = step = ""
    for stage in grid, ["", *changes]:
        found = []
        for settings in (f"{best} {change}".strip() for change in stage):
            name = f"tuning/{method}/{settings}"
            for seed in TUNING_SEEDS:
                yield Case(name, seed, partial(run, f"{start} {settings}"))
            runs = [results.one(name, seed)["by_step"] for seed in TUNING_SEEDS]
            found += [(fmean(each[at] for each in runs), settings, at) for at in runs[0]]
        _, best, step = max(found)
    return f"{start} {best} steps={step}"


def cases(results: Results) -> Iterator[Case]:
    for method in METHODS:
        words = yield from tune(results, method)
        yield from (Case(method, seed, partial(run, words)) for seed in SEEDS)
        for seed in SEEDS[:2] if method != "cloning" else ():
            yield Case(f"{method}, no flips", seed, partial(run, words, flips=0.0))
    for name, own in ("CPL", words), ("AWR", "algo=awr reward_model=adaptive"):
        for seed in SEEDS[:2]:
            yield Case(f"{name} with adaptive, by return", seed, partial(run, own, labels="return"))


def scores(results: Results) -> str:
    found = {case: results.values(case, "score") for case in results.cases if "/" not in case}
    rows = ([case, ", ".join(f"{score:.0f}" for score in each)] for case, each in found.items())
    return markdown(["Method", "Return by seed"], rows)


TABLES = [scores]
