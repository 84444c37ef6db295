"""Pairwise preferences from arrays, files or tables in memory."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import Labels, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data.files.tables import Reading
from rlhf_lab.data.mapping import HELP, Arguments, Mapping, Names
from rlhf_lab.data.preferences.votes import Votes

if TYPE_CHECKING:
    from gymnasium import Space


class Export(NamedTuple):
    suffix: str  # such as .csv or .jsonl.gz
    content: bytes


@dataclass(frozen=True, eq=False, repr=False)
class Preferences(ABC):
    """Rows that each compare two trajectory segments, or two responses to a prompt.

    This is the data of Christiano et al. (2017), "Deep reinforcement learning from human
    preferences". Make it with `from_arrays` or `load`, and join two with `+`.

    Example:
        >>> data = Preferences.load([{"prompt": "2+2?", "chosen": "4", "rejected": "5"}])
        >>> len(data + data)
        2

    Args:
        votes: Who said what of which row.
        sides: [rows, 2], with a number for each distinct thing that is compared.
        sided: False where the winner always comes first, as in `chosen` and `rejected`.
        spec: The shapes and spaces that a reward network for these rows takes.
        reading: What was used, ignored and counted in the source. Print it.
    """

    votes: Votes
    sides: np.ndarray
    sided: bool
    spec: Spec
    reading: Reading

    @staticmethod
    def from_arrays(
        *,
        obs_a: Any,
        obs_b: Any,
        act_a: Any,
        act_b: Any,
        label: Any,
        annotator: Any = None,
        mask_a: Any = None,
        mask_b: Any = None,
        checked: Any = None,
        observation_space: "Space | None" = None,
        action_space: "Space | None" = None,
    ) -> "Preferences":
        """N pairs of segments of H steps. The arrays are copied.

        Args:
            obs_a: [N, H, ...] observations of the first segments, or a dict of such arrays.
            obs_b: The same of the second segments.
            act_a: [N, H, k] continuous actions of the first segments, or [N, H] integers.
            act_b: The same of the second segments.
            label: [N] chances that b is the better: 0 for a, 1 for b, 0.5 for a tie, anything
                between for a soft label, and NaN for no answer.
            annotator: [N] names or numbers of those who gave the labels.
            mask_a: [N, H], false after a first segment's end.
            mask_b: The same of the second segments.
            checked: [N], true where the label is known to be right.
            observation_space: The Gymnasium space. By default, boxes of the arrays' shapes.
            action_space: The Gymnasium space. By default, integers count from 0 to the largest
                that is given, and anything else is an unbounded box.
        """
        from rlhf_lab.data.preferences.trajectories import from_arrays

        needed = {"obs_a": obs_a, "obs_b": obs_b, "act_a": act_a, "act_b": act_b, "label": label}
        optional = {"annotator": annotator, "mask_a": mask_a, "mask_b": mask_b, "checked": checked}
        given = needed | {name: value for name, value in optional.items() if value is not None}
        return from_arrays(given, observation_space, action_space)

    @staticmethod
    def load(source: Any, **columns: Names) -> "Preferences":
        """Preferences between texts, or an `.npz` with the arrays of `from_arrays`.

        Args:
            source: A file, a folder or glob of shards, a Hub name, a DataFrame, a
                `datasets.Dataset` or a list of dicts.
            **columns: For unusual column names and labels, as in `winner="best"`.
        """
        if unknown := columns.keys() - HELP.keys():
            raise LabError(f"There is no argument {min(unknown)}. There are {', '.join(HELP)}.")
        return read_preferences(source, Arguments(**columns))

    def __len__(self) -> int:
        return len(self.sides)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rows, {len(self.votes.row):,} votes>"

    def __add__(self, other: "Preferences") -> Self:
        if not isinstance(other, Preferences):
            return NotImplemented
        if not isinstance(other, type(self)):
            raise LabError("Preferences between texts and between trajectories cannot be added.")
        return self._followed_by(other)

    def labels(self, spec: Spec | None = None, *, each_vote: bool = False) -> Labels:
        """A label for each row, in order. That of a row with no answer is masked.

        Args:
            spec: An earlier fit's, if the items are to be encoded for its network.
            each_vote: Give a label for each of `votes` instead. Otherwise a row with several
                votes has their mean, as a soft label.
        """
        if spec is not None and spec.text != self.spec.text:
            kinds = ["trajectories", "texts"]
            raise LabError(
                f"The data compares {kinds[self.spec.text]}, "
                f"but the reward was fitted to {kinds[spec.text]}."
            )
        votes = self.votes if each_vote else self.votes.by_row()
        chance = torch.from_numpy(votes.label).float()[:, None]
        target = torch.stack([1 - chance, chance], -1).nan_to_num(0.5)
        who, checked = torch.tensor(votes.annotator), torch.tensor(votes.checked)
        return Labels(self.segments(votes.row, spec), target, ~chance.isnan(), who, checked)

    def without(self, rows: Collection[int]) -> bytes:
        """The source as a file, less these rows."""
        return self.export(rows).content

    @abstractmethod
    def export(self, dropped: Collection[int] = (), reversed: Collection[int] = ()) -> Export:
        """The source as a file, less the `dropped` rows, and with the `reversed` votes turned."""

    @abstractmethod
    def segments(self, rows: np.ndarray, spec: Spec | None = None) -> Segments:
        """What these rows compare, [rows, 2, step, ...]."""

    @abstractmethod
    def _followed_by(self, other: Self) -> Self: ...


def read_preferences(source: Any, mapping: Mapping) -> Preferences:
    """`Preferences.load`, with errors that name options as the `mapping` does."""
    from rlhf_lab.data.preferences.text_tables import read_text_preferences
    from rlhf_lab.data.preferences.trajectories import holds_arrays, read_trajectory_preferences

    if isinstance(source, Preferences):
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if holds_arrays(path):
            if mapping != type(mapping)():
                raise LabError(
                    f"{source} holds arrays, whose names are fixed: drop the mapping options."
                )
            return read_trajectory_preferences(path)
    return read_text_preferences(source, mapping)
