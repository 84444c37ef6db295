"""Parquet files."""

import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import require
from rlhf_lab.data import limits
from rlhf_lab.data.files.records import Edited, Export, Record, Table
from rlhf_lab.data.files.text_files import measure, read_bytes

BATCH = 1024


class Parquet(Table):
    """An entry is saved as its batch and its place there."""

    def __init__(self, path: Path) -> None:
        self.arrow, self.parquet = (require(m, "parquet") for m in ("pyarrow", "pyarrow.parquet"))
        self.path, self.name, self.gzipped = path, str(path), read_bytes(path, 1)[1]
        if self.gzipped:
            measure(path)

    def entries(self) -> Iterator[tuple[Any, Record]]:
        count = size = 0
        try:
            file = self._file()
            for batch in file.iter_batches(self._batch_size(file.metadata)):
                limits.FILE.check(size := size + batch.nbytes, self.name)
                for at, fields in enumerate(batch.to_pylist()):
                    yield (batch, at), Record(f"{self.name}, row {count + at}", count + at, fields)
                count += len(batch)
        except (self.arrow.ArrowException, OSError, UnicodeError) as error:
            raise LabError(f"{self.name} is a damaged Parquet file: {first_line(error)}") from error

    def joins(self, other: Table) -> bool:
        return (
            isinstance(other, Parquet) and other._file().schema_arrow == self._file().schema_arrow
        )

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        """Columns that do not change are copied as they are."""
        batches, changes, count = [], dict[str, dict[int, Any]](), 0
        kept = (entry for entry in entries if entry.fields is not None)
        for _, group in groupby(kept, lambda entry: id(entry.saved[0])):
            saved = []
            for place, record, fields in group:
                for name, value in fields.items() if record else ():
                    if record and value is not record.fields.get(name):
                        changes.setdefault(name, {})[count] = value
                saved.append(place)
                count += 1
            batches.append(saved[0][0].take([at for _, at in saved]))
        table = self.arrow.Table.from_batches(batches, self._file().schema_arrow)
        for name, values in changes.items():
            table = self._with_values(table, name, values)
        self.parquet.write_table(table, buffer := io.BytesIO())
        if self.gzipped:
            return Export(".parquet.gz", gzip.compress(buffer.getvalue(), mtime=0))
        return Export(".parquet", buffer.getvalue())

    def _with_values(self, table: Any, name: str, changed: dict[int, Any]) -> Any:
        if (at := table.schema.get_field_index(name)) < 0:
            return table.append_column(name, [[changed.get(row) for row in range(len(table))]])
        values = [changed.get(row, old) for row, old in enumerate(table[at].to_pylist())]
        with suppress(self.arrow.ArrowException):
            if (own_type := self.arrow.array(values, table.field(at).type)).to_pylist() == values:
                return table.set_column(at, table.field(at), own_type)
        with suppress(self.arrow.ArrowException):
            return table.set_column(at, name, [values])
        return table.set_column(at, name, [[v if v is None else str(v) for v in values]])

    def _batch_size(self, metadata: Any) -> int:
        """Small where one long text, which the file keeps once, could fill every row."""
        limits.ROWS.check(metadata.num_rows, self.name)
        limits.COLUMNS.check(metadata.num_columns, self.name)
        limits.CELLS.check(metadata.num_rows * metadata.num_columns, self.name)
        sizes = [metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups)]
        limits.FILE.check(sum(sizes), self.name)
        return max(8, min(BATCH, limits.GIB // max([1, *sizes])))

    def _file(self) -> Any:
        source = io.BytesIO(read_bytes(self.path)[0]) if self.gzipped else self.path
        return self.parquet.ParquetFile(source)
