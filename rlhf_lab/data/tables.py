"""Tables of text as people save them: CSV, TSV, JSON Lines or JSON, gzipped or not."""

import codecs
import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.files import write_text
from rlhf_lab.text.codec import normal_form

MAX_BYTES = 2**30
DELIMITERS = "\t,;"
HEADER_WITHIN = 20  # lines; titles may come before it
MARKS = {  # the longer first, since UTF-32's begins like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


@dataclass(frozen=True)
class Column:
    names: Sequence[str]  # what it may be called, the likeliest first
    option: str | None  # the setting that names it; None if it may be absent

    def among(self, keys: Sequence[str]) -> str | None:
        by_name = {_plain(key): key for key in reversed(keys)}
        return next((by_name[name] for name in map(_plain, self.names) if name in by_name), None)


@dataclass(frozen=True)
class Row:
    where: str  # the file and the line, for messages
    values: tuple[Any, ...]

    def text(self, column: int) -> str:
        value = self.values[column]
        if isinstance(value, list | dict):
            raise LabError(f"{self.where}: expected text, not {json.dumps(value)[:40]}.")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return "" if value is None else normal_form(str(value)).strip()


def read_text(path: Path) -> str:
    """In UTF-8, UTF-16, UTF-32 or Windows-1252. Every line ends with a line feed alone."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise LabError(f"{path} cannot be read: {first_line(error)}") from error
    if len(data) > MAX_BYTES:
        raise LabError(f"{path} is larger than 1 GiB, the most that is read.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise LabError(f"{path}, line {line}: this is not text. Save it as UTF-8.") from error
    if "\0" in text:
        raise LabError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_table(path: Path, columns: Sequence[Column]) -> list[Row]:
    """The given columns of every row that is not empty."""
    text = read_text(path)
    rows = list((_json_rows if is_json(path, text) else _delimited_rows)(path, text, columns))
    if not rows:
        raise LabError(f"{path} has no rows.")
    return rows


def is_json(path: Path, text: str) -> bool:
    return ".json" in "".join(path.suffixes).lower() or text.lstrip().startswith(("{", "[{"))


def json_records(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Where each record is, and the record: a line each, or in one list, or in one object by id."""
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        lines = [(at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip()]
        # Unless something follows a whole value, this may be one record over many lines.
        one_record = getattr(error, "msg", "") != "Extra data"
        if lines and one_record and (lines[0][1].strip() == "{" or lines[0][1].lstrip()[0] == "["):
            raise _not_json(f"{path}, line {getattr(error, 'lineno', 1)}", error) from error
        for at, line in lines:
            try:
                yield f"{path}, line {at}", json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(f"{path}, line {at}", error) from error
        return
    if isinstance(whole, list):
        yield from ((f"{path}, record {at}", record) for at, record in enumerate(whole, 1))
    elif isinstance(whole, dict) and all(isinstance(record, dict) for record in whole.values()):
        yield from ((f"{path}, record {key}", record) for key, record in whole.items())
    else:
        yield f"{path}, line 1", whole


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


def _encoding(data: bytes) -> str:
    for mark, encoding in MARKS.items():
        if data.startswith(mark):
            return encoding
    if data[:4].count(0) == 2:  # ASCII letters, two bytes each
        return "utf-16-le" if data[0] else "utf-16-be"
    # A damaged UTF-8 file is not Windows-1252: reading it so would garble all the rest.
    decoded = data.decode(errors="surrogateescape")
    if decoded.encode(errors="ignore").isascii() and not data.isascii():
        return "cp1252"
    return "utf-8"


def _json_rows(path: Path, text: str, columns: Sequence[Column]) -> Iterator[Row]:
    for where, record in json_records(path, text):
        if not isinstance(record, dict):
            raise LabError(f"{where}: expected an object, not {json.dumps(record)[:40]}.")
        keys = _find(columns, list(record), where)
        yield Row(where, tuple(None if key is None else record[key] for key in keys))


def _delimited_rows(path: Path, text: str, columns: Sequence[Column]) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    lines = [f"{line}\n" for line in text.split("\n")]
    first, delimiter, header = _header(path, lines, columns)
    places = [key and header.index(key) for key in _find(columns, header, f"{path}, line {first}")]
    while first < len(lines):
        where = f"{path}, line {first + 1}"
        cells, taken = _record(lines, first, delimiter, len(header), where)
        first += taken
        if not any(map(str.strip, cells)):
            continue
        if any(map(str.strip, cells[len(header) :])):
            raise LabError(f"{where} has {len(cells)} cells, but the header has {len(header)}.")
        cells += [""] * (len(header) - len(cells))
        yield Row(where, tuple(cells[at] if isinstance(at, int) else None for at in places))


def _record(
    lines: list[str], first: int, delimiter: str, width: int, where: str
) -> tuple[list[str], int]:
    """The cells of the record that starts at this line, and how many lines it takes."""
    rest = (lines[at] for at in range(first, len(lines)))
    reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
    bare = lines[first].rstrip("\n").split(delimiter)
    # Many programs write TSV without quoting, and then a quotation mark is only that.
    whole_as_it_is = delimiter == "\t" and len(bare) == width
    try:
        cells = next(reader)
    except csv.Error as error:
        if whole_as_it_is:
            return bare, 1
        raise LabError(f"{where}: a quotation mark is not closed, or not doubled.") from error
    swallowed = reader.line_num > 1 and any("\t" in cell for cell in cells)
    return (bare, 1) if whole_as_it_is and swallowed else (cells, reader.line_num)


def _header(path: Path, lines: list[str], columns: Sequence[Column]) -> tuple[int, str, list[str]]:
    """Its line, delimiter and names: the first that has the most of the columns."""
    options = [
        (at, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for at, line in enumerate(lines[:HEADER_WITHIN], 1)
        if line.strip()
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True)
    ]
    if not options:
        raise LabError(f"{path} has no rows.")
    return max(options, key=lambda o: sum(bool(c.option and c.among(o[2])) for c in columns))


def _find(columns: Sequence[Column], keys: list[str], where: str) -> list[str | None]:
    found = [column.among(keys) for column in columns]
    for column, key in zip(columns, found, strict=True):
        if key is None and column.option:
            cure = f" Name it with {column.option}." if column.option.startswith("env.") else ""
            present = ", ".join(repr(key[:30]) for key in keys[:8])
            raise LabError(f"{where}: there is no {column.names[0]!r} among {present}.{cure}")
        if key is not None and keys.count(key) > 1:
            raise LabError(f"{where}: two columns are called {key!r}.")
    return found


def _plain(name: str) -> str:
    return "_".join(normal_form(name).casefold().split())


def _not_json(where: str, error: Exception) -> LabError:
    return LabError(f"{where} is not valid JSON: {getattr(error, 'msg', 'it is too deep')}.")
