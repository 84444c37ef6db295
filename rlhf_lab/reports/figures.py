"""The look of every plot."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, SKY, ORANGE, RED = "#0072B2", "#56B4E9", "#E69F00", "#D55E00"
GREEN, PINK = "#009E73", "#CC79A7"
# Lines that can be told apart in grey too.
STYLES: list[dict[str, Any]] = [
    {"color": colour, "marker": marker, "linestyle": dash, "markersize": 5, "linewidth": 1.6}
    for colour, marker, dash in zip(
        [BLUE, RED, GREEN, "black", ORANGE, PINK, SKY, "0.55"],
        "os^DvPX*",
        ["-", "--", "-.", ":"] * 2,
        strict=True,
    )
]


def new_figure(panels: int) -> tuple[Figure, list[Axes]]:
    """For a screen, and no more than two wide, since it may be a phone's."""
    return new_grid(panels, 2, (4.0, 3.2) if panels > 2 else (4.4, 3.7), dpi=120)


def new_grid(
    panels: int, columns: int, size: tuple[float, float], dpi: int = 200
) -> tuple[Figure, list[Axes]]:
    """`size` is one panel's, in inches."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=dpi, layout="constrained")
    made = [figure.add_subplot(rows, columns, at + 1) for at in range(panels)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, made


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
