"""From what a user names or hands over, to a table of records."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError, first_line
from rlhf_lab.core.imports import require
from rlhf_lab.data import limits, public
from rlhf_lab.data.files.grids import Delimited
from rlhf_lab.data.files.json_records import holds_json, json_table
from rlhf_lab.data.files.parquet import Parquet
from rlhf_lab.data.files.records import Edited, Export, HeaderScore, Record, Table, stamp
from rlhf_lab.data.files.text_files import TextStream, format_of, read_bytes
from rlhf_lab.data.files.workbooks import Workbook

FORMATS = ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx"
AUDIT_FILES = {"audit", "report", "labels", "annotators", "cleaned", "corrected", "soft_labels"}
AUDIT_FILES |= {"checks", "all_checks", "to_check", "review"}
HUB_NAME = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)(?::([\w.-]+))??(?::([^:]+))?")
SPLITS = re.compile(r"(?<![a-z])(train|test|val|dev|eval)(?:id|idation|ing)?(?![a-z])")


def open_table(source: Any, fit: HeaderScore, encoding: str | None = None) -> Table:
    """A file, a folder or glob of shards, a public file's or a Hub name, or a table in memory."""
    if not isinstance(source, str | os.PathLike):
        return InMemory("The data", source)
    name = os.fspath(source)
    path = Path(name).expanduser()
    if path.is_dir():
        return _folder(path, fit, encoding)
    if path.exists() or public.is_public(name):
        return _file(public.locate(name), fit, encoding)
    if matches := glob.glob(str(path), recursive=True):  # noqa: PTH207
        return Shards(name, map(Path, matches), fit, encoding)
    hub = HUB_NAME.fullmatch(name) if isinstance(source, str) else None
    if hub is None or Path(hub[1]).exists() or format_of(path) in (*FORMATS, ".npz", ".txt"):
        raise LabError(f"{name} does not exist.")
    datasets = require("datasets", "datasets")
    try:
        return InMemory(name, datasets.load_dataset(f"{hub[1]}/{hub[2]}", hub[3], split=hub[4]))
    except Exception as error:
        raise LabError(
            f"{name} does not exist here, and did not load from the Hub: {first_line(error)}"
        ) from error


class InMemory(Table):
    """A DataFrame, a `datasets.Dataset`, a list of dicts, or a dict of columns or of splits."""

    def __init__(self, name: str, rows: Any) -> None:
        if isinstance(rows, Mapping) and any(hasattr(one, "features") for one in rows.values()):
            if "train" not in rows and len(rows) != 1:
                raise LabError(f"{name} has the splits {', '.join(rows)}. Name one of them.")
            split = "train" if "train" in rows else next(iter(rows))
            name, rows = f"{name} ({split})", rows[split]
        try:
            if hasattr(rows, "iloc"):
                limits.CELLS.check(rows.size, name)
                self.duplicate_names = frozenset(map(str, rows.columns[rows.columns.duplicated()]))
                rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
            elif isinstance(rows, Mapping):
                columns = [[one] if isinstance(one, str) else one for one in rows.values()]
                rows = [dict(zip(rows, row, strict=True)) for row in zip(*columns, strict=True)]
            self.name, self.rows = name, rows if hasattr(rows, "features") else list(rows)
            limits.ROWS.check(len(self.rows), name)
        except (TypeError, ValueError, AttributeError) as error:
            raise LabError(
                "Give a path, a Hub name, a DataFrame, a datasets.Dataset or a list of dicts, "
                f"not this {type(rows).__name__}."
            ) from error

    def entries(self) -> Iterator[tuple[None, Record]]:
        for at, fields in enumerate(self.rows):
            yield None, Record(f"{self.name}, row {at}", at, _python_values(fields))


class Shards(Table):
    """Files of one format and one split, in the order of their numbers."""

    def __init__(
        self, name: str, paths: Iterable[Path], fit: HeaderScore, encoding: str | None
    ) -> None:
        def natural_order(path: Path) -> str:
            return re.sub(r"\d+", lambda number: number[0].zfill(12), str(path))

        def holds_data(path: Path) -> bool:
            ours = path.name.partition(".")[0] in AUDIT_FILES
            return path.is_file() and not (ours and path.with_name("audit.json").is_file())

        files = sorted(filter(holds_data, paths), key=natural_order)
        kinds = {(format_of(file), *SPLITS.findall(file.name.lower())): file for file in files}
        if len(kinds) != 1:
            unlike = " and ".join(file.name for file in list(kinds.values())[:2])
            raise LabError(
                f"{name} holds {unlike or 'no table'}, not the shards of one. "
                "Name a file, or a pattern such as 'FOLDER/train-*.jsonl'."
            )
        self.name, self.tables = name, [_file(file, fit, encoding) for file in files]
        encodings = {table.encoding for table in self.tables if table.encoding}
        self.encoding = " and ".join(sorted(encodings))
        self.duplicate_names = frozenset().union(*(t.duplicate_names for t in self.tables))
        self.stamps = [one for table in self.tables for one in table.stamps]

    def entries(self) -> Iterator[tuple[Any, Record | None]]:
        """Only the first keeps its titles and header."""
        for at, table in enumerate(self.tables):
            yield from (entry for entry in table.entries() if entry[1] or not at)
        self.repeated_headers = sum(table.repeated_headers for table in self.tables)

    def write(self, entries: Iterable[Edited], added: str | None) -> Export:
        """As one file."""
        first, *others = self.tables
        first.needed = self.needed
        if all(map(first.joins, others)):
            return first.write(entries, added)
        return super().write(entries, added)


def _file(path: Path, fit: HeaderScore, encoding: str | None) -> Table:
    stamps = [(path, stamp(path))]
    table = _table(path, fit, encoding)
    table.stamps = stamps
    return table


def _table(path: Path, fit: HeaderScore, encoding: str | None) -> Table:
    if path.suffix.lower() in (".xls", ".ods"):
        raise LabError(f"{path} is a workbook of another kind. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return Workbook(path, fit)
    if read_bytes(path, 4)[0] == b"PAR1":
        return Parquet(path)
    file = TextStream.open(path, encoding)
    table = json_table(file) if holds_json(file) else Delimited(file, fit)
    if file.size.lines > limits.ROWS.most:  # counting its rows is far quicker than reading them
        limits.ROWS.check(sum(1 for _ in table), path)
    return table


def _folder(path: Path, fit: HeaderScore, encoding: str | None) -> Table:
    if (path / "state.json").is_file() or (path / "dataset_dict.json").is_file():
        datasets = require("datasets", "datasets")
        try:
            saved = datasets.load_from_disk(str(path))
        except Exception as error:
            raise LabError(f"datasets cannot load {path}: {first_line(error)}") from error
        return InMemory(str(path), saved)
    folder = path / "data" if (path / "data").is_dir() else path  # as a Hub repository has them
    files = (file for file in folder.iterdir() if not file.name.startswith((".", "_", "~$")))
    return Shards(str(folder), (f for f in files if format_of(f) in FORMATS), fit, encoding)


def _python_values(value: Any) -> Any:
    """NumPy's arrays and numbers, as pandas gives them, become Python's."""
    if isinstance(value, Mapping):
        return {str(key): _python_values(part) for key, part in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_python_values(part) for part in value] if isinstance(value, list | tuple) else value
