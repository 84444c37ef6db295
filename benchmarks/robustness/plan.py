"""Tunes the rivals on seeds from 100 up, and lists the jobs that are reported."""

from collections.abc import Iterator, Sequence
from itertools import product
from statistics import fmean

from robustness import grid
from robustness.grid import Job
from robustness.record import Record

Tuned = dict[tuple[str, str], str]  # the settings for each task and rival


def tune(record: Record) -> Tuned:
    field = {(t, method): own for t in grid.TASKS for method, own in grid.CANDIDATES.items()}
    for trials, kept in (grid.HEATS, grid.FINALISTS), (grid.HEATS + grid.FINALS, 1):
        record.complete(
            Job(*entry, settings, *trial)
            for entry, own in field.items()
            for settings, trial in product(own, trials)
        )
        field = {entry: ranked(record, *entry, own, trials)[:kept] for entry, own in field.items()}
    return {entry: best for entry, (best,) in field.items()}


def ranked(
    record: Record, task: str, method: str, field: list[str], trials: Sequence[tuple[str, int]]
) -> list[str]:
    def score(settings: str) -> float:
        return fmean(record.rows[Job(task, method, settings, *trial)]["score"] for trial in trials)

    return sorted(field, key=score, reverse=True)


def reported(tuned: Tuned) -> Iterator[Job]:
    """Seed by seed, so that a benchmark that stops early is short of seeds and not of cells."""
    yield from sorted(_main(tuned), key=lambda job: job.seed)
    for task, seed in product(grid.CHECKS, grid.CONTROL_SEEDS):
        yield from (Job(task, control, "", "0", seed) for control in ("true", *grid.FLOORS))
        for noise, method in product(grid.CHECK_NOISES, grid.METHODS):
            yield Job(task, method, tuned.get(("reacher", method), ""), noise, seed)


def _main(tuned: Tuned) -> Iterator[Job]:
    for task, noise, method in product(grid.TASKS, grid.NOISES, grid.METHODS):
        settings = tuned.get((task, method), "")
        yield from (Job(task, method, settings, noise, seed) for seed in grid.SEEDS[noise])
    for task, seed in product(grid.TASKS, grid.CONTROL_SEEDS):
        yield from (Job(task, name, "", "0", seed) for name in ("true", "constant", *grid.FLOORS))
        for noise in grid.HEAVY_NOISES:
            yield Job(task, "oracle", "", noise, seed)
            yield Job(task, grid.BORROWER, tuned[task, "rime"], noise, seed)
