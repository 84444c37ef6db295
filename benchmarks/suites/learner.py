"""The default SAC on the true reward and on 30% flips, and with each of its parts left out.

A run takes 2 to 10 minutes, all in this process.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import fmean

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._large_tasks import overrides
from benchmarks.suites._training import train

SEEDS = range(31, 36)
MORE_WALKER_SEEDS = range(36, 41)  # a run there can fail outright, so five say little
LABELS = {"Hopper-v5": 1000, "quadruped-walk": 4000, "walker-walk": 1000}
METHODS = "adaptive", "rime"

# On tasks that the design has not seen, in a third of the steps.
APART = "cheetah-run", "HalfCheetah-v5"
SHORT = "steps=120000 compile=true eval.episodes=10"
APART_SEEDS = SEEDS[:3]
WITHOUT = {
    "nothing": "",
    "the categorical critic": "algo.critic_bins=null",
    "normalised weights": "algo.normalise_weights=false",
    "the falling learning rate": "algo.decay_lr=false",
    "recent steps": "algo.recent_steps=null",
}


def cases(results: Results) -> Iterator[Case]:
    """Seed by seed, so that a benchmark that is cut short still covers every task."""
    for seed, (task, labels) in product(SEEDS, LABELS.items()):
        yield Case(f"{task}/env", seed, partial(train, overrides(task), "env"))
        for method in METHODS:
            yield Case(f"{task}/{method}", seed, partial(train, overrides(task, labels), method))
    noisy = overrides("walker-walk", LABELS["walker-walk"])
    for seed in MORE_WALKER_SEEDS:
        yield Case("walker-walk/adaptive", seed, partial(train, noisy, "adaptive"))
    for seed, task, part in product(APART_SEEDS, APART, WITHOUT):
        words = f"{overrides(task)} {SHORT} {WITHOUT[part]}"
        yield Case(f"{task} without {part}", seed, partial(train, words, "env"))


def _cell(results: Results, case: str) -> str:
    found = results.values(case, "score")
    return f"{fmean(found):,.0f} ({'; '.join(f'{x:,.0f}' for x in found)})" if found else ""


def scores(results: Results) -> str:
    rows = (
        [task, _cell(results, f"{task}/env"), f"{labels:,}"]
        + [_cell(results, f"{task}/{method}") for method in METHODS]
        for task, labels in LABELS.items()
    )
    return markdown(["Task", "True reward", "Labels", *(f"`{name}`" for name in METHODS)], rows)


def parts(results: Results) -> str:
    rows = (
        [part, *(_cell(results, f"{task} without {part}") for task in APART)] for part in WITHOUT
    )
    return markdown(["Without", *APART], rows)


TABLES = [scores, parts]
