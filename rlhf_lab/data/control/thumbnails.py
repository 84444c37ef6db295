"""Pictures of segments, made from their own numbers, for when there is no simulator to film."""

from typing import NamedTuple

import numpy as np

from rlhf_lab.core.records import Segments
from rlhf_lab.data.control.video import ENDED, ENDED_COLOUR, gif, with_ending

MOST_TRACES = 48, 16  # of observations and of actions
WIDTH, HEIGHT, LEFT, RIGHT = 440, 34, 64, 64
COLOURS = "#0072B2", "#D55E00"


class Picture(NamedTuple):
    content: bytes
    media_type: str


def thumbnails(pair: Segments) -> list[Picture]:
    """The frames of pixel observations; or else a trace of each feature, on a scale for both."""
    ended = [False, False] if pair.terminated is None else pair.terminated.tolist()
    obs, mask = pair.observations().cpu().numpy(), pair.mask.cpu().numpy()
    if obs.ndim == 5:
        frames = np.moveaxis(obs, 2, -1) if obs.shape[2] == 3 else obs[:, :, -1]
        clips = [list(frames[side][mask[side]]) for side in range(2)]
        clips = [with_ending(c, 10) if end else c for c, end in zip(clips, ended, strict=True)]
        return [Picture(gif(clip, 10), "image/gif") for clip in clips]
    action = pair.action.cpu().numpy().reshape(*mask.shape, -1)
    traces = [
        (f"{name} {at}", values[..., at].astype(float), colour)
        for name, values, most, colour in zip(
            ("obs", "action"), (obs, action), MOST_TRACES, COLOURS, strict=True
        )
        for at in range(min(most, values.shape[-1]))
    ]
    hidden = obs.shape[-1] + action.shape[-1] - len(traces)
    drawn = (_svg(traces, mask, side, hidden, ended[side]) for side in range(2))
    return [Picture(svg.encode(), "image/svg+xml") for svg in drawn]


def _svg(
    traces: list[tuple[str, np.ndarray, str]], mask: np.ndarray, side: int, hidden: int, ended: bool
) -> str:
    steps = np.flatnonzero(mask[side])
    across = LEFT + (WIDTH - LEFT - RIGHT) * steps / max(1, mask.shape[1] - 1)
    parts = []
    for row, (name, values, colour) in enumerate(traces):
        low, high, base = values[mask].min(), values[mask].max(), HEIGHT * (row + 1) - 6
        down = base - (HEIGHT - 12) * (values[side, steps] - low) / (high - low or 1)
        points = [f"{x:.0f},{y:.1f}" for x, y in zip(across, down, strict=True)]
        dots = "".join(f"M{point}h0" for point in points) if len(points) <= 25 else ""
        parts.append(
            f'<rect x="{LEFT - 4}" y="{base - HEIGHT + 9}" width="{WIDTH - LEFT - RIGHT + 8}" '
            f'height="{HEIGHT - 6}" fill="#f3f5f7"/><text y="{base - 7}">{name}</text>'
            f'<g fill="none" stroke="{colour}" stroke-width="2" stroke-linecap="round">'
            f'<path d="M{"L".join(points)}"/><path d="{dots}" stroke-width="5"/></g>'
            f'<g font-size="10" transform="translate({WIDTH - RIGHT + 10})">'
            f'<text y="{base - 15}">{high:.3g}</text><text y="{base}">{low:.3g}</text></g>'
        )
    height = HEIGHT * (len(traces) + bool(hidden))
    if hidden:
        parts.append(f'<text x="{LEFT}" y="{height - 12}">and {hidden:,} more, not shown</text>')
    if ended:
        parts.append(
            f'<path d="M{across[-1]:.0f},0V{height}" stroke="{ENDED_COLOUR}" stroke-width="2"/>'
            f'<rect y="{height}" width="{WIDTH}" height="{HEIGHT}" fill="{ENDED_COLOUR}"/>'
            f'<text x="{LEFT}" y="{height + 22}" font-size="16" fill="white">{ENDED}</text>'
        )
        height += HEIGHT
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    style = 'font-family="sans-serif" font-size="12" fill="#57606a"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(parts)}</svg>'
