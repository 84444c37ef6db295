"""The score against one swept key, such as the label budget or a searched threshold."""

from collections import Counter
from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from rlhf_lab.comparison.drawing import (
    MOST_PANELS,
    dots,
    label_panel,
    side_by_side,
    with_legend,
    wrapped,
)
from rlhf_lab.comparison.statistics import Estimate
from rlhf_lab.comparison.study import Level, Study, is_number, level_of, noise_name, rank
from rlhf_lab.reports.figures import STYLES, new_grid

MOST_KEYS, MOST_TICKS, MOST_JOINED = 6, 8, 15

Points = list[tuple[Hashable, Estimate]]


def plotted_keys(study: Study) -> list[str]:
    """The key that was asked for, or else each of the methods' keys that is swept over numbers."""
    if study.x is not None:
        return [study.x]
    return [key for key in study.method_keys if study.is_numeric(key)][:MOST_KEYS]


def plot(study: Study, key: str) -> Figure:
    """A panel for each task and noise level, and a line for each choice of the other keys."""
    scored = {place: setting for place, setting in study.settings.items() if setting.score}
    line_keys = [other for other in study.method_keys if other != key]
    noise_keys = [other for other in study.noise_keys if other != key]
    # In a search, no two trials differ in this key alone. They become a cloud of dots.
    if searched := not _varies_alone(study, key):
        line_keys = [other for other in line_keys if not study.is_numeric(other)]

    panels: dict[tuple[Level, Level], dict[Level, Points]] = {}
    for (task, _, _), setting in scored.items():
        lines = panels.setdefault((task, study.level(setting.values, noise_keys)), {})
        if setting.score:
            lines.setdefault(study.level(setting.values, line_keys), []).append(
                (setting.values[key], setting.score)
            )
    by_merit = [
        study.level(s.values, line_keys)
        for m in study.best(None)
        for p, s in scored.items()
        if p[2] == m
    ]
    leading = sorted(list(dict.fromkeys(by_merit))[: len(STYLES)], key=rank)
    axis = _Axis({setting.values[key] for setting in scored.values()}, len(leading))
    on_a_grid = axis.numeric and not searched and len(axis.values) <= MOST_JOINED
    joined = {} if on_a_grid else {"linestyle": "none"}
    styles = {line: style | joined for line, style in zip(leading, STYLES, strict=False)}

    shown = list(panels.items())[:MOST_PANELS]
    figure, grid = new_grid(len(shown), 2 if len(shown) == 4 else 3, size=(4.4, 3.4))
    first_of: dict[Level, Axes] = {}
    for axes, ((task, noise), lines) in zip(grid, shown, strict=True):
        label_panel(axes, task, noise_name(noise, noise_keys), first_of)
        for at, (line, style) in enumerate(styles.items()):
            points = sorted((p for p in lines.get(line, []) if p[0] is not None), key=axis.order)
            dots(axes, [axis.place(x, at) for x, _ in points], [y for _, y in points], style)
            for _, score in (p for p in lines.get(line, []) if p[0] is None):  # it has no such key
                axes.axhline(score.value, color=style["color"], linestyle="--")
        axis.apply(axes)
        axes.set(xlabel=key, ylabel=study.score_name(task))
        axes.grid(axis="y", color="0.92")
    return with_legend(figure, styles) if line_keys else figure


class _Axis:
    """Numbers lie on a linear scale, or a logarithmic one if they span a factor of 10."""

    def __init__(self, values: set[Hashable], lines: int) -> None:
        self.values = sorted(values - {None}, key=lambda value: rank(Level((value,), "")))
        self.numeric = all(map(is_number, self.values))
        places = np.array(self.values if self.numeric else range(len(self.values)), float)
        self.log = self.numeric and len(places) > 2 and 0 < 10 * places[0] <= places[-1]
        self.places = dict(zip(self.values, places, strict=True))
        self.shifts = side_by_side(lines, self.numeric)

    def order(self, point: tuple[Hashable, Estimate]) -> float:
        return self.places[point[0]]

    def place(self, value: Hashable, line: int) -> float:
        return self.places[value] + self.shifts[line]

    def apply(self, axes: Axes) -> None:
        if self.log:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        if not self.numeric:
            axes.set_xticks([*self.places.values()], [wrapped(str(v)) for v in self.values])
            axes.set_xlim(-0.5, len(self.values) - 0.5)
        elif len(self.values) <= MOST_TICKS:
            names = [f"{v:,}" if isinstance(v, int) else f"{v:.3g}" for v in self.values]
            axes.set_xticks([*self.places.values()], names)
            axes.set_xticks([], minor=True)
        elif self.log and self.places[self.values[-1]] < 100 * self.places[self.values[0]]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _varies_alone(study: Study, key: str) -> bool:
    others = [other for other in study.keys if other != key]
    alike = Counter(level_of(setting.values, others) for setting in study.settings.values())
    return max(alike.values()) > 1
