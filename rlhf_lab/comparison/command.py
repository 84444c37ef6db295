"""`rlhf-lab report` and `rlhf_lab.report`."""

import os
import secrets
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from rlhf_lab.comparison import latex, outputs, plots, tables, unswept
from rlhf_lab.comparison.drawing import MOST_LINES
from rlhf_lab.comparison.outputs import PAGE, TABLES
from rlhf_lab.comparison.study import Study
from rlhf_lab.comparison.verdict import shown, verdict
from rlhf_lab.config.compose import sweep_name
from rlhf_lab.config.validate import WandbSettings
from rlhf_lab.core.errors import LabError
from rlhf_lab.reports.pages import render
from rlhf_lab.sweeps.status import FAILED, FINISHED, find_runs
from rlhf_lab.tracking.tracker import Tracker, choose_mode


@dataclass(frozen=True)
class Report:
    """What `report` found.

    Example:
        made = rlhf_lab.report("multirun/noise")
        print(made.verdict, made.summary[0]["score_iqm"])

    Args:
        folder: Where its files are.
        summary: The rows of `summary.csv`, one for each setting.
        runs: The rows of `runs.csv`.
        comparisons: The rows of `comparisons.csv`.
        warnings: Reasons to doubt the comparison.
        text: What the command prints.
        verdict: Its opening: which method wins, if any does.
        figures: The names of its plots.
    """

    folder: Path
    summary: list[tables.Row]
    runs: list[tables.Row]
    comparisons: list[tables.Row]
    warnings: list[str]
    text: str
    verdict: str = ""
    figures: tuple[str, ...] = plots.NAMES

    def log_to_wandb(self, project: str = "rlhf-lab", entity: str | None = None) -> None:
        """As a run of its own, in the sweep's group; in the mode that `wandb.mode=auto` gives."""
        group = sweep_name(self.folder)
        settings = WandbSettings.checked(project=project, entity=entity, group=group, name="report")
        tracker = Tracker(
            settings, choose_mode("auto"), {}, self.folder, secrets.token_hex(6), "report"
        )
        files = [self.folder / f"{name}.png" for name in self.figures]
        rows = {name: getattr(self, name) for name in TABLES}
        # Why a run failed may quote the user's data, and the page has it too.
        rows["runs"] = [{key: row[key] for key in row if key != "reason"} for row in self.runs]
        files += [] if any(row["status"] == FAILED for row in self.runs) else [self.folder / PAGE]
        tracker.log_media(rows, [path for path in files if path.exists()])
        tracker.finish({})
        if tracker.failed:
            raise LabError(f"W&B did not take the report, which is in {self.folder / PAGE}.")


def report(
    directory: str | os.PathLike[str],
    *,
    x: str | None = None,
    metric: str = "score",
    pdf: bool = False,
) -> Report:
    """Pools the runs under a folder, and writes the report into it.

    The statistics are those of Agarwal et al. (2021; arXiv:2108.13264).

    Example:
        rlhf_lab.report("multirun/budgets", x="labels.budget", metric="success_rate", pdf=True)

    Args:
        directory: A sweep's folder, or one that holds several.
        x: A swept key to plot against, at equal values of which the methods are compared.
            By default there is a plot against each key that is swept over numbers.
        metric: What is plotted and ranked: score, success_rate or win_rate.
        pdf: Also write each plot as a PDF.
    """
    folder = Path(directory).expanduser().resolve()
    if not folder.is_dir():
        raise LabError(f"{directory} is not a folder. Name a sweep's, such as multirun/DATE/TIME.")
    runs, notes = find_runs(folder)
    if not runs:
        advice = "Name a sweep's folder, such as multirun/DATE/TIME."
        raise LabError(" ".join([f"There are no runs in {directory}.", *notes, advice]))
    study = Study(runs, x, metric)
    if metric != "score" and not study.scored and any(run.status == FINISHED for run in runs):
        raise LabError(f"No run in {directory} reports a {study.metric_name}. Use the score.")
    pairs = combinations(study.best(MOST_LINES), 2)
    duels = {pair: duel for pair in pairs if (duel := study.duel(*pair))}
    differences, opening = unswept.differences(study), verdict(study)
    notes += tables.warnings(study) + tables.unfair(study, differences)
    summary, each_run = tables.summary(study), tables.runs(study, folder)
    compared, pictures = tables.comparisons(duels), plots.draw(study, duels)
    page = render(
        "sweep",
        name=sweep_name(folder),
        verdict=opening,
        headline=_headline(study),
        warnings=notes,
        study=study,
        duels=duels,
        pictures=pictures,
        by_key=plots.by_key_names(study),
        differences=differences,
        leading=study.best(MOST_LINES) or study.methods[:MOST_LINES],
        absent=[row for row in each_run if row["status"] != FINISHED],
        shown=shown,
    )

    files = {f"{name}.png": content for name, content in pictures.items()}
    if pdf:
        files |= {f"{name}.pdf": data for name, data in plots.draw(study, duels, "pdf").items()}
    if study.scored:
        note = f"% {plots.MARK} table.tex, and will replace it. It needs the booktabs package.\n"
        files["table.tex"] = (note + latex.table(study)).encode(errors="replace")
    outputs.write(
        folder, page, dict(zip(TABLES, (summary, each_run, compared), strict=True)), files
    )
    text = f"{opening}\n{_text(study, notes, folder)}"
    return Report(folder, summary, each_run, compared, notes, text, opening, (*pictures,))


def _headline(study: Study) -> str:
    finished = sum(len(setting.finished) for setting in study.settings.values())
    swept = ", ".join(study.keys) or "nothing but the seed"
    counts = f"Finished runs: {finished:,} of {len(study.runs):,}."
    return f"{counts} Settings: {len(study.settings):,}. Swept: {swept}."


def _text(study: Study, notes: list[str], folder: Path) -> str:
    lines, best = [_headline(study)], list(study.overall.items())[:MOST_LINES]
    if best:
        measure = "normalised " * study.normalised + study.metric_name
        pooled = f", pooled over {', '.join(study.noise_keys)}" if study.noise_keys else ""
        lines.append(f"Interquartile mean of the {measure}{pooled} (95% interval):")
        width = max(len(method.name) for method, _ in best)
        lines += [f"  {method.name:<{width}}  {shown(score)}" for method, score in best]
    return "\n".join([*lines, *(f"Warning: {note}" for note in notes), f"Report: {folder / PAGE}"])
