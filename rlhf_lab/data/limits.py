"""The most that is read. docs/data-formats.md states these, and a test holds it to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from rlhf_lab.core.errors import LabError

MIB, GIB = 2**20, 2**30


class Limit(NamedTuple):
    most: int
    unit: str
    cure: str

    def __str__(self) -> str:
        if not self.unit.startswith("bytes"):
            return f"{self.most:,} {self.unit}"
        size = f"{self.most // GIB} GiB" if self.most >= GIB else f"{self.most / MIB:g} MiB"
        return size + self.unit.removeprefix("bytes")

    def check(self, amount: float, where: object) -> None:
        if amount > self.most:
            raise LabError(f"{where} has more than {self}, the most that is read. {self.cure}")


ROWS = Limit(5_000_000, "rows", "Split it.")
VOTES = Limit(5_000_000, "votes", "Split it.")
COLUMNS = Limit(16_384, "columns", "Keep those that are needed.")  # as in Excel
CELLS = Limit(200_000_000, "cells", "Keep the columns that are needed.")
ANNOTATORS = Limit(25_000, "annotators", "If that column does not say who voted, ignore it.")
MODELS = Limit(1_000, "models", "Check that those columns name models, or rank fewer at once.")
TEXT = Limit(16_000_000, "characters in a text", "Shorten it.")
LINE = Limit(64 * MIB, "bytes in a line", "Shorten it, or give each record a line.")
FILE = Limit(16 * GIB, "bytes unpacked", "Split it.")
DOCUMENT = Limit(4 * GIB, "bytes in one JSON value", "Save it as JSON Lines.")
WORKBOOK = Limit(1 * GIB, "bytes unpacked", "Save its table as CSV.")
MERGED_CELLS = Limit(1_000_000, "merged or linked cells", "Save its table as CSV.")
ARRAYS = Limit(8 * GIB, "bytes of arrays", "Split it.")
# Real text shrinks to a fifth or so. A file under `SMALL` is read however well it is packed.
PACKING = Limit(200, "times its packed size", "Unpack it first.")
SMALL = 16 * MIB


@contextmanager
def memory_for(what: object, needed: int = 0) -> Iterator[None]:
    """Refuses what would take more bytes than are free, or turns out to under a cap."""
    if needed > (free := psutil.virtual_memory().available):
        raise LabError(
            f"{what} needs about {needed / GIB:.1f} GiB of memory, and {free / GIB:.1f} GiB is "
            "free. Split it."
        )
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate memory" not in str(error):  # PyTorch's
            raise
        raise LabError(f"{what} does not fit in the memory that is free. Split it.") from None
