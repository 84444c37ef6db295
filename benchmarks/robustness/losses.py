"""The robust losses and co-teaching, beside `adaptive`, under heavy noise.

Each takes the network and regularisation that were tuned for Bradley-Terry on the task, and has
its own setting tuned on top. All are scored on the same seeds.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from robustness import grid
from robustness.grid import Job
from robustness.plan import Tuned, ranked
from robustness.record import Record
from robustness.scores import Scores

DROP_RATES = [f"denoiser.max_drop_rate={rate}" for rate in (0.1, 0.3)]
CANDIDATES = {
    "mae": [""],
    "t_ce": ["denoiser.terms=2", "denoiser.terms=4"],
    "adt": DROP_RATES,
    "label_smoothing": ["trainer.label_smoothing=0.1", "trainer.label_smoothing=0.25"],
    "co_teaching": DROP_RATES,
}
BESIDE = "adaptive", "bradley_terry"


def complete(record: Record, tuned: Tuned, tasks: Sequence[str]) -> None:
    for task in tasks:
        record.complete(_trials(task, tuned))
        record.complete(_reported(record, task, tuned))


def table(record: Record, tuned: Tuned) -> Iterator[str]:
    """Of the tasks whose runs are all there."""
    methods = *BESIDE, *CANDIDATES
    yield f"| Task | Noise | {' | '.join(methods)} |"
    yield "| --- " * (len(methods) + 2) + "|"
    for task in grid.TASKS:
        if any(job not in record.rows for job in _trials(task, tuned)):
            continue
        jobs = [*_reported(record, task, tuned)]
        if any(job not in record.rows for job in jobs):
            continue
        for control, seed in product(["true", *grid.FLOORS], grid.CONTROL_SEEDS):
            jobs.append(Job(task, control, "", "0", seed))
        scores = Scores({job: record.rows[job] for job in jobs})
        for noise in grid.HEAVY_NOISES:
            cells = (f"{scores.middle(method, noise, task).value:.2f}" for method in methods)
            yield f"| {task} | {noise} | {' | '.join(cells)} |"


def _field(task: str, method: str, tuned: Tuned) -> list[str]:
    return [f"{tuned[task, 'bradley_terry']} {own}".strip() for own in CANDIDATES[method]]


def _trials(task: str, tuned: Tuned) -> Iterator[Job]:
    for method in CANDIDATES:
        for settings, trial in product(_field(task, method, tuned), grid.HEATS):
            yield Job(task, method, settings, *trial)


def _reported(record: Record, task: str, tuned: Tuned) -> Iterator[Job]:
    chosen = {method: tuned.get((task, method), "") for method in BESIDE}
    for method in CANDIDATES:
        chosen[method] = ranked(record, task, method, _field(task, method, tuned), grid.HEATS)[0]
    for seed, noise, method in product(grid.CONTROL_SEEDS, grid.HEAVY_NOISES, chosen):
        yield Job(task, method, chosen[method], noise, seed)
