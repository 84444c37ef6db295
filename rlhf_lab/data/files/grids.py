"""Rows of cells under a header, and CSV and TSV files."""

import csv
import math
import re
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.data.files.records import Edited, Export, HeaderScore, Record, Table, plain_name
from rlhf_lab.data.files.text_files import TextStream, ended, line_end, plain_line

DELIMITERS = "\t,;|"
HEADER_WITHIN = 20  # lines; titles may come before it
MAX_HEADER = 2**20  # characters


@dataclass(slots=True)
class Line:
    """A row as it was saved."""

    number: int
    cells: list[Any]
    text: str = ""
    names: Sequence[str] = ()  # in the header above it
    is_header: bool = False


class Grid(Table):
    """Titles, empty rows and the headers of appended files are no records."""

    def _name_columns(self, names: Sequence[str], line: int) -> None:
        limits.COLUMNS.check(len(names), self.name)
        self.names, self.header_line = list(names), line
        self.header = f"{self.name}, line {line}"
        self.duplicate_names = frozenset(name for name, n in Counter(names).items() if n > 1)

    @abstractmethod
    def _lines(self) -> Iterator[Line]: ...

    def entries(self) -> Iterator[tuple[Line, Record | None]]:
        names, self.repeated_headers, size = self.names, 0, 0
        header = {plain_name(name) for name in names}
        for line in self._lines():
            cells, where = line.cells, f"{self.name}, line {line.number}"
            line.names, line.is_header = names, line.number == self.header_line
            filled = _filled(cells)
            if line.number <= self.header_line or not filled:
                yield line, None
            elif len(header) > 1 and _is_header(cells, header):
                names, line.is_header = [str(cell) for cell in cells], True  # perhaps reordered
                self.repeated_headers += 1
                yield line, None
            elif filled > len(names):
                raise LabError(f"{where} has {len(cells)} cells, but the header has {len(names)}.")
            else:
                limits.CELLS.check(size := size + len(names), self.name)
                yield (
                    line,
                    Record(where, line.number, dict(zip_longest(names, cells[: len(names)]))),
                )


class Delimited(Grid):
    def __init__(self, file: TextStream, fit: HeaderScore) -> None:
        self.file, self.name, self.encoding = file, str(file.path), file.encoding
        csv.field_size_limit(limits.TEXT.most)
        best, widest = None, 0
        for at, line, delimiter, names in self._possible_headers():
            widest = max(widest, len(names))
            score = fit(names) if len(names) <= limits.COLUMNS.most else 0
            if best is None or score > best[0]:
                best = score, at, line, delimiter, names
            if score == 1:
                break
        if best is None:
            raise LabError(f"{self.name} has no rows.")
        score, at, line, self.delimiter, names = best
        limits.COLUMNS.check(widest if score == 0 else len(names), self.name)
        self._name_columns(names, at)
        # Unless the header has them too, spaces after a delimiter may be a cell's indentation.
        self.spaced = f"{self.delimiter} " in line
        self.spaced_quote = re.compile(rf'(^|{re.escape(self.delimiter)}) +"(?!")')

    def joins(self, other: Table) -> bool:
        def form(table: Delimited) -> Any:
            return (
                table.names,
                table.delimiter,
                table.encoding,
                table.spaced,
                table.repeated_headers,
            )

        return isinstance(other, Delimited) and form(other) == form(self) and not form(self)[-1]

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        def lines() -> Iterator[str]:
            for line, record, fields in entries:
                if record is None:
                    yield (
                        self._rewritten(line, {}, added) if added and line.is_header else line.text
                    )
                elif fields is record.fields:
                    yield line.text
                elif fields is not None:
                    changes = {n: fields[n] for n, old in record.fields.items() if fields[n] != old}
                    yield self._rewritten(line, changes, fields[added] if added else None)

        return Export(self.file.suffix, self.file.encode(ended(lines())))

    def _rewritten(self, line: Line, changes: dict[str, Any], added: Any) -> str:
        """Cells that stay, or only change places, keep their quotation marks and spaces."""
        text, mark = line.text.rstrip("\r\n"), re.escape(self.delimiter)
        cell = rf'(?:^|{mark})((?:\ufeff? *"(?:[^"]++|"")*+")?[^{mark}]*)'
        saved = re.findall(cell, text) if '"' in text else text.split(self.delimiter)
        if line.cells and len(saved) != len(line.cells):
            saved = [self._cell(one) for one in line.cells]
        as_saved = {v: one.lstrip("\ufeff") for v, one in zip(line.cells, saved, strict=False)}
        saved += [""] * (len(line.names) - len(saved))
        columns = {name: at for at, name in enumerate(line.names)}
        for name, value in changes.items():
            saved[columns[name]] = as_saved.get(value) or self._cell(value)
        if added is not None:
            saved[len(line.names) :] = [" " * self.spaced + self._cell(added)]
        return self.delimiter.join(saved) + line_end(line.text)

    def _cell(self, value: Any) -> str:
        text = (
            str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
        )
        plain = not any(mark in text for mark in (self.delimiter, '"', "\n", "\r"))
        return text if plain else '"' + text.replace('"', '""') + '"'

    def _possible_headers(self) -> Iterator[tuple[int, str, str, list[str]]]:
        for at, whole in enumerate(islice(self.file.lines(), HEADER_WITHIN), 1):
            if (line := whole[:MAX_HEADER]).strip() and not re.fullmatch(r"sep=.\n", line):
                for mark in sorted(DELIMITERS, key=line.count, reverse=True):
                    if mark != "|" or mark in line:
                        names = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
                        yield at, line, mark, names

    def _lines(self) -> Iterator[Line]:
        lines, ahead, number = self.file.saved_lines(), deque[str](), 1

        def feed(taken: list[str]) -> Iterator[str]:
            yield plain_line(taken[0])
            while line := ahead.popleft() if ahead else next(lines, ""):
                taken.append(line)
                yield plain_line(line)

        while first := ahead.popleft() if ahead else next(lines, ""):
            plain = '"' not in first and not self.spaced and len(first) < limits.TEXT.most
            if plain and number > self.header_line:  # most lines, and quicker than a csv.reader
                yield Line(number, plain_line(first)[:-1].split(self.delimiter), first)
                number += 1
                continue
            taken, cells = [first], list[str]()
            if number > self.header_line:
                cells, count = self._cells(feed(taken), plain_line(first), number)
                ahead.extendleft(reversed(taken[count:]))
                del taken[count:]
            yield Line(number, cells, "".join(taken))
            number += len(taken)

    def _cells(self, lines: Iterator[str], first: str, number: int) -> tuple[list[str], int]:
        """Of the row that starts with the `first` of these lines, and how many lines it takes."""
        spaced = self.spaced or bool(self.spaced_quote.search(first))
        reader = csv.reader(lines, delimiter=self.delimiter, strict=True, skipinitialspace=spaced)
        # Many programs write TSV without quoting, and then a quotation mark is only that.
        bare = first[:-1].split("\t")
        unquoted_tsv = self.delimiter == "\t" and len(bare) == len(self.names)
        try:
            cells = next(reader)
        except csv.Error as error:
            if unquoted_tsv:
                return bare, 1
            if "field limit" in str(error):
                limits.TEXT.check(math.inf, f"{self.name}, line {number}")
            raise LabError(
                f"{self.name}, line {number}: a quotation mark is not closed, or not doubled."
            ) from error
        swallowed = reader.line_num > 1 and any("\t" in cell for cell in cells)
        return (bare, 1) if unquoted_tsv and swallowed else (cells, reader.line_num)


def _filled(cells: list[Any]) -> int:
    """How many there are, up to the last that is not empty."""
    count = len(cells)
    while count and (cells[count - 1] is None or not str(cells[count - 1]).strip()):
        count -= 1
    return count


def _is_header(cells: list[Any], header: set[str]) -> bool:
    for cell in cells:
        if plain_name(str(cell or "")[:200]) not in header:
            return False
    return header == {plain_name(str(cell or "")) for cell in cells}
