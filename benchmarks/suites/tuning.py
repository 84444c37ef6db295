"""The same search for each method: three settings, each on two tasks, in half the default steps.

The best is the method's default on tasks with dozens of inputs, which a test checks.
"""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._large_tasks import overrides
from benchmarks.suites._training import train

TRIALS = {"walker-walk": 110, "cheetah-run": 111}  # and their seeds
SHORT = "steps=180000 compile=true eval.episodes=20"
CANDIDATES = {
    "bradley_terry": [f"trainer.penalty={penalty}" for penalty in (0.3, 1, 3)],
    "label_smoothing": [
        f"trainer.label_smoothing={rate} trainer.penalty={penalty}"
        for rate, penalty in ((0.1, 1), (0.25, 0.3), (0.25, 1))
    ],
    "rime": [
        f"threshold_alpha={alpha} trainer.penalty={penalty}"
        for alpha, penalty in ((1.1, 0.3), (1.1, 1), (0.5, 1))
    ],
    "adaptive": [f"trainer.penalty={penalty}" for penalty in (0.13, 0.4, 1.2)],
}


def as_overrides(settings: str) -> str:
    return " ".join(f"reward_model.{setting}" for setting in settings.split())


def cases(results: Results) -> Iterator[Case]:
    for task, seed in TRIALS.items():
        for method, field in CANDIDATES.items():
            for settings in field:
                words = f"{overrides(task, 1000)} {SHORT} {as_overrides(settings)}"
                yield Case(f"{task}/{method}/{settings}", seed, partial(train, words, method))


def _scores(results: Results, method: str, settings: str) -> list[float]:
    return [results.one(f"{task}/{method}/{settings}", s)["score"] for task, s in TRIALS.items()]


def best(results: Results, method: str) -> str:
    """By the mean return, which on both tasks is at most 1,000."""
    return max(CANDIDATES[method], key=lambda settings: fmean(_scores(results, method, settings)))


def trials(results: Results) -> str:
    rows = (
        [
            f"`{method}`",
            f"**`{settings}`**" if settings == best(results, method) else f"`{settings}`",
            *(f"{score:.0f}" for score in _scores(results, method, settings)),
        ]
        for method, field in CANDIDATES.items()
        for settings in field
    )
    return markdown(["Method", "Under `reward_model`", *TRIALS], rows)


TABLES = [trials]
