"""What every source of rows has in common, whatever its format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from rlhf_lab.text.codec import normal_form


class Record(NamedTuple):
    where: str  # the file and the line, for messages
    line: int  # from 1, as an editor or a spreadsheet shows it; in other formats, its number
    fields: Any  # by column; in a JSON file it may be any value


class Export(NamedTuple):
    suffix: str  # such as .csv or .jsonl.gz
    content: bytes


# Given a record's number from 0, and the record: its own `fields`, new ones, or None to drop it.
Edit = Callable[[int, Record], Any]
HeaderScore = Callable[[Sequence[str]], float]  # how like the wanted header some names are


class Table(ABC):
    """Records that can be read again and again. To read a new format, subclass this."""

    name: str
    encoding: str | None = None
    header: str | None = None  # where the columns are named, if not in each record
    duplicate_names: frozenset[str] = frozenset()
    repeated_headers = 0

    @abstractmethod
    def entries(self) -> Iterator[tuple[Any, Record | None]]:
        """Each part of the source as it was saved, and its record. A title has none."""

    def __iter__(self) -> Iterator[Record]:
        return (record for _, record in self.entries() if record)

    def export(self, edit: Edit) -> Export:
        """A file of the edited records: of the same kind, or else JSON Lines."""
        return Export(".jsonl", json_lines(self._edited_fields(edit)))

    def _edited(self, edit: Edit) -> Iterator[tuple[Any, Record | None, Any]]:
        """The entries that stay, each with its new fields if they change."""
        numbers = count()
        for saved, record in self.entries():
            if record is None or (fields := edit(next(numbers), record)) is record.fields:
                yield saved, record, None
            elif fields is not None:
                yield saved, record, fields

    def _edited_fields(self, edit: Edit) -> list[Any]:
        return [fields or record.fields for _, record, fields in self._edited(edit) if record]


def json_lines(records: Iterable[Any]) -> bytes:
    return b"".join(as_json(record).encode(errors="backslashreplace") + b"\n" for record in records)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def excerpt(value: Any) -> str:
    return as_json(value)[:40]


def plain_name(name: str) -> str:
    return "_".join(normal_form(name).casefold().replace("-", " ").split())
