"""What a sweep's plots share. Each method has a colour, a marker and a dash of its own."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlhf_lab.comparison.statistics import Estimate
from rlhf_lab.comparison.study import Level
from rlhf_lab.reports.figures import STYLES

MOST_LINES, MOST_ROWS, MOST_PANELS = len(STYLES), 30, 24

Style = dict[str, Any]


def bounds(estimates: Sequence[Estimate | None]) -> np.ndarray:
    """[3, N]: the values, and the two ends of their intervals."""
    rows = [(e.value, *(e.interval or [e.value] * 2)) if e else [np.nan] * 3 for e in estimates]
    return np.array(rows, float).reshape(-1, 3).T


def dots(
    axes: Axes, places: list[float], estimates: Sequence[Estimate | None], style: Style
) -> None:
    """Each estimate as a marker, with its interval as a bar."""
    values, lows, highs = bounds(estimates)
    axes.vlines(places, lows, highs, color=style["color"], linewidth=1.2, alpha=0.8)
    axes.plot(places, values, **style)


def band(axes: Axes, places: list[float], estimates: Sequence[Estimate], style: Style) -> None:
    """The estimates as a line, with their intervals as a shaded band."""
    values, lows, highs = bounds(estimates)
    axes.plot(places, values, **style)
    axes.fill_between(places, lows, highs, color=style["color"], alpha=0.15, linewidth=0)


def label_panel(axes: Axes, task: Level, noise: str, first_of: dict[Level, Axes]) -> None:
    """The panels of one task share the scale of the first, which `first_of` keeps."""
    if first_of.setdefault(task, axes) is not axes:
        axes.sharey(first_of[task])
    axes.set_title(wrapped(", ".join(filter(None, [task.name, noise]))), size=11)


def with_legend(figure: Figure, styles: dict[Level, Style]) -> Figure:
    """Below the panels, in room that is added for it."""
    handles = [Line2D([], [], **style) for style in styles.values()]
    names = [wrapped(method.name) for method in styles]
    width = 0.7 + 0.08 * max(len(line) for name in names for line in name.splitlines())
    columns = int(np.clip(figure.get_figwidth() // width, 1, len(names)))
    lines = -(-len(names) // columns) * max(name.count("\n") + 1 for name in names)
    figure.set_figheight(figure.get_figheight() + 0.22 * lines)
    figure.legend(handles, names, loc="outside lower center", ncols=columns, handlelength=3)
    return figure


def wrapped(name: str) -> str:
    return textwrap.fill(name, 34, max_lines=4, placeholder="…") or " "
