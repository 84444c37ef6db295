"""`rlhf-lab report` and `rlhf_lab.report`."""

import os
import secrets
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from rlhf_lab.comparison import latex, outputs, plots, searches, tables, unswept
from rlhf_lab.comparison.drawing import MOST_LINES, MOST_ROWS
from rlhf_lab.comparison.outputs import PAGE, TABLES
from rlhf_lab.comparison.private import Privacy
from rlhf_lab.comparison.study import Study
from rlhf_lab.comparison.verdict import plus_minus, shown, verdict
from rlhf_lab.config.compose import sweep_name
from rlhf_lab.config.validate import WandbSettings
from rlhf_lab.core.errors import LabError
from rlhf_lab.reports.pages import render
from rlhf_lab.sweeps.status import FINISHED, Run, find_runs
from rlhf_lab.tracking.console import number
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
        options: Those that it was made with.
    """

    folder: Path
    summary: list[tables.Row]
    runs: list[tables.Row]
    comparisons: list[tables.Row]
    warnings: list[str]
    text: str
    verdict: str = ""
    figures: tuple[str, ...] = plots.NAMES
    options: dict[str, Any] = field(default_factory=dict)

    def log_to_wandb(self, project: str = "rlhf-lab", entity: str | None = None) -> None:
        """As a run of its own, in the sweep's group; in the mode that `wandb.mode=auto` gives.

        A swept text that its runs would not send, for want of `wandb.text=true`, gets a number.
        """
        group = sweep_name(self.folder)
        settings = WandbSettings.checked(project=project, entity=entity, group=group, name="report")
        privacy = Privacy()
        runs = [*map(privacy.run, find_runs(self.folder)[0])]
        with tempfile.TemporaryDirectory() as place:
            sent = _made(runs, [], self.options, group, Path(place), override=privacy.override)
            tracker = Tracker(
                settings, choose_mode("auto"), {}, self.folder, secrets.token_hex(6), "report"
            )
            files = [Path(place, name) for name in (PAGE, *map("{}.png".format, sent.figures))]
            tracker.log_media({name: getattr(sent, name) for name in TABLES}, files)
            tracker.finish({})
        if tracker.failed:
            raise LabError(f"W&B did not take the report, which is in {self.folder / PAGE}.")


def report(
    directory: str | os.PathLike[str],
    *,
    x: str | None = None,
    y: str | None = None,
    metric: str = "score",
    pdf: bool = False,
    names: Mapping[str, str] | None = None,
    order: Sequence[str] = (),
) -> Report:
    """Pools the runs under a folder, and writes the report into it.

    The statistics are those of Agarwal et al. (2021; arXiv:2108.13264).

    Example:
        rlhf_lab.report("multirun/budgets", x="labels.budget", metric="success_rate", pdf=True)

    Args:
        directory: A sweep's folder, or one that holds several.
        x: A swept key to plot against, at equal values of which the methods are compared.
            By default there is a plot against each key that is swept over numbers.
        y: The swept key for the heat map's rows. `x` is then for its columns.
        metric: What is plotted and ranked: score, success_rate or win_rate.
        pdf: Also write each plot as a PDF.
        names: What to call methods and tasks, such as `{"rime": "RIME"}`.
        order: The methods to list first, by their own names.
    """
    folder = Path(directory).expanduser().resolve()
    if not folder.is_dir():
        raise LabError(f"{directory} is not a folder. Name a sweep's, such as multirun/DATE/TIME.")
    runs, notes = find_runs(folder)
    if not runs:
        advice = "Name a sweep's folder, such as multirun/DATE/TIME."
        raise LabError(" ".join([f"There are no runs in {directory}.", *notes, advice]))
    options = {"x": x, "y": y, "metric": metric, "names": names, "order": order}
    return _made(runs, notes, options, sweep_name(folder), folder, pdf)


def _made(
    runs: list[Run],
    notes: list[str],
    options: dict[str, Any],
    name: str,
    folder: Path,
    pdf: bool = False,
    override: Callable[[str], str] | None = None,
) -> Report:
    """Writes it into this folder. With `override`, which hides their texts, it is for W&B."""
    study = Study([run for run in runs if not run.trial] or runs, **options)
    if override is None:
        study.check_names()
    if study.metric != "score" and not study.scored and any(r.status == FINISHED for r in runs):
        raise LabError(f"No run in {folder} reports a {study.metric_name}. Use the score.")
    pairs = combinations(study.best(MOST_LINES), 2)
    duels = {pair: duel for pair in pairs if (duel := study.duel(*pair))}
    differences, opening = unswept.differences(study), verdict(study)
    searched = searches.searches(runs, override or str)
    notes = notes + searches.warnings(runs, searched)
    notes += tables.warnings(study) + tables.unfair(study, differences)
    summary, each_run = tables.summary(study), tables.runs(study)
    compared, pictures = tables.comparisons(duels), plots.draw(study, duels, pdf)
    if study.y is not None and study.scored and "heat_map" not in pictures.png:
        notes.append(f"A heat map needs two swept keys, of {MOST_ROWS} values each at most.")
    page = render(
        "sweep",
        name=name,
        verdict=opening,
        headline=_headline(study, searched),
        warnings=notes,
        study=study,
        duels=duels,
        pictures=pictures,
        by_key=plots.by_key_names(study),
        differences=differences,
        leading=study.listed(MOST_LINES) or study.methods[:MOST_LINES],
        absent=[row for row in each_run if row["status"] != FINISHED],
        warned=[
            (tables.described(study, run), row)
            for run, row in zip(study.runs, each_run, strict=True)
            if row["warnings"] and run.status == FINISHED
        ],
        searches=searched,
        shown=shown,
        plus_minus=plus_minus,
        number=number,
    )

    files = {f"{name}.png": content for name, content in pictures.png.items()}
    files |= {f"{name}.pdf": content for name, content in pictures.pdf.items()}
    if study.scored:
        note = f"% {plots.MARK} table.tex, and will replace it. It needs the booktabs package.\n"
        both = dict.fromkeys(latex.table(study, means) for means in (False, True))
        files["table.tex"] = (note + "\n".join(both)).encode(errors="replace")
    outputs.write(
        folder, page, dict(zip(TABLES, (summary, each_run, compared), strict=True)), files
    )
    text = f"{opening}\n{_text(study, searched, notes, folder)}"
    figures = (*pictures.png,)
    return Report(folder, summary, each_run, compared, notes, text, opening, figures, options)


def _headline(study: Study, searched: list[searches.Search]) -> str:
    finished = sum(len(setting.finished) for setting in study.settings.values())
    swept = ", ".join(study.keys) or "nothing but the seed"
    counts = f"Finished runs: {finished:,} of {len(study.runs):,}."
    apart = " The runs that chose the settings are not among them." if searched else ""
    return f"{counts}{apart} Settings: {len(study.settings):,}. Swept: {swept}."


def _text(study: Study, searched: list[searches.Search], notes: list[str], folder: Path) -> str:
    lines = [_headline(study, searched)]
    if study.overall:
        measure = "normalised " * study.normalised + study.metric_name
        pooled = f", pooled over {', '.join(study.noise_keys)}" if study.noise_keys else ""
        lines.append(f"Interquartile mean of the {measure}{pooled} (95% interval), and mean ± SD:")
        rows = {m: (m.name, shown(study.overall[m])) for m in study.listed(MOST_LINES)}
        first, second = (max(map(len, column)) for column in zip(*rows.values(), strict=True))
        for method, (name, score) in rows.items():
            lines.append(
                f"  {name:<{first}}  {score:<{second}}  {plus_minus(study.spread(method))}"
            )
    if searched:
        lines += ["Chosen by the search:", *(f"  {search}" for search in searched)]
    return "\n".join([*lines, *(f"Warning: {note}" for note in notes), f"Report: {folder / PAGE}"])
