"""What every source of rows has in common, whatever its format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.text.codec import normal_form


class Record(NamedTuple):
    where: str  # the file and the line, for messages
    line: int  # from 1, as an editor or a spreadsheet shows it; in other formats, its number
    fields: Any  # by column; in a JSON file it may be any value


class Export(NamedTuple):
    suffix: str  # such as .csv or .jsonl.gz
    content: bytes


class Edited(NamedTuple):
    saved: Any  # as the source has it
    record: Record | None  # None for a title, a header or an empty line
    fields: Any  # the record's own, new ones, or None if it is dropped


# Given a record's number from 0, and the record: its own `fields`, new ones, or None to drop it.
Edit = Callable[[int, Record], Any]
HeaderScore = Callable[[Sequence[str]], float]  # how like the wanted header some names are


class Table(ABC):
    """Records that can be read again and again. To read a new format, subclass this."""

    name: str
    encoding: str | None = None
    header: str | None = None  # where the columns are named, if not in each record
    duplicate_names: frozenset[str] = frozenset()
    needed: frozenset[str] = frozenset()  # the columns that are read
    repeated_headers = 0
    stamps: Sequence[tuple[Path, Any]] = ()  # its files, and the `stamp` of each when it was read

    @abstractmethod
    def entries(self) -> Iterator[tuple[Any, Record | None]]:
        """Each part of the source as it was saved, and its record. A title has none."""

    def __iter__(self) -> Iterator[Record]:
        for number, record in enumerate((record for _, record in self.entries() if record), 1):
            limits.ROWS.check(number, self.name)
            yield record

    def export(self, edit: Edit, added: str | None = None) -> Export:
        """A file of the edited records, which may all have gained the column `added`."""
        if changed := [path for path, then in self.stamps if stamp(path) != then]:
            raise LabError(f"{changed[0]} has changed since it was read. Read it again.")
        numbers = count()
        entries = (Edited(saved, r, r and edit(next(numbers), r)) for saved, r in self.entries())
        return self.write(entries, added)

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        """A file of the same kind, or else JSON Lines."""
        return Export(".jsonl", json_lines(e.fields for e in entries if e.fields is not None))

    def joins(self, other: "Table") -> bool:
        """Whether `write` also takes the other's entries, after its own."""
        return False


def stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def json_lines(records: Iterable[Any]) -> bytes:
    return b"".join(as_json(record).encode(errors="backslashreplace") + b"\n" for record in records)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def excerpt(value: Any) -> str:
    return as_json(value)[:40]


def plain_name(name: str) -> str:
    return "_".join(normal_form(name).casefold().replace("-", " ").split())
