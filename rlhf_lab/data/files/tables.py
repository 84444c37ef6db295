"""Finding columns in a table by name, and saying what was read."""

import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.data.files.records import Record, Table, excerpt, plain_name
from rlhf_lab.data.files.sources import open_table
from rlhf_lab.text.codec import normal_form

log = logging.getLogger(__name__)

SAMPLE = 1000  # the first records, which show what columns a table has
THUMBS = dict.fromkeys(["true", "up", "thumbs_up", "yes", "good"], 1.0)
THUMBS |= dict.fromkeys(["false", "down", "thumbs_down", "no", "bad"], 0.0)
Key = tuple[str, ...]  # a column, and the path to a field within it


@dataclass(frozen=True)
class Column:
    names: Sequence[str]  # what it may be called, the likeliest first; a.b is a field within a
    option: str | None = None  # the setting that names it; None if it may be absent

    def key(self, keys: Iterable[str]) -> Key | None:
        """What these call it."""
        by_name = {plain_name(key): key for key in reversed(list(keys))}
        for name in self.names:
            for head, *rest in [name], name.split("."):
                if (key := by_name.get(plain_name(head))) is not None:
                    return key, *rest
        return None

    def value(self, fields: Any, default: Any = None) -> Any:
        """Its value in an object that has it, or else the default."""
        key = self.key(fields) if isinstance(fields, dict) else None
        return fields[key[0]] if key else default


@dataclass(slots=True)
class Row:
    where: str  # the file and the line, for messages
    line: int
    values: list[Any]  # None where a value is missing
    keys: Sequence[Key | None]  # what the record calls each; None where it has no such column
    number: int = 0

    def text(self, column: int) -> str:
        return cell_text(self.values[column], self.where).strip()


@dataclass
class Reading:
    """What was made of a source. Every command that reads one prints it."""

    source: str
    rows: int = 0
    encoding: str | None = None
    used: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)  # such as 3 "rows have no answer"

    def __str__(self) -> str:
        guessed = self.encoding and not self.encoding.startswith("utf")
        decoded = f" as {self.encoding}" if self.encoding else ""
        decoded += " (if that garbles the text, set the encoding option)" if guessed else ""
        lines = [f"{Path(self.source).name}: read {self.rows:,} rows{decoded}."]
        if self.used:
            lines += [f"Used {', '.join(self.used)}. Ignored {_listed(self.ignored) or 'nothing'}."]
        lines += [f"{what[0].upper()}{what[1:]}: {n:,}." for what, n in self.notes.items() if n]
        return " ".join(lines)


class Picker:
    """Takes some columns out of records, which need not all have the same fields."""

    def __init__(self, columns: Sequence[Column], ignore: Collection[str] = ()) -> None:
        self.columns, self.ignore = columns, set(map(plain_name, ignore))
        self.found: dict[tuple[str, ...], list[Key | None]] = {}
        self.present: dict[tuple[str, ...], list[tuple[int, Key]]] = {}

    def open(self, source: Any, encoding: str | None = None) -> Table:
        """The source as a table that has the needed columns."""
        table = open_table(source, self.fit, encoding)
        self.check(table, first_records(table))
        return table

    def __call__(self, record: Record, number: int = 0) -> Row:
        if (keys := self.found.get(names := tuple(fields := as_object(record).fields))) is None:
            keys = self.found[names] = self._keys(names)
            self.present[names] = [(at, key) for at, key in enumerate(keys) if key]
        values: list[Any] = [None] * len(keys)
        for at, key in self.present[names]:
            plain = type(value := fields[key[0]]) is str and len(key) == 1
            values[at] = value if plain else value_at(fields, key)
        return Row(record.where, record.line, values, keys, number)

    def takes(self, name: str) -> bool:
        return any(self._keys([name]))

    def fit(self, names: Sequence[str]) -> float:
        """The share of the needed columns that are among these."""
        keys = zip(self.columns, self._keys(names), strict=True)
        present = [key is not None for column, key in keys if column.option]
        return sum(present) / len(present)

    def check(self, table: Table, sample: Sequence[Record]) -> None:
        """The needed columns must be in some of these records, and none may be there twice."""
        where, rows = table.header or sample[0].where, [self(record) for record in sample]
        table.needed = frozenset(key[0] for keys in self.found.values() for key in keys if key)
        for at, column in enumerate(self.columns):
            found = [(key, row.values[at]) for row in rows if (key := row.keys[at])]
            keys = {key[0] for key, value in found if len(key) == 1 or value is not None}
            if column.option and not keys:
                settable = column.option.startswith(("env.", "--")) or "=" in column.option
                cure = f" Name it with {column.option}." if settable else ""
                present = _listed([repr(name) for name in names_in(sample)])
                raise LabError(f"{where}: there is no {column.names[0]!r} among {present}.{cure}")
            if twice := table.duplicate_names & keys:
                raise LabError(f"{where}: two columns are called {min(twice)!r}.")

    def reading(self, table: Table, rows: int) -> Reading:
        """Of the records so far."""
        keys = dict.fromkeys(key for keys in self.found.values() for key in keys if key)
        names = dict.fromkeys(name for names in self.found for name in names)
        ignored = [name for name in names if name.strip() and all(name != key[0] for key in keys)]
        notes = Counter({"repeated headers skipped": table.repeated_headers})
        return Reading(table.name, rows, table.encoding, list(map(".".join, keys)), ignored, notes)

    def _keys(self, names: Sequence[str]) -> list[Key | None]:
        wanted = [name for name in names if plain_name(name) not in self.ignore]
        return [column.key(wanted) for column in self.columns]


def read_table(source: Any, columns: Sequence[Column], encoding: str | None = None) -> list[Row]:
    """The given columns of every row that is not empty. It logs what was read."""
    pick = Picker(columns)
    rows = list(map(pick, table := pick.open(source, encoding)))
    log.info(pick.reading(table, len(rows)))
    return rows


def read_examples(path: Path, columns: dict[str, Column], encoding: str | None) -> list[Row]:
    """The same, where every row must fill in these columns. Errors call them by their keys."""
    rows = read_table(path, list(columns.values()), encoding)
    for row in rows:
        if empty := [name for at, name in enumerate(columns) if not row.text(at)]:
            raise LabError(f"{row.where} has no {empty[0]}.")
    return rows


def first_records(table: Table) -> list[Record]:
    if not (sample := [as_object(record) for record in islice(table, SAMPLE)]):
        raise LabError(f"{table.name} has no rows.")
    return sample


def names_in(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record.fields))


def as_object(record: Record) -> Record:
    if not isinstance(record.fields, dict):
        raise LabError(f"{record.where}: expected an object, not {excerpt(record.fields)}.")
    limits.COLUMNS.check(len(record.fields), record.where)
    return record


def cell_text(value: Any, where: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        if isinstance(value, list | dict | bytes):
            raise LabError(f"{where}: expected text, not {excerpt(value)}.")
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    limits.TEXT.check(len(value), where)
    return normal_form(value)


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "1", "1.0", "yes")


def number_of(value: Any, where: str) -> float:
    """A thumb is 1 or 0, and what is missing is NaN."""
    text = unicodedata.normalize("NFKC", cell_text(value, where)).strip()
    if plain_name(text) in ("", "n/a", "na", "null", "none", *THUMBS):
        return THUMBS.get(plain_name(text), math.nan)
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise LabError(f"{where}: the comma in {text} could mark thousands or decimals.")
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise LabError(f"{where}: expected a number or a thumb, not {text[:40]!r}.") from None


def value_at(value: Any, key: Key) -> Any:
    """A step into a list takes a place in it, or else that field of each of its members."""
    for at, step in enumerate(key):
        if isinstance(value, dict):
            value = value[step] if step in value else Column([step]).value(value)
        elif isinstance(value, list) and step.removeprefix("-").isdecimal():
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return [value_at(one, key[at:]) for one in value] if isinstance(value, list) else None
    return None if isinstance(value, float) and math.isnan(value) else value  # as pandas has it


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(name[:32] for name in names[:12]) + more
