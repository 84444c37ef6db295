"""`confusion.png`: how labels go wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rlhf_lab.core.files import write_bytes
from rlhf_lab.reports.figures import png

MOST_NAMED = 30
MOST_NUMBERED = 12


def plot_confusion(path: Path, matrix: np.ndarray, names: Sequence[str]) -> None:
    side = min(3.2 + 0.33 * len(names), 10)
    figure = Figure(figsize=(side + 1, side), dpi=110, layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1), shrink=0.8)
    axes.set(title="The chance of each noisy label", xlabel="noisy label", ylabel="clean label")
    if len(names) <= MOST_NAMED:
        short, places = [name[:20] for name in names], range(len(names))
        axes.set_xticks(places, short, rotation=40, ha="right", parse_math=False)
        axes.set_yticks(places, short, parse_math=False)
    if len(names) <= MOST_NUMBERED:
        for (row, column), chance in np.ndenumerate(matrix):
            colour = "white" if chance > 0.55 else "black"
            axes.text(column, row, f"{chance:.2f}", ha="center", va="center", color=colour, size=9)
    write_bytes(path, png(figure))
