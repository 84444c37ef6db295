"""Denoisers with one network, sampler and learner, at 30% flips: about twenty hours of one core.

Each method has its defaults: with the additive network, the winners of the suite `tuning`. Nothing
was tuned on the test tasks, and no other figure has used these seeds.
"""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import NamedTuple

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._large_tasks import ENVS, cell, overrides, scores
from benchmarks.suites._training import train
from rlhf_lab.reports.figures import BLUE, RED, new_grid, png


class Task(NamedTuple):
    labels: int
    seeds: range


DESIGN = {
    "walker-walk": Task(1000, range(41, 51)),
    "cheetah-run": Task(1000, range(41, 46)),
    "button-press": Task(4000, range(51, 56)),
}
TEST = {
    "hammer": Task(20_000, range(51, 54)),
    "drawer-open": Task(4000, range(51, 54)),
    "Walker2d-v5": Task(1000, range(41, 44)),
}
TASKS = DESIGN | TEST
METHODS = "env", "bradley_terry", "label_smoothing", "rime", "adaptive"
NAMES = {"env": "true reward"}
# Cheng et al. (2024), quoted second-hand. Their Meta-World runs have 20,000 and 80,000 labels.
PUBLISHED: dict[str, dict[str, float]] = {
    "walker-walk": {"RIME": 741, "PEBBLE": 431},
    "button-press": {"RIME": 80, "PEBBLE": 22},
    "hammer": {"RIME": 58.5, "PEBBLE": 8.6},
}

# `adaptive`, with one part changed.
APART_TASK, APART_SEEDS = "walker-walk", range(41, 46)
CHANGES = {
    "the plain loss": "reward_model.denoiser._target_=rlhf_lab.denoisers.base.Denoiser",
    "an MLP": "reward_net=mlp",
    "random queries": "sampler=uniform",
    "no convexity": "reward_model.convexity=0",
}


def words_of(task: str, method: str) -> str:
    return overrides(task, None if method == "env" else TASKS[task].labels)


def cases(results: Results) -> Iterator[Case]:
    """Seed by seed, so that a benchmark that is cut short still covers every task."""
    every = [
        Case(f"{task}/{method}", seed, partial(train, words_of(task, method), method))
        for task, (_, seeds) in TASKS.items()
        for method in METHODS
        for seed in seeds
    ]
    for change, words in CHANGES.items():
        changed = partial(train, f"{words_of(APART_TASK, 'adaptive')} {words}", "adaptive")
        every += [Case(f"apart/{change}", seed, changed) for seed in APART_SEEDS]
    yield from sorted(every, key=lambda case: case.seed)


def _measured(results: Results) -> list[str]:
    return [task for task in TASKS if any(results.of(f"{task}/{m}") for m in METHODS)]


def methods(results: Results) -> str:
    rows = (
        [task + ", test" * (task in TEST), f"{TASKS[task].labels:,}"]
        + [cell(results, f"{task}/{method}") for method in METHODS]
        for task in _measured(results)
    )
    return markdown(["Task", "Labels", *(NAMES.get(m, f"`{m}`") for m in METHODS)], rows)


def apart(results: Results) -> str:
    whole = ["nothing changed", cell(results, f"{APART_TASK}/adaptive", APART_SEEDS)]
    changed = ([change, cell(results, f"apart/{change}")] for change in CHANGES)
    return markdown(["`adaptive`, with", APART_TASK], [whole, *changed])


def papers(results: Results) -> bytes:
    """A panel for each task, with a dot for each run."""
    tasks = _measured(results)
    most_bars = len(METHODS) + max(len(PUBLISHED.get(task, {})) for task in tasks)
    drawn, panels = new_grid(len(tasks), min(len(tasks), 2), (4.6, 2.4), dpi=120)
    for task, axes in zip(tasks, panels, strict=True):
        for method in METHODS:
            if found := scores(results, f"{task}/{method}"):
                name = f"{NAMES.get(method, method)} (n={len(found)})"
                axes.barh(name, fmean(found), 0.6, color=BLUE, alpha=0.35)
                axes.plot(found, [name] * len(found), "o", color=BLUE, markersize=4, clip_on=False)
        for method, score in PUBLISHED.get(task, {}).items():
            axes.barh(f"{method}, as published", score, 0.6, color=RED, alpha=0.35)
        axes.set(title=task, xlabel="successes, %" if task in ENVS["metaworld"] else "true return")
        axes.set_ylim(most_bars - 0.5, -0.5)  # so that every panel's bars are equally thick
        if task in ENVS["dmc"]:
            axes.set_xlim(0, 1000)  # the most that an episode can earn
        elif task in ENVS["metaworld"]:
            axes.set_xlim(0, 100)
    return png(drawn)


TABLES = [methods, apart]
FIGURES = [papers]
