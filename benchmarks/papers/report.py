"""The table and the figure, from whichever runs have finished."""

from collections.abc import Iterator
from statistics import fmean

from papers.plan import METHODS, PUBLISHED, SEEDS, TASKS
from papers.record import Rows

from rlhf_lab.reports.figures import BLUE, RED, new_grid, png

NAMES = {
    "env": "true reward",
    "rime-our-queries": "rime, our queries",
    "rime-raw-inputs": "rime, raw inputs",
}
MOST_BARS = max(len(methods) + len(PUBLISHED.get(task, {})) for task, methods in SEEDS.items())


def table(rows: Rows) -> Iterator[str]:
    yield "| Task | Reward | Labels | Seeds run | Mean | By seed | Steps | CPU minutes |"
    yield "| --- " * 8 + "|"
    for task, methods in SEEDS.items():
        for method, planned in methods.items():
            if not (runs := _runs(rows, task, method)):
                continue
            scores, first = [_score(run) for run in runs.values()], next(iter(runs.values()))
            form = "{:.0%}" if "success_rate" in first else "{:,.0f}"
            seeds = ", ".join(map(str, runs))
            cells = [
                task,
                NAMES.get(method, method),
                f"{first['labels']:,.0f}" if "labels" in first else "",
                f"all {planned}" if len(runs) == planned else f"{seeds} of {planned}",
                form.format(fmean(scores)),
                "; ".join(map(form.format, scores)),
                f"{first['steps']:,.0f}",
                f"{fmean(run['cpu_seconds'] for run in runs.values()) / 60:.1f}",
            ]
            yield f"| {' | '.join(cells)} |"


def figure(rows: Rows) -> bytes | None:
    """A panel for each task on which a reward was learned, with a dot for each run."""
    learned = {job.task for job, run in rows.items() if "labels" in run}
    if not (tasks := [task for task in SEEDS if task in learned]):
        return None
    drawn, panels = new_grid(len(tasks), 2, (4.6, 2.4), dpi=120)
    for task, axes in zip(tasks, panels, strict=True):
        names = []
        for method in METHODS:
            if scores := [_score(run) for run in _runs(rows, task, method).values()]:
                names.append(f"{NAMES.get(method, method)} (n={len(scores)})")
                axes.barh(names[-1], fmean(scores), 0.6, color=BLUE, alpha=0.35)
                axes.plot(
                    scores, names[-1:] * len(scores), "o", color=BLUE, markersize=4, clip_on=False
                )
        for method, score in PUBLISHED.get(task, {}).items():
            axes.barh(f"{method}, as published", score, 0.6, color=RED, alpha=0.35)
        success = any("success_rate" in run for job, run in rows.items() if job.task == task)
        axes.set(title=task, xlabel="success rate" if success else "true return")
        axes.set_ylim(MOST_BARS - 0.5, -0.5)  # so that every panel's bars are equally thick
        if "env=dmc" in TASKS[task]:
            axes.set_xlim(0, 1000)  # the most that an episode can earn
    return png(drawn)


def _runs(rows: Rows, task: str, method: str) -> dict[int, dict[str, float]]:
    return {job.seed: rows[job] for job in sorted(rows) if job[:2] == (task, method)}


def _score(run: dict[str, float]) -> float:
    return run.get("success_rate", run["score"])
