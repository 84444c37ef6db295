"""Users' `.npz` files. Nothing in them is ever unpickled."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError, first_line

MAX_BYTES = 2**33  # unpacked
DAMAGE = (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error, RuntimeError)
NO_PICKLES = "which is never loaded, as that could run code. Save plain arrays with numpy.savez."


class Arrays:
    def __init__(self, archive: Any, needed: str) -> None:
        self.archive, self.needed, self.names = archive, needed, list(archive.files)
        self.used: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.archive.files

    def __getitem__(self, name: str) -> np.ndarray:
        return numbers(self.raw(name), name)

    def account(self) -> tuple[list[str], list[str]]:
        """The arrays that have been read, and the others."""
        return sorted(self.used - {"format"}), sorted({*self.names} - self.used)

    def parts(self, name: str) -> list[str]:
        """The arrays that hold `name`: itself, or for a dict, each NAME.KEY."""
        return [one for one in self.archive.files if one.startswith(f"{name}.")] or [name]

    def raw(self, name: str) -> np.ndarray:
        """It may hold strings."""
        if name not in self:
            if any(member.endswith(".pkl") for member in self.archive.files):
                raise LabError(f"the file holds a pickle, {NO_PICKLES}")
            found = ", ".join(self.archive.files) or "nothing"
            raise LabError(f"it needs the arrays {self.needed}, but holds {found}.")
        self.used.add(name)
        try:
            return np.asarray(self.archive[name])
        except ValueError as error:
            if "pickle" in str(error):
                raise LabError(f"{name} is a pickled object array, {NO_PICKLES}") from error
            raise


@contextmanager
def open_arrays(path: Path, needed: str, newest_format: int) -> Iterator[Arrays]:
    """Its errors begin in lower case, for the caller to say which file is meant."""
    with path.open("rb") as file:
        start = file.read(2)
    if not start:
        raise LabError("the file is empty.")
    if start.startswith(b"\x80") or path.suffix in (".pkl", ".pickle"):
        raise LabError(f"the file is a pickle, {NO_PICKLES}")
    if start != b"PK":
        raise LabError("the file is not an .npz archive. Make one with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
                raise LabError("its arrays are larger than 8 GiB, the most that is read.")
            arrays = Arrays(archive, needed)
            if "format" in arrays and (arrays["format"] > newest_format).any():
                raise LabError(
                    "the file has a newer format than this version reads. Upgrade rlhf-lab."
                )
            yield arrays
    except DAMAGE as error:
        raise LabError(f"the file is damaged ({first_line(error)}).") from error


def digest_arrays(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def pack_arrays(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise LabError(f"{name} must hold numbers, not {values.dtype}.")
    return values
