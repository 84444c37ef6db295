"""Rows of cells under a header: CSV, TSV and Excel workbooks."""

import csv
import io
import re
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import require
from rlhf_lab.data.files.records import Edit, Export, HeaderScore, Record, Table, plain_name
from rlhf_lab.data.files.text_files import MAX_LINE, TextStream, plain_line

DELIMITERS = "\t,;|"
HEADER_WITHIN = 20  # lines; titles may come before it


class Grid(Table):
    """Titles, empty rows and the headers of appended files are no records."""

    def _name_columns(self, names: Sequence[str], line: int) -> None:
        self.names, self.header_line = list(names), line
        self.header = f"{self.name}, line {line}"
        self.duplicate_names = frozenset(name for name, n in Counter(names).items() if n > 1)

    @abstractmethod
    def _rows(self) -> Iterator[tuple[int, list[Any], Any]]:
        """Each row's line, cells and saved form."""

    def entries(self) -> Iterator[tuple[Any, Record | None]]:
        names, self.repeated_headers = self.names, 0
        header = {plain_name(name) for name in names}
        for line, cells, saved in self._rows():
            filled = [at for at, cell in enumerate(cells) if cell is not None and str(cell).strip()]
            if line <= self.header_line or not filled:
                yield saved, None
            elif len(header) > 1 and _is_header(cells, header):
                names = [str(cell) for cell in cells]  # perhaps in another order
                self.repeated_headers += 1
                yield saved, None
            elif filled[-1] >= len(names):
                raise LabError(
                    f"{self.name}, line {line} has {len(cells)} cells, "
                    f"but the header has {len(names)}."
                )
            else:
                fields = dict(zip_longest(names, cells[: len(names)]))
                yield saved, Record(f"{self.name}, line {line}", line, fields)

    def _cells_of(self, fields: dict[str, Any]) -> list[Any]:
        return [fields[name] for name in (self.names if self.duplicate_names else fields)]


class Delimited(Grid):
    def __init__(self, file: TextStream, fit: HeaderScore) -> None:
        self.file, self.name, self.encoding = file, str(file.path), file.encoding
        csv.field_size_limit(MAX_LINE)
        candidates = [
            (at, line, sep, next(csv.reader([line], delimiter=sep, skipinitialspace=True)))
            for at, line in enumerate(islice(file.lines(), HEADER_WITHIN), 1)
            if line.strip() and not re.fullmatch(r"sep=.\n", line)
            for sep in sorted(DELIMITERS, key=line.count, reverse=True)
            if sep != "|" or sep in line
        ]
        if not candidates:
            raise LabError(f"{self.name} has no rows.")
        at, line, self.delimiter, names = max(candidates, key=lambda candidate: fit(candidate[3]))
        self._name_columns(names, at)
        # Unless the header has them too, spaces after a delimiter may be a cell's indentation.
        self.spaced = f"{self.delimiter} " in line
        self.spaced_quote = re.compile(rf'(^|{re.escape(self.delimiter)}) +"(?!")')

    def export(self, edit: Edit) -> Export:
        def written(cells: list[Any], saved: str) -> str:
            csv.writer(text := io.StringIO(), delimiter=self.delimiter).writerow(cells)
            return text.getvalue().removesuffix("\r\n") + saved[len(saved.rstrip("\r\n")) :]

        rows = self._edited(edit)
        lines = (written(self._cells_of(new), saved) if new else saved for saved, _, new in rows)
        return Export(self.file.suffix, self.file.encode(lines))

    def _rows(self) -> Iterator[tuple[int, list[str], str]]:
        lines, ahead, number = self.file.saved_lines(), deque[str](), 1

        def feed(taken: list[str]) -> Iterator[str]:
            yield plain_line(taken[0])
            while line := ahead.popleft() if ahead else next(lines, ""):
                taken.append(line)
                yield plain_line(line)

        while first := ahead.popleft() if ahead else next(lines, ""):
            taken, cells = [first], list[str]()
            if number > self.header_line:
                cells, count = self._cells(feed(taken), plain_line(first), number)
                ahead.extendleft(reversed(taken[count:]))
                del taken[count:]
            yield number, cells, "".join(taken)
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
            raise LabError(
                f"{self.name}, line {number}: a quotation mark is not closed, or not doubled."
            ) from error
        swallowed = reader.line_num > 1 and any("\t" in cell for cell in cells)
        return (bare, 1) if unquoted_tsv and swallowed else (cells, reader.line_num)


class Workbook(Grid):
    """The first sheet with the header that is wanted. A formula gives its last saved value."""

    def __init__(self, path: Path, fit: HeaderScore) -> None:
        self.excel = require("openpyxl", "excel")
        try:
            book = self.excel.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
        except Exception as error:
            raise LabError(f"{path} is a damaged workbook: {first_line(error)}") from error
        candidates = [
            (sheet, at, ["" if cell is None else str(cell) for cell in cells])
            for sheet in book.worksheets
            for at, cells in enumerate(islice(sheet.values, HEADER_WITHIN), 1)
            if any(cell is not None for cell in cells)
        ]
        if not candidates:
            raise LabError(f"{path} has no rows.")
        self.sheet, at, names = max(candidates, key=lambda candidate: fit(candidate[2]))
        self.name = f"{path}" + f" (sheet {self.sheet.title!r})" * (len(book.worksheets) > 1)
        self._name_columns(names, at)

    def export(self, edit: Edit) -> Export:
        """That sheet's values alone."""
        book = self.excel.Workbook()
        book.active.title = self.sheet.title
        for saved, _, fields in self._edited(edit):
            book.active.append(self._cells_of(fields) if fields else saved)
        for row in book.active.rows:
            for cell in row:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type  # text, as it was
        book.save(buffer := io.BytesIO())
        return Export(".xlsx", buffer.getvalue())

    def _rows(self) -> Iterator[tuple[int, list[Any], Any]]:
        return ((at, list(cells), cells) for at, cells in enumerate(self.sheet.values, 1))


def _is_header(cells: list[Any], header: set[str]) -> bool:
    names = (plain_name(str(cell or "")[:200]) for cell in cells)
    return all(name in header for name in names) and header == {
        plain_name(str(cell or "")) for cell in cells
    }
