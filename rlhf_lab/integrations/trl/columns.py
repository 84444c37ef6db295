"""Reads the labels of a tokenised TRL data set from its optional columns."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.data.preferences.base import Preferences
from rlhf_lab.votes.table import VoteTable

ROW = "rlhf_lab_row"  # a row's place in the user's data set, before TRL drops the long ones
FIRST = "rlhf_lab_first"  # 1 if the annotator saw `chosen` first, and -1 if second
OPINION = "rlhf_lab_opinion_"  # before its name; an outside margin in favour of `chosen`
LABEL_COLUMNS = "soft_label", "tie", "checked"
TOKEN_COLUMNS = "prompt_ids", "chosen_ids", "rejected_ids"  # a reward model's has no first
FLAGS = {"true": True, "yes": True, "1": True, "1.0": True}
FLAGS |= dict.fromkeys(("false", "no", "0", "0.0", "", "none", "nan"), False)


@dataclass(frozen=True)
class Tokens(Segments):
    """A response as one step, which observes a hash of its tokens. Its action is their number."""

    def lengths(self) -> Tensor:
        return self.action[..., 0, 0]


@dataclass(frozen=True)
class Rows:
    """One label for each row that TRL kept. Choice 0 is `chosen`, and `labels.id` counts from 0.

    Attributes:
        row: Each label's row in the user's data set, in rising order.
        annotators: The names of those whom the labels number.
        first: As the column `FIRST`, if the order in which the responses were shown is known.
        opinions: As the columns `OPINION`.
    """

    labels: Labels
    row: Tensor
    annotators: list[Any]
    first: np.ndarray | None
    opinions: dict[str, np.ndarray]

    @cached_property
    def table(self) -> VoteTable:
        labels = self.labels
        columns = labels.items.id, labels.target[:, 0], labels.annotator, labels.vetted
        return VoteTable.of(*(column.numpy() for column in columns))

    def distinct(self, dataset: Dataset) -> Iterator[tuple[list[int], list[int]]]:
        """The `sequences` of each pair, in the order of its own choices."""
        first = self.table.first
        for mirrored, (a, b) in zip(
            self.table.mirrored[first], sequences(dataset.select(first)), strict=True
        ):
            yield (b, a) if mirrored else (a, b)

    def fingerprint(self) -> str:
        labels, table = self.labels, self.table
        parts = self.row, table.item, table.mirrored, labels.target, labels.annotator, labels.vetted
        content = b"".join(np.asarray(part).tobytes() for part in parts)
        return hashlib.sha256(content + "".join(self.opinions).encode()).hexdigest()


def read_rows(dataset: Dataset) -> Rows:
    dataset = dataset.with_format(None)
    rows = dataset[ROW][:]

    def column(name: str) -> list[Any]:
        return dataset[name][:] if name in dataset.column_names else [None] * len(rows)

    def flags(name: str) -> Tensor:
        return torch.tensor([_flag(name, *cell) for cell in zip(rows, column(name), strict=True)])

    shares = torch.tensor([_share(*cell) for cell in zip(rows, column("soft_label"), strict=True)])
    annotator, names = _numbered(
        _name(*cell) for cell in zip(rows, column("annotator"), strict=True)
    )
    # A hash of whole numbers, unlike one of text, is the same in every process.
    sides = [[(hash(tuple(side)), len(side)) for side in both] for both in sequences(dataset)]
    hashes, lengths = torch.tensor(sides).unbind(-1)
    shares = shares.masked_fill(flags("tie"), 0.5)
    obs, steps = hashes[..., None, None], torch.ones(len(rows), 2, 1, dtype=torch.bool)
    labels = Labels(
        items=Tokens(obs, lengths[..., None, None], steps, hashes),
        target=torch.stack([shares, 1 - shares], -1)[:, None],
        mask=torch.ones(len(rows), 1, dtype=torch.bool),
        annotator=annotator,
        vetted=flags("checked"),
    )
    first = np.array(column(FIRST), float) if FIRST in dataset.column_names else None
    outside = (name for name in dataset.column_names if name.startswith(OPINION))
    opinions = {name.removeprefix(OPINION): np.array(column(name)) for name in outside}
    return Rows(labels, torch.tensor(rows), names, first, opinions)


def side_columns(
    file: Preferences, opinions: dict[str, np.ndarray], rows: np.ndarray, b_chosen: np.ndarray
) -> dict[str, list[float]]:
    """`FIRST` and `OPINION` for these rows of a file, from margins that favour each row's b."""
    sign = np.where(b_chosen, 1.0, -1.0)
    columns = {OPINION + name: sign * margins[rows] for name, margins in opinions.items()}
    columns |= {FIRST: -sign} if file.sided else {}
    return {name: values.tolist() for name, values in columns.items()}


def sequences(dataset: Dataset) -> Iterator[tuple[list[int], list[int]]]:
    """The tokens of each row's chosen and rejected response, each after its prompt."""
    names = [name for name in TOKEN_COLUMNS if name in dataset.column_names]
    for batch in dataset.with_format(None).select_columns(names).iter(1000):
        for *prompt, chosen, rejected in zip(*(batch[name] for name in names), strict=True):
            yield (prompt[0] + chosen, prompt[0] + rejected) if prompt else (chosen, rejected)


def _numbered(values: Iterable[Hashable]) -> tuple[Tensor, list[Any]]:
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(value, len(numbers)) for value in values]), [*numbers]


def _name(row: int, value: Any) -> Hashable:
    if not isinstance(value, Hashable):
        raise LabError(f"Row {row} has annotator={value!r}. Give each vote a row of its own.")
    return None if value == "" or value != value else value


def _flag(name: str, row: int, value: Any) -> bool:
    if (flag := FLAGS.get(str(value).strip().lower())) is None:
        raise LabError(f"Row {row} has {name}={value!r}. That column takes true or false.")
    return flag


def _share(row: int, value: Any) -> float:
    if value is None or value != value:  # empty, or NaN
        return 1.0
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise LabError(
            f"Row {row} has soft_label={value!r}. That column takes the chance that `chosen` is"
            " the better response: a number from 0 to 1."
        )
    return float(value)
