"""Checkpoints: small state files, beside the tables' rows in pieces that are written once.

`state-STEP.pt` names the `rows-*.pt` files that it needs. The two newest states are kept, so that
a damaged one has a fallback. Every file loads with `weights_only=True`.
"""

import logging
import pickle
import re
from collections import Counter, OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.files import atomic_write
from rlhf_lab.core.rng import CPU
from rlhf_lab.core.state import State
from rlhf_lab.core.table import TABLE_KEY, Table
from rlhf_lab.engine.folder import check_format
from rlhf_lab.migrations.checkpoints import FORMAT, migrated

log = logging.getLogger(__name__)

DAMAGE = (OSError, RuntimeError, EOFError, KeyError, ValueError, TypeError, pickle.UnpicklingError)
OURS = re.compile(r"\.?(state-\d+|rows-.+)\.pt(\.\d+\.partial)?")
PLAIN = (type(None), bool, int, float, complex, str, bytes, bytearray)
PLAIN_TORCH = (torch.Size, torch.device, torch.dtype)
Piece = tuple[int, int]  # the rows from, and up to


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.pieces: dict[str, list[Piece]] = {}  # by table, as of the last state saved or loaded
        self.files: set[str] = set()  # all that this state needs

    def save(self, step: int, state: State) -> None:
        self.directory.mkdir(exist_ok=True)
        pieces: dict[str, list[Piece]] = {}

        def write_rows(name: str, table: Table) -> State:
            held = [piece for piece in self.pieces.get(name, []) if piece[1] > table.start]
            start = held[-1][1] if held else table.start
            if start < table.stop:
                held.append((start, table.stop))
                self._write(_rows_file(name, held[-1]), table.rows(start, table.stop))
            pieces[name] = held
            return {"start": table.start, "capacity": table.capacity}

        content = {"format": FORMAT, "state": _map_tables(state, write_rows), "pieces": pieces}
        _check_loadable(content["state"])
        name = f"state-{step:012d}.pt"
        self._write(name, content)
        previous = self.files
        self._adopt(name, pieces)
        if name not in previous:  # saving one step twice must not push the fallback out
            for path in self.directory.iterdir():
                if OURS.fullmatch(path.name) and path.name not in self.files | previous:
                    path.unlink()

    def load(self, tables: bool = True) -> State | None:
        """The newest whole state, on the CPU; None if none was ever saved."""
        paths = sorted(self.directory.glob("state-*.pt"), reverse=True)
        for path in paths:
            try:
                content = self._read(path.name)
                check_format(content["format"], FORMAT, path)
                self._adopt(path.name, content["pieces"])
                state = content["state"]
                state = _map_tables(state, self._read_table) if tables else state
                return migrated(state, content["format"])
            except DAMAGE:
                log.warning(f"The checkpoint {path} is damaged; looking for an earlier one.")
        if paths:
            raise LabError(
                f"Every checkpoint in {self.directory} is damaged. Restore them from a backup, "
                "or move that folder away to start the run from its beginning."
            )
        return None

    def _adopt(self, name: str, pieces: dict[str, list[Piece]]) -> None:
        self.pieces = pieces
        self.files = {name, *(_rows_file(n, piece) for n, held in pieces.items() for piece in held)}

    def _read_table(self, name: str, saved: State) -> Table:
        table = Table(CPU, saved["capacity"])
        table.start = table.stop = saved["start"]
        for piece in self.pieces[name]:
            columns, skip = self._read(_rows_file(name, piece)), table.stop - piece[0]
            table.append({key: column[skip:] for key, column in columns.items()})
        return table

    def _write(self, name: str, content: Any) -> None:
        with atomic_write(self.directory / name) as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # torch hides the reason, such as a full disk
                raise (
                    error.__context__ if isinstance(error.__context__, OSError) else error
                ) from None

    def _read(self, name: str) -> Any:
        return torch.load(self.directory / name, map_location="cpu", weights_only=True)


def _check_loadable(value: Any, path: str = "") -> None:
    """Refuses what `torch.save` would pickle and `weights_only=True` would then not load."""
    if type(value) in PLAIN or isinstance(value, (torch.Tensor, *PLAIN_TORCH)):
        return
    if type(value) in (dict, OrderedDict, Counter):
        for key, inner in value.items():
            _check_loadable(key, path)
            _check_loadable(inner, f"{path}.{key}".lstrip("."))
    elif type(value) in (list, tuple, set):
        for inner in value:
            _check_loadable(inner, path)
    else:
        kind = f"{type(value).__module__}.{type(value).__qualname__}"
        raise LabError(
            f"{path.removeprefix('loop.')} holds a {kind}, which a checkpoint cannot. What is "
            "named in `saved` must be tensors, plain Python values, or have a state_dict."
        )


def _rows_file(table: str, piece: Piece) -> str:
    return f"rows-{table}-{piece[0]}-{piece[1]}.pt"


def _map_tables(state: Any, function: Callable[[str, Any], Any], name: str = "") -> Any:
    """A copy of `state` with `function` applied to what each `Table.state_dict` put there."""
    if type(state) is not dict:
        return state
    if state.keys() == {TABLE_KEY}:
        return {TABLE_KEY: function(name, state[TABLE_KEY])}
    return {
        key: _map_tables(value, function, f"{name}.{key}".lstrip("."))
        for key, value in state.items()
    }
