"""`kl.png`: what a policy gained, by the learned reward and in truth, for moving from its start."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlhf_lab.core.files import write_bytes
from rlhf_lab.reports.figures import BLUE, ORANGE, new_figure, png

STRETCHES = 10


def plot_against_kl(
    path: Path, kl: Sequence[float], true: Sequence[float], learned: Sequence[float]
) -> None:
    """A dot for each iteration, and a line through the means of stretches of the run."""
    curves = [("True reward", true, BLUE), ("Learned reward, as of the end", learned, ORANGE)]
    curves = [curve for curve in curves if len(curve[1])]
    figure, panels = new_figure(len(curves))
    for axes, (title, values, colour) in zip(panels, curves, strict=True):
        points = np.column_stack([kl, values])
        means = [part.mean(0) for part in np.array_split(points, min(STRETCHES, len(points)))]
        axes.scatter(kl, values, s=10, color=colour, alpha=0.35, linewidths=0, label="an iteration")
        axes.plot(
            *np.transpose(means), "o-", color=colour, markersize=4, label="a tenth of the run"
        )
        axes.set(title=title, xlabel="KL from the starting policy (nats a text)")
    panels[0].legend(frameon=False)
    write_bytes(path, png(figure))
