"""Excel workbooks."""

import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import require
from rlhf_lab.data import limits
from rlhf_lab.data.files.grids import HEADER_WITHIN, Grid, Line
from rlhf_lab.data.files.records import Edited, Export, HeaderScore

LAST_ROW = 1_048_576
SPANS = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^>]*?\bref=["']([\w$]*:[\w$]*)""")
CELL_RANGE = re.compile(r"(\$?[A-Z]{1,3}\$?)(\d+)(?::(\$?[A-Z]{1,3}\$?)(\d+))?")


class Workbook(Grid):
    """The first sheet with the header that is wanted. A formula gives its last saved value."""

    def __init__(self, path: Path, fit: HeaderScore) -> None:
        self.excel, self.path = require("openpyxl", "excel"), path
        with self._readable():
            limits.WORKBOOK.check(path.stat().st_size, path)
            self.content = path.read_bytes()
            self._check_size()
            book = self.excel.load_workbook(io.BytesIO(self.content), True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # or one far cell makes every row as wide as itself
            candidates = [
                (sheet, at, _names(cells))
                for sheet in book.worksheets
                for at, cells in enumerate(islice(sheet.values, HEADER_WITHIN), 1)
                if any(cell is not None for cell in cells)
            ]
        if not candidates:
            raise LabError(f"{path} has no rows.")
        self.sheet, at, names = max(candidates, key=lambda candidate: fit(candidate[2]))
        self.name = f"{path}" + f" (sheet {self.sheet.title!r})" * (len(book.worksheets) > 1)
        self._name_columns(names, at)

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        """The whole workbook, with its other sheets, styles and formulas."""
        macros = self.path.suffix.lower() == ".xlsm"
        with self._readable():
            book = self.excel.load_workbook(io.BytesIO(self.content), keep_vba=macros)
        sheet, dropped = book[self.sheet.title], []
        filled = (column for (_, column), cell in sheet._cells.items() if cell.value is not None)
        unused = max(filled, default=0) + 1
        for line, record, fields in entries:
            if record is None:
                if added and line.is_header:
                    sheet.cell(line.number, unused, added)
                continue
            if fields is None:
                dropped.append(line.number)
                continue
            columns = {name: at for at, name in enumerate(line.names, 1)} | {added: unused}
            for name, value in fields.items():
                if (cell := sheet._cells.get((line.number, columns[name]))) is None:
                    cell = sheet.cell(line.number, columns[name]) if value is not None else None
                # Saving loses a formula's last value, which we could then not read back.
                frozen = cell is not None and cell.data_type == "f" and name in self.needed
                if cell is not None and (frozen or value != record.fields.get(name)):
                    _set(cell, value, record.where)
        self._delete_rows(sheet, dropped)
        book.save(buffer := io.BytesIO())
        return Export(".xlsm" if macros else ".xlsx", buffer.getvalue())

    def _lines(self) -> Iterator[Line]:
        size = 0
        with self._readable():
            for number, cells in enumerate(islice(self.sheet.values, LAST_ROW), 1):
                if cells:
                    limits.CELLS.check(size := size + len(cells), self.name)
                    # What stands beside the table, under no name, is no part of it.
                    yield Line(number, list(cells[: len(self.names)]))

    def _check_size(self) -> None:
        """From its XML, since openpyxl makes an object for each cell of a merged range."""
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.WORKBOOK.check(size, self.path)
            if size > limits.SMALL:
                limits.PACKING.check(size / len(self.content), self.path)
            sheets = (archive.read(name) for name in archive.namelist() if name.endswith(".xml"))
            spans = [span.decode() for sheet in sheets for span in SPANS.findall(sheet)]
        bounds = map(self.excel.utils.range_boundaries, spans)
        areas = (
            ((right or limits.COLUMNS.most) - (left or 1) + 1)
            * ((bottom or LAST_ROW) - (top or 1) + 1)
            for left, top, right, bottom in bounds
        )
        limits.MERGED_CELLS.check(sum(map(abs, areas)), self.path)

    def _delete_rows(self, sheet: Any, dropped: list[int]) -> None:
        """All at once. openpyxl's own way fills the sheet for each, and breaks its formulas."""
        if not dropped:
            return
        gone = set(dropped)
        cells = [cell for cell in sheet._cells.values() if cell.row not in gone]
        for cell in cells:
            cell.row -= bisect_left(dropped, cell.row)
            if cell.hyperlink:
                cell.hyperlink.ref = cell.coordinate
        sheet._cells = {(cell.row, cell.column): cell for cell in cells}
        merged = (_renumbered(str(span), dropped) for span in sheet.merged_cells.ranges)
        spans = " ".join(span for span in merged if ":" in span)
        sheet.merged_cells = self.excel.worksheet.cell_range.MultiCellRange(spans)
        tables = list(sheet.tables.values())
        for part in [sheet.auto_filter, *tables, *(table.autoFilter for table in tables)]:
            if part is not None and part.ref:
                part.ref = _renumbered(part.ref, dropped)
        for other in sheet.parent.worksheets:
            for cell in other._cells.values():
                if cell.data_type == "f" and isinstance(cell.value, str):
                    cell.value = self._formula(cell.value, other.title, dropped)

    def _formula(self, formula: str, home: str, dropped: list[int]) -> str:
        """With its references to our sheet following the rows that moved up."""
        tokens = self.excel.formula.Tokenizer(formula)
        for token in (one for one in tokens.items if one.subtype == one.RANGE):
            title, mark, cells = token.value.rpartition("!")
            if (title.strip("'").replace("''", "'") or home) == self.sheet.title:
                token.value = title + mark + _renumbered(cells, dropped)
        return str(tokens.render())

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except (LabError, MemoryError):
            raise
        except Exception as error:
            raise LabError(f"{self.path} is a damaged workbook: {first_line(error)}") from error


def _names(cells: Iterable[Any]) -> list[str]:
    names = ["" if cell is None else str(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _set(cell: Any, value: Any, where: str) -> None:
    try:
        cell.value = value
    except AttributeError:
        raise LabError(f"{where}: a merged cell cannot be corrected. Unmerge it.") from None
    if isinstance(value, str):
        cell.data_type = "s"  # even if it starts with =


def _renumbered(cells: str, dropped: list[int]) -> str:
    """A cell or a range, such as B7 or $A$2:C9, once these rows are gone."""
    if not (found := CELL_RANGE.fullmatch(cells)):
        return cells
    top, bottom = int(found[2]), int(found[4] or found[2])
    top, bottom = top - bisect_left(dropped, top), bottom - bisect_right(dropped, bottom)
    if bottom < top:
        return "#REF!"
    return f"{found[1]}{top}" + (f":{found[3]}{bottom}" if found[3] else "")
