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
    ends = np.where(highs > lows, [lows, highs], np.nan)  # these tell overlapping bars apart
    axes.scatter([places, places], ends, 50, style["color"], marker="_", linewidths=1.2)
    axes.plot(places, values, **style)


def band(axes: Axes, places: list[float], estimates: Sequence[Estimate], style: Style) -> None:
    """The estimates as a line, with their intervals as a shaded band."""
    values, lows, highs = bounds(estimates)
    axes.plot(places, values, **style)
    axes.fill_between(places, lows, highs, color=style["color"], alpha=0.15, linewidth=0)


def side_by_side(lines: int, numeric: bool) -> np.ndarray:
    """How far each line's points are moved from a category's tick. On a number they stay."""
    return (np.arange(lines) - (lines - 1) / 2) * (0 if numeric else 0.6 / lines)


def label_panel(axes: Axes, task: Level, noise: str, first_of: dict[Level, Axes]) -> None:
    """The panels of one task share the scale of the first, which `first_of` keeps."""
    if first_of.setdefault(task, axes) is not axes:
        axes.sharey(first_of[task])
    axes.set_title(wrapped(", ".join(filter(None, [task.name, noise]))), size=11)


def with_legend(figure: Figure, styles: dict[Level, Style]) -> Figure:
    """Below the panels, in room that is added for it."""
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.set_figheight(
        figure.get_figheight() + _legend(figure, handles, [m.name for m in styles])
    )
    return figure


def _legend(figure: Figure, handles: Sequence[Any], names: list[str]) -> float:
    """Returns its height."""
    names = [*map(wrapped, names)]
    width = 0.7 + 0.08 * max(len(line) for name in names for line in name.splitlines())
    columns = int(np.clip(figure.get_figwidth() // width, 1, len(names)))
    figure.legend(handles, names, loc="outside lower center", ncols=columns, handlelength=3)
    return 0.22 * -(-len(names) // columns) * max(name.count("\n") + 1 for name in names)


def stack(figure: Figure) -> bool:
    """Puts the panels one below another, for a phone. False if they already were."""
    spec = figure.axes[0].get_subplotspec()
    rows, columns, *_ = spec.get_geometry() if spec else (1, 1)
    if columns == 1:
        return False
    grid = figure.add_gridspec(len(figure.axes), 1)
    for at, axes in enumerate(figure.axes):
        axes.set_subplotspec(grid[at])
    height = figure.get_figheight() / rows * len(figure.axes)
    figure.set_figwidth(figure.get_figwidth() / columns)
    for legend in figure.legends[:]:
        legend.remove()
        names = [text.get_text() for text in legend.get_texts()]
        height += _legend(figure, legend.legend_handles, names)
    figure.set_figheight(height)
    return True


def slanted(names: Sequence[str]) -> dict[str, Any]:
    """The settings for ticks that would not fit side by side."""
    widest = max(len(line) for name in names for line in name.split("\n"))
    return {"rotation": 35, "ha": "right"} if widest > 5 and widest * len(names) > 36 else {}


def rows_height(names: Sequence[str], width: int = 34) -> float:
    lines = max(wrapped(name, width).count("\n") + 1 for name in names)
    return len(names) * (0.13 + 0.17 * lines)


def wrapped(name: str, width: int = 34) -> str:
    return textwrap.fill(name, width, max_lines=136 // width, placeholder="…") or " "
