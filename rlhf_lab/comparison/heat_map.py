"""The score over two swept keys, such as a threshold and the noise rate."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from rlhf_lab.comparison.drawing import MOST_PANELS, MOST_ROWS, rows_height, slanted, wrapped
from rlhf_lab.comparison.study import Level, Setting, Study, is_number, rank
from rlhf_lab.comparison.swept import RATE
from rlhf_lab.reports.figures import new_grid
from rlhf_lab.tracking.console import number


class Layout(NamedTuple):
    """The swept keys, by where they go."""

    rows: list[str]
    columns: list[str]
    panels: list[str]


def layout(study: Study) -> Layout | None:
    """By default, a method's first numeric key, or else the methods, against the noise."""
    own = [key for key in study.method_keys if key in study.keys]
    free = [key for key in own if key != study.y]
    columns = [study.x] if study.x else [k for k in study.noise_keys if k != study.y] or free[-1:]
    rest = [key for key in (*own, *study.noise_keys) if key not in columns]
    numeric = [key for key in rest if key in own and study.is_numeric(key)]
    rows = [study.y] if study.y else numeric[:1] or [key for key in rest if key in own] or rest
    if not rows or not columns:
        return None
    return Layout(rows, columns, [key for key in rest if key not in rows])


def plot(study: Study) -> Figure | None:
    """None where under half of the cells would be filled, as in a random search."""
    if (keys := layout(study)) is None:
        return None
    panels: dict[tuple[Level, Level], dict[tuple[Level, Level], Setting]] = {}
    for (task, _, _), setting in study.settings.items():
        row, column, panel = (study.level(setting.values, own) for own in keys)
        panels.setdefault((task, panel), {})[row, column] = setting
    shown = dict(sorted(panels.items(), key=lambda item: [*map(rank, item[0])])[:MOST_PANELS])
    places = {place for cells in shown.values() for place in cells}
    rows, columns = (sorted({*levels}, key=rank) for levels in zip(*places, strict=True))
    sparse = len(rows) * len(columns) > 2 * len(places) and study.y is None
    if sparse or max(len(rows), len(columns)) > MOST_ROWS:
        return None

    scales: dict[Level, Normalize] = {}  # the panels of one task share theirs
    for task in study.tasks:
        own = (s.score.value for p, s in study.settings.items() if p[0] == task and s.score)
        (scales.setdefault(task, Normalize())).autoscale([*own] or [0])
    row_names, row_label = _ticks(study, rows, keys.rows)
    column_names, column_label = _ticks(study, columns, keys.columns)
    width = max(4.2, 1 + 0.07 * min(34, max(map(len, row_names))) + 0.6 * len(columns))
    figure, grid = new_grid(len(shown), 2, size=(width, 1.5 + 1.3 * rows_height(row_names)))
    for axes, ((task, panel), cells) in zip(grid, shown.items(), strict=True):
        settings = [[cells.get((row, column)) for column in columns] for row in rows]
        scores = [[s.score.value if s and s.score else np.nan for s in row] for row in settings]
        axes.imshow(scores, cmap="cividis", norm=scales[task], aspect="auto")
        for (y, x), score in np.ndenumerate(scores):
            if (one := settings[y][x]) is not None:
                short = len(one.finished) < len(one.runs)
                text = ("none" if np.isnan(score) else number(score)) + "*" * short
                colour = "white" if scales[task](score) < 0.55 else "black"
                axes.text(x, y, text, ha="center", va="center", color=colour, size=9)
        axes.set_yticks(range(len(rows)), [*map(wrapped, row_names)])
        axes.set_xticks(range(len(columns)), column_names, **slanted(column_names))
        title = ", ".join(filter(None, [task.name, panel.name]))
        axes.set(xlabel=column_label, ylabel=row_label)
        axes.set_title(wrapped(f"{title}: {study.score_name(task)}"), size=11)
        axes.spines[:].set_visible(False)
    return figure


def _ticks(study: Study, levels: list[Level], keys: list[str]) -> tuple[list[str], str]:
    """With the axis's label, which names a single numeric key."""
    if len(keys) > 1 or not study.is_numeric(keys[0]):
        return [level.name for level in levels], ""
    values = [level.values[0] for level in levels]
    names = [f"{v:,.6g}" if is_number(v) else "not set" if v is None else str(v) for v in values]
    return names, "noise rate" if keys == [RATE] else keys[0].rpartition(".")[2]
