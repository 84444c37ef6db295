"""The table, the figure and the other numbers of docs/adaptive.md."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from robustness import grid, losses, real
from robustness.plan import reported, tune
from robustness.record import Record
from robustness.scores import Scores

from rlhf_lab.comparison.statistics import Estimate
from rlhf_lab.core.files import write_bytes
from rlhf_lab.reports.figures import STYLES, new_grid, png

OURS, RIVALS = "adaptive", [*grid.CANDIDATES]
SHOWN = OURS, *RIVALS[::-1]
FLIPS = "0", "0.2", "0.3", "0.4"
PLACES = dict(zip(grid.NOISES, [0, 1.4, 2.1, 2.8, 4.0, 5.1], strict=True))  # along the figure
CELLS = [*product(grid.TASKS, grid.NOISES), *product(grid.CHECKS, grid.CHECK_NOISES)]
ADVERSARY = 7  # in noise_model=crowd


def write(simulated: Record, people: Record, figure: Path) -> str:
    """A seed counts once all its runs are there, so that all methods are judged on the same."""
    tuned = tune(simulated)
    jobs = [*reported(tuned)]
    short = {(job.task in grid.CHECKS, job.seed) for job in jobs if job not in simulated.rows}
    whole = [job for job in jobs if (job.task in grid.CHECKS, job.seed) not in short]
    if len({job.seed for job in whole}) < 2:
        return "An interval needs two seeds. Run the simulated stage first."
    scores = Scores({job: simulated.rows[job] for job in whole})
    write_bytes(figure, _figure(scores))
    settings = (f"{task}, {method}: {chosen}" for (task, method), chosen in tuned.items())
    tables = _table(scores), losses.table(simulated, tuned)
    parts = settings, _scales(scores), *tables, _claims(scores), _real(Scores(people.rows))
    return "\n\n".join([f"From {len(whole)} of {len(jobs)} runs.", *map("\n".join, parts)])


def _cells(scores: Scores) -> list[tuple[str, str]]:
    return [(task, noise) for task, noise in CELLS if task in scores.tasks]


def _scales(scores: Scores) -> Iterator[str]:
    for task in scores.tasks:
        line = "{}: 0 is {:.4g} and 1 is {:.4g}".format(task, *scores.ends(task))
        if task in grid.TASKS:
            line += f"; the constant reward has {scores.middle('constant', '0', task).value:.2f}"
        yield line


def _table(scores: Scores) -> Iterator[str]:
    yield f"| Task | Noise | {' | '.join(SHOWN)} | {grid.BORROWER} | oracle |"
    yield "| --- " * (len(SHOWN) + 4) + "|"
    for task, noise in [*_cells(scores), *product([""], grid.NOISES)]:
        tasks = [task] if task else []
        cells = [_ranged(scores.middle(method, noise, *tasks)) for method in SHOWN]
        ran = noise in grid.HEAVY_NOISES and task not in grid.CHECKS
        for control in grid.BORROWER, "oracle":
            cells.append(f"{scores.middle(control, noise, *tasks).value:.2f}" if ran else "")
        yield f"| {task or 'pooled'} | {noise} | {' | '.join(cells)} |"


def _claims(scores: Scores) -> Iterator[str]:
    for noise in "0.3", "0.4":
        middle = scores.middle(OURS, noise).value / scores.middle(OURS, "0").value
        mean = scores.mean(OURS, noise) / scores.mean(OURS, "0")
        yield f"Share of the clean score at {noise}: {middle:.3f}; by means, {mean:.3f}"
    for method in SHOWN:
        returns = scores.raw("pendulum", method, "0.4")
        yield f"Pendulum at 0.4, {method}: {(returns > -200).sum()} of {len(returns)} above -200"
    for rival, noise in [
        *product(RIVALS, grid.NOISES),
        *product([grid.BORROWER], grid.HEAVY_NOISES),
    ]:
        yield f"Chance to beat {rival} at {noise}: {_ranged(scores.beats(OURS, rival, noise))}"
    for (task, noise), rival in product(_cells(scores), RIVALS):
        lead = scores.lead(OURS, rival, noise, task)
        if lead.interval and lead.interval[1] < 0:
            yield f"Loses to {rival} on {task} at {noise}: {_ranged(lead, 3)}"
    for noise in grid.NOISES:
        errors = np.array(
            [
                scores.raw(task, OURS, noise, "estimated_rate")
                - scores.raw(task, OURS, noise, "rate")
                for task in grid.TASKS
            ]
        )
        each = np.median(errors, 1).round(3)
        yield f"Median error of the rate at {noise}: {np.median(abs(errors)):.3f}; signed, {each}"
    named = np.concatenate([scores.raw(t, OURS, "crowd", "worst_annotator") for t in grid.TASKS])
    rates = np.concatenate([scores.raw(t, OURS, "crowd", "worst_rate") for t in grid.TASKS])
    found = ((named == ADVERSARY) & (rates > 0.5)).sum()
    yield f"Adversary found in {found} of {len(named)}, at {rates.min()} to {rates.max()}"
    for task in scores.tasks:
        seconds = (
            np.concatenate([scores.raw(task, method, noise, "seconds") for noise in grid.NOISES])
            for method in (OURS, "rime")
        )
        yield "{}: {:.1f} CPU seconds, and RIME {:.1f}".format(task, *map(np.median, seconds))


def _real(scores: Scores) -> Iterator[str]:
    for task, (_, _, methods) in real.TASKS.items():
        measures = {name for job, row in scores.rows.items() if job.task == task for name in row}
        for measure, method in product(sorted(measures), methods):
            each = scores.raw(task, method, "real", measure)
            yield f"{task}, {measure}, {method}: {each.mean():.3f} of {each}"


def _ranged(estimate: Estimate, digits: int = 2) -> str:
    value, low, high = (f"{x:.{digits}f}" for x in (estimate.value, *(estimate.interval or ())))
    return f"{value} ({low} to {high})".replace("-", "\N{MINUS SIGN}")


def _figure(scores: Scores) -> bytes:
    figure, panels = new_grid(len(grid.TASKS), len(grid.TASKS), (3.7, 3.3), dpi=150)
    for axes, task in zip(panels, grid.TASKS, strict=True):
        for at, (method, style) in enumerate(zip([*SHOWN, "oracle"], STYLES, strict=False)):
            noises = grid.HEAVY_NOISES if method == "oracle" else [*grid.NOISES]
            cells = [scores.middle(method, noise, task) for noise in noises]
            x = [PLACES[noise] + 0.09 * (at - 2) for noise in noises]
            y, flips = [cell.value for cell in cells], len({*noises} & {*FLIPS})
            axes.plot(x[:flips], y[:flips], label=method, zorder=9 - at, **style)
            (apart,) = axes.plot(x[flips:], y[flips:], zorder=9 - at, **style)
            apart.set_linestyle("none")
            low, high = np.array([cell.interval for cell in cells]).T
            axes.vlines(x, low, high, style["color"], linewidth=1, alpha=0.6)
        for level in 0, 1:
            axes.axhline(level, color="0.8", linewidth=0.8, zorder=0)
        axes.set_xticks([*PLACES.values()], ["0", "20%", "30%", "40%", "crowd", "system-\natic"])
        axes.set(title=task, xlabel="labels flipped, or other noise", ylim=(-0.08, 1.08))
    panels[0].set_ylabel("score (true reward: 1)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return png(figure)
