"""`adaptive` with its defaults, from as few labels as a person gives. A run takes four minutes."""

from collections.abc import Iterator
from functools import partial

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._large_tasks import cell, overrides
from benchmarks.suites._training import train

SEEDS = range(41, 46)
# By task, labels and share flipped: the best published score, which is PPE's, quoted second-hand.
PUBLISHED = {
    ("walker-walk", 100, 0.0): 908,
    ("walker-walk", 50, 0.0): None,
    ("walker-walk", 100, 0.2): None,
    ("quadruped-walk", 1000, 0.0): 661,
}


def _name(task: str, labels: int, flips: float) -> str:
    return f"{task}/{labels}/{flips:g}"


def cases(results: Results) -> Iterator[Case]:
    for seed in SEEDS:
        for setting in PUBLISHED:
            yield Case(_name(*setting), seed, partial(train, overrides(*setting), "adaptive"))


def scores(results: Results) -> str:
    rows = (
        [task, f"{labels:,}", f"{flips:.0%}", found, best or ""]
        for (task, labels, flips), best in PUBLISHED.items()
        if (found := cell(results, _name(task, labels, flips)))
    )
    return markdown(["Task", "Labels", "Flipped", "`adaptive`", "Best published"], rows)


TABLES = [scores]
