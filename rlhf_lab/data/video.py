"""Pictures to a GIF or an MP4."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.imports import require

MAX_GIF_RATE = 50  # players slow faster GIFs right down


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise LabError(f"{path}: a video's name must end in .gif or .mp4.")
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "video")


def write_video(path: Path, pictures: list[np.ndarray], frames_per_second: float) -> None:
    with atomic_write(path) as file:
        if path.suffix.lower() == ".mp4":
            file.write(_mp4(pictures, frames_per_second))
        else:
            stride = int(np.ceil(frames_per_second / MAX_GIF_RATE))
            first, *rest = map(Image.fromarray, pictures[::stride])
            duration = 1000 * stride / frames_per_second
            first.save(file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)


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
