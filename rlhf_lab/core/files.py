"""Files that are either whole or absent, whenever the process dies."""

import csv
import io
import json
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from rlhf_lab.core.errors import LabError

ANSWERS = "answers.sqlite"  # in a run's folder: what people were asked, and said
LOG = "train.log"


def check_output_path(path: Path | None) -> None:
    """Refuse a file that the user has named before the work for it is done."""
    if path is not None and (path.is_dir() or not path.resolve().parent.is_dir()):
        raise LabError(f"{path} cannot be written: name a file in a folder that exists.")


def keep_private(path: Path) -> None:
    """Lets only its owner read a file, which is created if need be."""
    try:
        if not path.exists():
            path.touch(0o600)
        path.chmod(0o600)
    except OSError as error:
        raise LabError(f"{path} cannot be kept from other users: {error.strerror}.") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """What is put into the folder that it yields replaces `path`, unless that is nothing."""
    partial = path.with_name(f".{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
        if any(partial.iterdir()):
            shutil.rmtree(path, ignore_errors=True)
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))  # JSON can hold half of a surrogate pair


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """For spreadsheets: a text that one would take for a formula gets a quote before it."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith((*"=+-@",)) else cell
            for cell in row.values()
        )
    write_text(path, buffer.getvalue())


def strict_json(values: dict[str, Any], indent: int | None = None) -> str:
    """A flat dict as JSON, which has no NaN or infinity: those become null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in values.items()
    }
    return json.dumps(finite, indent=indent, allow_nan=False)
