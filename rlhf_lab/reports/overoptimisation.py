"""`kl.png`: what a policy gained, by the learned reward and in truth, for moving from its start."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rlhf_lab.core.files import atomic_write
from rlhf_lab.reports.curves import BLUE, ORANGE

STRETCHES = 10


def plot_against_kl(
    path: Path, kl: Sequence[float], true: Sequence[float], learned: Sequence[float]
) -> None:
    """A dot for each iteration, and a line through the means of stretches of the run."""
    curves = [("True reward", true, BLUE), ("Learned reward, as of the end", learned, ORANGE)]
    curves = [curve for curve in curves if len(curve[1])]
    figure = Figure(figsize=(4.2 * len(curves) + 0.4, 3.7), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(curves), sharex=True, squeeze=False)[0]
    for axes, (title, values, colour) in zip(panels, curves, strict=True):
        points = np.column_stack([kl, values])
        means = [part.mean(0) for part in np.array_split(points, min(STRETCHES, len(points)))]
        axes.scatter(*points.T, s=10, color=colour, alpha=0.35, linewidths=0, label="an iteration")
        axes.plot(
            *np.transpose(means), "o-", color=colour, markersize=4, label="a tenth of the run"
        )
        axes.set(title=title, xlabel="KL from the starting policy (nats a text)")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
