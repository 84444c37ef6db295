"""Users' `.npz` files. Nothing in them is ever unpickled."""

import hashlib
import io
import math
import zipfile
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.data import limits

COPIES = 3  # of the arrays, at the most, while they are encoded
DAMAGE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)
NO_PICKLES = "which is never loaded, as that could run code. Save plain arrays with numpy.savez."


def read_arrays(
    path: Path, newest_format: int, names: Collection[str] = ()
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays of these `names`, or all but pickles, and the names of the rest.

    A dict's arrays are NAME.KEY. Errors begin in lower case, for the caller to name the file.
    """
    with path.open("rb") as file:
        start = file.read(2)
    if start.startswith(b"\x80") or path.suffix in (".pkl", ".pickle"):
        raise LabError(f"the file is a pickle, {NO_PICKLES}")
    if start != b"PK":
        problem = "not an .npz archive. Make one with numpy.savez" if start else "empty"
        raise LabError(f"the file is {problem}.")
    name, arrays = "", {}
    try:
        with np.load(path, allow_pickle=False) as archive:
            if any(name.endswith(".pkl") for name in archive.files):
                raise LabError(f"the file holds a pickle, {NO_PICKLES}")
            found, wanted = archive.files, {*names, "format"}
            sizes: dict[str, int] = {}
            for name, member in zip(found, archive.zip.infolist(), strict=True):
                if not names or name.partition(".")[0] in wanted:
                    size, pickled = _header(archive.zip, member)
                    sizes |= {name: size} if names or not pickled else {}
            limits.ARRAYS.check(size := sum(sizes.values()), "it")
            with limits.memory_for("it", COPIES * size):
                for name in sizes:
                    arrays[name] = np.asarray(archive[name])
    except DAMAGE as error:
        if "pickle" in str(error):
            raise LabError(f"{name} is a pickled object array, {NO_PICKLES}") from error
        raise LabError(f"the file is damaged ({first_line(error)}).") from error
    if "format" in arrays and (numbers(arrays["format"], "format") > newest_format).any():
        raise LabError("the file has a newer format than this version reads. Upgrade rlhf-lab.")
    return arrays, sorted({*found} - {*arrays})


def _header(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[int, bool]:
    """The bytes that NumPy would allocate for an array, and whether it is pickled."""
    if not member.filename.endswith(".npy"):
        return member.file_size, False
    with archive.open(member) as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return math.prod(shape) * max(dtype.itemsize, 1), dtype.hasobject


def require_arrays(found: Collection[str], *needed: str) -> None:
    if not {*needed} <= {name.partition(".")[0] for name in found}:
        names = f"{', '.join(needed[:-1])} and {needed[-1]}"
        raise LabError(f"it needs the arrays {names}, but holds {', '.join(found) or 'nothing'}.")


def numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise LabError(f"{name} must hold numbers, not {values.dtype}.")
    return values


def digest_arrays(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def pack_arrays(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()
