"""A sweep's plots."""

import io
import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlhf_lab.comparison import by_key, heat_map
from rlhf_lab.comparison.drawing import (
    MOST_LINES,
    MOST_PANELS,
    MOST_ROWS,
    band,
    bounds,
    dots,
    label_panel,
    rows_height,
    side_by_side,
    slanted,
    stack,
    with_legend,
    wrapped,
)
from rlhf_lab.comparison.statistics import Estimate, iqm, profile
from rlhf_lab.comparison.study import Level, Setting, Study, is_number, noise_name
from rlhf_lab.comparison.swept import RATE
from rlhf_lab.comparison.verdict import listed
from rlhf_lab.reports.figures import BLUE, STYLES, new_grid
from rlhf_lab.tracking.metrics import read_metrics

NAMES = "scores", "heat_map", "learning_curves", "wrong_labels", "comparisons"
MARK = "rlhf-lab report wrote"  # and then the file's name, so that a renamed copy is the user's
# Publishers refuse the Type 3 fonts that a PDF would have by default.
LOOK: Any = {"text.parse_math": False, "legend.frameon": False, "pdf.fonttype": 42}
LOOK |= {"figure.constrained_layout.h_pad": 0.08}
WIDTH, ROW_NAME = 4.4, 22  # of a panel, in inches, and of a row's name: legible on a phone

Duels = dict[tuple[Level, Level], dict[Level | None, Estimate]]


class Pictures(NamedTuple):
    """By name. `narrow` has the plots of several columns again, in one."""

    png: dict[str, bytes]
    pdf: dict[str, bytes]
    narrow: dict[str, bytes]


def draw(study: Study, duels: Duels, pdf: bool = False) -> Pictures:
    """Those that apply."""
    made = Pictures({}, {}, {})
    if not study.scored:
        return made
    with matplotlib.rc_context(LOOK):
        plots = _Plots(study)
        usual = plots.scores(), heat_map.plot(study), plots.learning(), plots.wrong_labels()
        figures = dict(zip(NAMES, [*usual, _comparisons(study, duels)], strict=True))
        figures["profiles"] = plots.profiles()
        figures |= {name: by_key.plot(study, key) for name, key in by_key_names(study).items()}
        for name, figure in figures.items():
            if figure is None:
                continue
            made.png[name] = _saved(figure, name, "png")
            if pdf:
                made.pdf[name] = _saved(figure, name, "pdf")
            if stack(figure):
                made.narrow[name] = _saved(figure, name, "png")
    return made


def by_key_names(study: Study) -> dict[str, str]:
    """The plots against a swept key: each one's name, with that key."""
    keys = by_key.plotted_keys(study)
    return {re.sub(r"[^\w.]", "_", f"{study.metric}_by_{k}", flags=re.ASCII): k for k in keys}


def _saved(figure: Figure, name: str, kind: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"CreationDate": None} if kind == "pdf" else {}
    figure.savefig(buffer, format=kind, metadata={"Creator": f"{MARK} {name}.{kind}"} | undated)
    return buffer.getvalue()


class _Plots:
    def __init__(self, study: Study) -> None:
        self.study, self.tasks = study, study.tasks[:MOST_PANELS]
        self.styles = dict(zip(self._leading(MOST_LINES), STYLES, strict=False))
        firsts = [noise.values[0] for noise in study.noises if len(noise.values) == 1]
        self.numeric = len(firsts) > 1 and all(map(is_number, firsts))
        self.places = np.array(firsts if self.numeric else range(len(study.noises)), float)
        self.noise_name = "noise rate" if study.noise_keys == [RATE] else "noise"
        if study.noise_keys != [RATE] and (self.numeric or study.x in study.noise_keys):
            self.noise_name = ", ".join(study.noise_keys)

    def scores(self) -> Figure:
        study = self.study
        if len(study.noises) > 1:
            figure, panels = new_grid(len(self.tasks), 3, size=(WIDTH, 3.4))
            for axes, task in zip(panels, self.tasks, strict=True):
                self._against_noise(axes, task, lambda setting: setting.score)
                axes.set(title=wrapped(task.name), ylabel=study.score_name(task))
            return with_legend(figure, self.styles)
        methods = study.listed(MOST_ROWS)
        height = 1.2 + rows_height([method.name for method in methods], ROW_NAME)
        figure, panels = new_grid(len(self.tasks), 2, size=(WIDTH, height))
        for axes, task in zip(panels, self.tasks, strict=True):
            settings = [study.settings.get((task, study.noises[0], m)) for m in methods]
            _forest(axes, [m.name for m in methods], [s.score if s else None for s in settings])
            axes.set(title=wrapped(task.name, ROW_NAME), xlabel=study.score_name(task))
        return figure

    def learning(self) -> Figure | None:
        study, drawn = self.study, False
        cells = list(product(self.tasks, study.noises))[:MOST_PANELS]
        columns = len(study.noises) if len(self.tasks) > 1 else 2 if len(cells) == 4 else 3
        figure, panels = new_grid(len(cells), min(columns, 6), size=(3.8, 2.9))
        first_of: dict[Level, Axes] = {}
        for axes, (task, noise) in zip(panels, cells, strict=True):
            label_panel(axes, task, noise_name(noise, study.noise_keys), first_of)
            for method, style in self.styles.items():
                setting = study.settings.get((task, noise, method))
                if setting and (curve := _curve(setting)):
                    band(axes, [*curve], [*curve.values()], style)
                    drawn = True
            axes.set(xlabel="steps", ylabel=study.score_name(task))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        return with_legend(figure, self.styles) if drawn else None

    def profiles(self) -> Figure | None:
        study = self.study
        strata = {m: study.strata(m) for m in self.styles if m in study.overall}
        scores = [np.concatenate(own) for own in strata.values()]
        if len(scores) < 2 or min(map(len, scores)) < 2:
            return None
        low, high = min(map(min, scores)), max(map(max, scores))
        margin = 0.02 * (high - low) or 0.5
        thresholds = np.linspace(low - margin, high + margin, 200)
        figure, (axes,) = new_grid(1, 1, size=(WIDTH, 3.4))
        styles = {method: self.styles[method] | {"marker": "none"} for method in strata}
        for method, own in strata.items():
            band(axes, [*thresholds], profile(own, thresholds), styles[method])
        name = "normalised score" if study.normalised else study.score_name(study.tasks[0])
        axes.set(title=_title(study), xlabel=name, ylabel="share of runs above it")
        axes.grid(axis="y", color="0.92")
        return with_legend(figure, styles)

    def wrong_labels(self) -> Figure | None:
        study = self.study
        known = {p[0] for p, s in study.settings.items() if len(s.measured("noise_auroc"))}
        if not (tasks := [task for task in self.tasks if task in known]):
            return None
        figure, panels = new_grid(2 * len(tasks), 2, size=(WIDTH, 3.4))
        for task, left, right in zip(tasks, panels[::2], panels[1::2], strict=True):
            self._against_noise(left, task, lambda setting: setting.estimate("noise_auroc"))
            left.set(title=wrapped(f"{task.name}: finding wrong labels"), ylabel="AUROC")
            right.axline((0, 0), slope=1, color="0.6", linewidth=1, zorder=0)
            for method, style in self.styles.items():
                settings = (study.settings.get((task, n, method)) for n in study.noises)
                both = [
                    (s.estimate("noise_rate_true"), s.estimate("noise_rate_estimated"))
                    for s in settings
                    if s
                ]
                rates = [(true.value, guess) for true, guess in both if true and guess]
                dots(
                    right,
                    [true for true, _ in rates],
                    [guess for _, guess in rates],
                    self._style(style),
                )
            right.xaxis.set_major_locator(MaxNLocator(5))
            right.set(title="Estimating their share", xlabel="true share", ylabel="estimated share")
        return with_legend(figure, self.styles)

    def _leading(self, count: int) -> list[Level]:
        """The best so many, then any with no score; in their own order."""
        chosen = list(dict.fromkeys([*self.study.best(count), *self.study.methods]))[:count]
        return [method for method in self.study.methods if method in chosen]

    def _style(self, style: dict[str, Any]) -> dict[str, Any]:
        """No line joins kinds of noise that have no order."""
        return style if self.numeric else style | {"linestyle": "none"}

    def _against_noise(
        self, axes: Axes, task: Level, measure: Callable[[Setting], Estimate | None]
    ) -> None:
        gap = np.diff(self.places).min() if len(self.places) > 1 else 1
        shifts = side_by_side(len(self.styles), self.numeric)
        for shift, (method, style) in zip(shifts, self.styles.items(), strict=True):
            settings = (self.study.settings.get((task, n, method)) for n in self.study.noises)
            found = [measure(s) if s else None for s in settings]
            dots(axes, [*self.places + shift], found, self._style(style))
        self._noise_ticks(axes, self.places)
        axes.set_xlim(self.places[0] - 0.4 * gap, self.places[-1] + 0.4 * gap)
        axes.grid(axis="y", color="0.92")

    def _tick(self, noise: Level) -> str:
        """Values alone, where the axis names their keys."""
        if self.numeric or self.study.x in self.study.noise_keys:
            return "\n".join(f"{v:,.5g}" if is_number(v) else str(v) for v in noise.values)
        return noise.name.replace(", ", "\n")

    def _noise_ticks(self, axes: Axes, places: np.ndarray) -> None:
        every = -(-len(places) // 12)
        names = [self._tick(noise) for noise in self.study.noises][::every]
        axes.set_xticks(places[::every], names, **slanted(names))
        if len(places) > 1:
            axes.set_xlabel(self.noise_name)


def _comparisons(study: Study, duels: Duels) -> Figure | None:
    # Between single runs the chance is 0 or 1, which says no more than their scores.
    if not (duels := {pair: duel for pair, duel in duels.items() if duel[None].interval}):
        return None
    names = [f"{first.name} over {second.name}" for first, second in duels]
    figure, (axes,) = new_grid(1, 1, size=(WIDTH, 1.3 + rows_height(names, ROW_NAME)))
    _forest(axes, names, [duel[None] for duel in duels.values()])
    axes.axvline(0.5, color="0.6", linewidth=1, zorder=0)
    axes.set_title(_title(study, ROW_NAME))
    axes.set(xlim=(-0.02, 1.02), xlabel="chance of a higher score")
    return figure


def _title(study: Study, width: int = 34) -> str:
    return wrapped(listed([task.name for task in study.tasks]), width)


def _curve(setting: Setting) -> dict[float, Estimate]:
    """At the steps at which all of its finished runs were evaluated."""
    curves, name = [], f"eval/{setting.metric}"
    for run in setting.finished:
        rows = read_metrics(run.folder / "metrics.jsonl", having=name)
        curves.append({int(r["step"]): r[name] for r in rows if is_number(r.get(name))})
    curves = [curve for curve in curves if curve]
    steps = sorted(set.intersection(*map(set, curves))) if curves else []
    return {step: iqm(np.array([curve[step] for curve in curves])) for step in steps}


def _forest(axes: Axes, names: list[str], estimates: Sequence[Estimate | None]) -> None:
    values, lows, highs = bounds(estimates)
    rows = range(len(names))
    axes.hlines(rows, lows, highs, color=BLUE, linewidth=5, alpha=0.35)
    axes.plot(values, rows, "o", color=BLUE)
    axes.set_yticks(rows, [wrapped(name, ROW_NAME) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="y", color="0.92")
