"""Append-only storage behind the replay, the ground truth and the labels."""

import torch
from torch import Tensor

from rlhf_lab.core.state import State

Columns = dict[str, Tensor]
TABLE_KEY = "<table>"  # marks a table within a state, for the checkpoint to find


class Table:
    """Named columns whose rows keep their numbers for good; beyond `capacity` the oldest go.

    A row never changes, so a checkpoint needs to write only the rows added since the last one.
    """

    def __init__(self, device: torch.device, capacity: int | None = None) -> None:
        self.device = device
        self.capacity = capacity
        self.start = self.stop = 0
        self._columns: Columns = {}
        self._allocated = 0

    def __len__(self) -> int:
        return self.stop - self.start

    def append(self, columns: Columns) -> None:
        count = len(next(iter(columns.values())))
        stop = self.stop + count
        self._reserve(stop, columns)
        kept = min(count, self._allocated)
        slots: slice | Tensor = slice(self.stop, stop)
        if stop > self._allocated:
            slots = self.numbers(stop - kept, stop) % self._allocated
        for name, values in columns.items():
            self._columns[name][slots] = values[count - kept :].to(self.device)
        self.start, self.stop = max(self.start, stop - self._allocated), stop

    def numbers(self, start: int, stop: int) -> Tensor:
        return torch.arange(start, stop, device=self.device)

    def read(self, name: str, rows: Tensor, place: Tensor | None = None) -> Tensor:
        """One column at the given row numbers and, within each row, at `place`."""
        column, slots = self._columns[name], rows % self._allocated if self.start else rows
        if place is not None:
            column, slots = column.flatten(0, 1), slots * column.shape[1] + place
        # As `column[slots]`, which is slower on a CPU.
        return column.index_select(0, slots.flatten()).view(slots.shape + column.shape[1:])

    def rows(self, start: int, stop: int) -> Columns:
        """A copy of these rows of every column."""
        return {name: self.read(name, self.numbers(start, stop)) for name in self._columns}

    def view(self) -> Columns:
        """Every row, without a copy. Only for a table that has dropped none."""
        assert self.start == 0
        return {name: column[: self.stop] for name, column in self._columns.items()}

    def state_dict(self) -> State:
        return {TABLE_KEY: self}

    def load_state_dict(self, state: State) -> None:
        source: Table = state[TABLE_KEY]
        self.start = self.stop = source.start
        self._columns, self._allocated = {}, 0
        piece = 1024  # a piece at a time, so that a large table is not copied whole
        for start in range(source.start, source.stop, piece):
            self.append(source.rows(start, min(start + piece, source.stop)))

    def _reserve(self, stop: int, like: Columns) -> None:
        if self._columns and (stop <= self._allocated or self._allocated == self.capacity):
            return
        size = max(stop, 2 * self._allocated, 1)
        size = min(size, self.capacity or size)
        held = self.numbers(self.start, self.stop)
        for name, values in like.items():
            grown = values.new_empty((size, *values.shape[1:]), device=self.device)
            if len(held):
                grown[held % size] = self.read(name, held)
            self._columns[name] = grown
        self._allocated = size
