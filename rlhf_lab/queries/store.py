"""The labels received so far."""

from dataclasses import replace

import torch

from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.state import Stateful
from rlhf_lab.core.table import Columns, Table


class LabelStore(Stateful):
    saved = ("table", "with_endings", "withdrawn")

    def __init__(self, device: torch.device) -> None:
        self.table = Table(device)
        # Segments that show endings are longer, and a table's rows never change. So from the first
        # of those on, all the labels are kept here.
        self.with_endings = Table(device)
        self.withdrawn: list[int] = []  # rows that keep their places, and count as unanswered

    def __len__(self) -> int:
        return len(self.with_endings) or len(self.table)

    def add(self, labels: Labels) -> None:
        if len(self.with_endings):
            steps = self.with_endings.view()["mask"].shape[-1]
        elif labels.items.terminated is None:
            self.table.append(_columns(labels))
            return
        else:
            steps = labels.items.mask.shape[-1]
            if len(self.table):
                self._add_padded(_labels(self.table.view()), steps)
        self._add_padded(labels, steps)

    def all(self) -> Labels:
        columns = (self.with_endings or self.table).view()
        if self.withdrawn:
            columns["answered"] = columns["answered"].clone()
            columns["answered"][self.withdrawn] = False
        return _labels(columns)

    def only_ties(self) -> bool:
        """Whether there are labels, and none takes a side."""
        return bool(len(self)) and bool((self.all().tied | ~self.all().mask).all())

    def _add_padded(self, labels: Labels, steps: int) -> None:
        self.with_endings.append(_columns(replace(labels, items=labels.items.padded(steps))))


def _columns(labels: Labels) -> Columns:
    answers = {"target": labels.target, "answered": labels.mask, "annotator": labels.annotator}
    return labels.items.columns() | answers | {"vetted": labels.vetted}


def _labels(columns: Columns) -> Labels:
    answers = [columns.pop(name) for name in ("target", "answered", "annotator", "vetted")]
    return Labels(Segments(**columns), *answers)
