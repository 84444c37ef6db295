"""Pictures to a GIF or an MP4."""

import io
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import write_bytes
from rlhf_lab.core.imports import require

MAX_GIF_RATE = 50  # players slow faster GIFs right down
ENDED, ENDED_COLOUR = "The episode ended", "#24292f"


@contextmanager
def no_display() -> Iterator[None]:
    """For renderers: no window is ever opened, and there may be no screen or sound card."""
    wanted = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    wanted |= {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        wanted["MUJOCO_GL"] = "egl"
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def shrunk(picture: np.ndarray, pixels: int) -> np.ndarray:
    image = Image.fromarray(picture)
    image.thumbnail((pixels, pixels), Image.Resampling.BILINEAR, reducing_gap=1)
    return np.asarray(image)


def with_ending(pictures: list[np.ndarray], frames_per_second: float) -> list[np.ndarray]:
    """And then the last one for a second more, under a banner that says why the clip stops."""
    image = Image.fromarray(pictures[-1]).convert("RGB")
    draw, height = ImageDraw.Draw(image), max(12, image.width // 10)
    draw.rectangle((0, 0, image.width, height), ENDED_COLOUR)
    size = min(0.7 * height, image.width / 9.5)
    draw.text((image.width / 2, height / 2), ENDED, "white", anchor="mm", font_size=size)
    return pictures + [np.asarray(image)] * math.ceil(frames_per_second)


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise LabError(f"{path}: a video's name must end in .gif or .mp4.")
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "video")


def write_video(path: Path, pictures: list[np.ndarray], frames_per_second: float) -> None:
    encode = _mp4 if path.suffix.lower() == ".mp4" else gif
    write_bytes(path, encode(pictures, frames_per_second))


def gif(pictures: list[np.ndarray], frames_per_second: float, rest_seconds: float = 0) -> bytes:
    """It loops, after resting on its last picture."""
    stride = int(np.ceil(frames_per_second / MAX_GIF_RATE))
    octree = Image.Quantize.FASTOCTREE  # five times as fast as the default way to pick colours
    first, *others = (Image.fromarray(p).quantize(method=octree) for p in pictures[::stride])
    each, buffer = 1000 * stride / frames_per_second, io.BytesIO()
    durations = [each] * len(others) + [each + 1000 * rest_seconds]
    first.save(buffer, "GIF", save_all=True, append_images=others, duration=durations, loop=0)
    return buffer.getvalue()


def _mp4(pictures: list[np.ndarray], frames_per_second: float) -> bytes:
    height, width, _ = pictures[0].shape
    with TemporaryDirectory() as directory:
        path = Path(directory) / "video.mp4"
        writer = require("imageio_ffmpeg", "video").write_frames(
            str(path), (width, height), fps=frames_per_second, macro_block_size=2
        )
        writer.send(None)
        for picture in pictures:
            writer.send(np.ascontiguousarray(picture))
        writer.close()
        return path.read_bytes()
