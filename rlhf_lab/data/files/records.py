"""What every source of rows has in common, whatever its format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rlhf_lab.text.codec import normal_form


class Record(NamedTuple):
    where: str  # the file and the line, for messages
    line: int  # from 1, as an editor or a spreadsheet shows it; in other formats, its number
    fields: Any  # by column; in a JSON file it may be any value


# Given a record's number from 0, and the record: its own `fields`, new ones, or None to drop it.
Edit = Callable[[int, Record], Any]
Fit = Callable[[Sequence[str]], float]  # how much some names look like the header that is wanted


class Table(ABC):
    """Records that can be read again and again. To read a new format, subclass this."""

    name: str
    suffix = ".jsonl"  # of what `edited` gives
    encoding: str | None = None
    header: str | None = None  # where the columns are named, if not in each record
    twice: frozenset[str] = frozenset()  # names that several columns have
    repeated_headers = 0

    @abstractmethod
    def __iter__(self) -> Iterator[Record]: ...

    def edited(self, edit: Edit) -> bytes:
        """A file of the edited records: of the same kind, or else JSON Lines."""
        every = (edit(at, record) for at, record in enumerate(self))
        return json_lines(fields for fields in every if fields is not None)


def json_lines(records: Iterable[Any]) -> bytes:
    return b"".join(as_json(record).encode(errors="backslashreplace") + b"\n" for record in records)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def excerpt(value: Any) -> str:
    return as_json(value)[:40]


def plain_name(name: str) -> str:
    return "_".join(normal_form(name).casefold().replace("-", " ").split())
