"""Which reward model holds up under which noise, on small tasks: under three hours of one core.

Every method has the task's network and sampler, and as many trials. A score of 0 is the better of
random and zero actions, and 1 is training on the true reward.
"""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import product
from statistics import fmean

import numpy as np

from benchmarks.store import Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._robustness import grid
from benchmarks.suites._robustness.grid import Job
from benchmarks.suites._robustness.running import run
from rlhf_lab.comparison.statistics import Estimate, improvement, iqm
from rlhf_lab.reports.figures import STYLES, new_grid, png

SHOWN = [*grid.METHODS]
FLIPS = {"0": "none", "0.2": "20%", "0.3": "30%", "0.4": "40%"}
Tuned = dict[tuple[str, str], str]  # the settings for each task and method


def tune(results: Results) -> Generator[Case, None, Tuned]:
    """Yields the trials, and returns the settings with the best mean score."""
    tuned = {}
    for task, (method, field) in product(grid.TASKS, (grid.METHODS | grid.LOSSES).items()):
        scores: dict[str, list[float]] = {settings: [] for settings in field}
        for settings, (noise, seed) in product(field, grid.TRIALS):
            name = f"tuning/{task}/{method}/{noise}/{settings}"
            yield Case(name, seed, partial(run, Job(task, method, settings, noise)))
            scores[settings].append(results.one(name, seed)["score"])
        tuned[task, method] = max(field, key=lambda settings: fmean(scores[settings]))
    return tuned


def seeds(task: str, method: str, noise: str) -> range:
    return grid.SEEDS[noise] if task in grid.TASKS and method in SHOWN else grid.CONTROL_SEEDS


def cases(results: Results) -> Iterator[Case]:
    """Seed by seed, so that a benchmark that stops early is short of seeds and not of cells."""
    tuned = yield from tune(results)
    cells = [
        *product(grid.TASKS | grid.CHECKS, ["true", *grid.FLOORS], ["0"]),
        *product(grid.TASKS, grid.METHODS, grid.NOISES),
        *product(grid.TASKS, ["oracle", *grid.LOSSES], grid.HEAVY_NOISES),
        *product(grid.CHECKS, grid.METHODS, grid.CHECK_NOISES),
    ]
    every = []
    for task, method, noise in cells:
        like = "reacher" if task in grid.CHECKS else task
        settings = tuned.get((like, "adaptive" if method == "oracle" else method), "")
        name, measure = f"{task}/{method}/{noise}", partial(run, Job(task, method, settings, noise))
        every += [Case(name, seed, measure) for seed in seeds(task, method, noise)]
    yield from sorted(every, key=lambda case: case.seed)


def scaled(results: Results, task: str, method: str, noise: str) -> np.ndarray:
    def returns(method: str, noise: str) -> np.ndarray:
        name = f"{task}/{method}/{noise}"
        return np.array([results.one(name, seed)["score"] for seed in seeds(task, method, noise)])

    floor = max(returns(actions, "0").mean() for actions in grid.FLOORS)
    return (returns(method, noise) - floor) / (returns("true", "0").mean() - floor)


def middle(results: Results, method: str, noise: str, *tasks: str) -> Estimate:
    return iqm(*(scaled(results, task, method, noise) for task in tasks))


def _named(noise: str) -> str:
    return FLIPS.get(noise, f"`{noise}`")


def _ranged(estimate: Estimate) -> str:
    assert estimate.interval
    return "{:.2f} ({:.2f}\N{EN DASH}{:.2f})".format(estimate.value, *estimate.interval)


def pooled(results: Results) -> str:
    """The tasks that were tuned on together, and then each of the others."""
    lines = [(_named(noise), noise, [*grid.TASKS]) for noise in grid.NOISES]
    for task, noise in product(grid.CHECKS, grid.CHECK_NOISES):
        lines.append((f"{FLIPS[noise]}, {task}", noise, [task]))
    rows = (
        [name, *(_ranged(middle(results, method, noise, *tasks)) for method in SHOWN)]
        for name, noise, tasks in lines
    )
    return markdown(["Noise", *(f"`{method}`" for method in SHOWN)], rows)


def losses(results: Results) -> str:
    """On the seeds that every method has."""
    methods, count = (
        ["adaptive", "bradley_terry", "label_smoothing", *grid.LOSSES],
        len(grid.CONTROL_SEEDS),
    )
    rows = (
        [
            f"{task}, {FLIPS[noise]}",
            *(f"{iqm(scaled(results, task, m, noise)[:count]).value:.2f}" for m in methods),
        ]
        for task, noise in product(grid.TASKS, grid.HEAVY_NOISES)
    )
    return markdown(["Task", *(f"`{method}`" for method in methods)], rows)


def chances(results: Results) -> str:
    """That a run of `adaptive` beats one of a rival."""

    def cell(rival: str, noise: str) -> str:
        pairs = ([scaled(results, t, m, noise) for m in ("adaptive", rival)] for t in grid.TASKS)
        each = [improvement(ours, theirs, seed) for seed, (ours, theirs) in enumerate(pairs)]
        return _ranged(Estimate.mean(each))

    rows = ([_named(noise), *(cell(rival, noise) for rival in SHOWN[1:])] for noise in grid.NOISES)
    return markdown(["Noise", *(f"`{rival}`" for rival in SHOWN[1:])], rows)


def robustness(results: Results) -> bytes:
    places = dict(zip(grid.NOISES, [0, 1.4, 2.1, 2.8, 4.0, 5.1], strict=True))
    figure, panels = new_grid(len(grid.TASKS), len(grid.TASKS), (3.7, 3.3), dpi=150)
    for axes, task in zip(panels, grid.TASKS, strict=True):
        for at, (method, style) in enumerate(zip([*SHOWN, "oracle"], STYLES, strict=False)):
            noises = grid.HEAVY_NOISES if method == "oracle" else [*grid.NOISES]
            cells = [middle(results, method, noise, task) for noise in noises]
            x = [places[noise] + 0.08 * (at - 2.5) for noise in noises]
            y, flips = [cell.value for cell in cells], len({*noises} & {*FLIPS})
            axes.plot(x[:flips], y[:flips], label=method, zorder=9 - at, **style)
            (apart,) = axes.plot(x[flips:], y[flips:], zorder=9 - at, **style)
            apart.set_linestyle("none")
            low, high = np.array([cell.interval for cell in cells]).T
            axes.vlines(x, low, high, style["color"], linewidth=1, alpha=0.6)
        for level in 0, 1:
            axes.axhline(level, color="0.8", linewidth=0.8, zorder=0)
        axes.set_xticks([*places.values()], ["0", "20%", "30%", "40%", "crowd", "system-\natic"])
        axes.set(title=task, xlabel="labels flipped, or other noise", ylim=(-0.08, 1.08))
    panels[0].set_ylabel("score (true reward: 1)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return png(figure)


TABLES = [pooled, losses, chances]
FIGURES = [robustness]
