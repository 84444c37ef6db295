"""The look of every plot."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, SKY, ORANGE, RED = "#0072B2", "#56B4E9", "#E69F00", "#D55E00"


def new_figure(panels: int) -> tuple[Figure, list[Axes]]:
    """Side by side."""
    figure = Figure(figsize=(4.2 * panels + 0.4, 3.7), dpi=110, layout="constrained")
    made = list(figure.subplots(1, panels, squeeze=False)[0])
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, made


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
