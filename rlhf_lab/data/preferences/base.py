"""Pairwise preferences from arrays, files or tables in memory."""

import logging
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import Space

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import ELSEWHERE, Labels, Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.data import limits
from rlhf_lab.data.files.arrays import pack_arrays, read_arrays, require_arrays
from rlhf_lab.data.files.records import Export, json_lines
from rlhf_lab.data.files.tables import Reading
from rlhf_lab.data.mapping import HELP, Arguments, Mapping, Names
from rlhf_lab.data.preferences import trajectories
from rlhf_lab.data.preferences.export import export_table, unread_columns
from rlhf_lab.data.preferences.label_export import FORMAT
from rlhf_lab.data.preferences.text_tables import TextTable
from rlhf_lab.data.preferences.texts import SPEC, Texts, cut, cut_prompt, numbered
from rlhf_lab.data.preferences.trajectories import NEEDED, READ, Named, Spaces
from rlhf_lab.data.preferences.votes import WINNERS, Votes
from rlhf_lab.text.chat import Content, as_messages, as_text, without_tools
from rlhf_lab.text.codec import pack

log = logging.getLogger(__name__)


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
        observation_space: Space | None = None,
        action_space: Space | None = None,
        terminated_a: Any = None,
        terminated_b: Any = None,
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
            terminated_a: [N], true where a first segment's last step ended its episode, other than
                by a time limit. By default, where its mask cuts it short.
            terminated_b: The same of the second segments.
        """
        given: tuple[Any, ...]
        given = obs_a, obs_b, act_a, act_b, label, mask_a, mask_b, annotator, checked
        given += terminated_a, terminated_b
        arrays: Named = {}
        for name, values in zip(READ, given, strict=True):
            if values is not None or name in NEEDED:
                arrays |= trajectories.named_arrays(name, values)
        return TrajectoryPreferences.of(arrays, arrays, None, (observation_space, action_space))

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
    def export(
        self,
        dropped: Collection[int] = (),
        reversed: Collection[int] = (),
        checked: Collection[int] = (),
    ) -> Export:
        """The source as a file of its own kind, with nothing changed but these.

        Args:
            dropped: Rows to leave out.
            reversed: Votes to give to the other side.
            checked: Votes to mark, in a `checked` column, as known to be right.
        """

    @abstractmethod
    def segments(self, rows: np.ndarray, spec: Spec | None = None) -> Segments:
        """What these rows compare, [rows, 2, step, ...]."""

    @abstractmethod
    def _followed_by(self, other: Self) -> Self: ...


@dataclass(frozen=True, eq=False, repr=False)
class TextPreferences(Preferences):
    texts: Texts  # each distinct prompt and response, once
    parts: np.ndarray  # [sides, 2]: the prompt and the response of each side, as places in `texts`
    lines: np.ndarray  # [rows]: where each starts in its file, as an editor counts
    source: TextTable | None  # None where several were joined

    def row(self, at: int) -> tuple[str, str, str]:
        """The prompt and the two responses, as plain text."""
        prompt, a, b = map(as_text, self.contents(at))
        return prompt, a, b

    def contents(self, at: int) -> tuple[Content, Content, Content]:
        """The same, with conversations as lists of messages."""
        (prompt, a), (_, b) = self.parts[self.sides[at]]
        return self.texts.content(prompt), self.texts.content(a), self.texts.content(b)

    def where(self, at: int) -> str:
        """The row's file and line, for a message. The source is read again for it."""
        if self.source is None:
            return f"Row {at}"
        record = int(self.source.record_of[self.source.origins[at, 0]])
        return next(islice(self.source.table, record, None)).where

    def conversation(self, at: int) -> dict[str, Any]:
        """A row as a chat template takes it: `prompt`, `response_a`, `response_b` and `tools`."""
        prompt, a, b = self.contents(at)
        messages, tools = without_tools(as_messages(prompt, "user"))
        a, b = as_messages(a, "assistant"), as_messages(b, "assistant")
        return {"prompt": messages, "response_a": a, "response_b": b, "tools": tools}

    def segments(
        self, rows: np.ndarray, spec: Spec | None = None, max_tokens: int = 256
    ) -> Segments:
        """Each side is one step: the prompt is its observation, and the response its action."""
        prompts, responses = self.parts[self.sides[rows]].reshape(-1, 2).T
        obs = pack([cut_prompt(self.texts.content(at), max_tokens) for at in prompts])
        action = pack([cut(self.texts.content(at), max_tokens) for at in responses])
        steps = (torch.from_numpy(x).view(len(rows), 2, 1, -1) for x in (obs, action))
        ids = torch.full((len(rows), 2), ELSEWHERE)
        return Segments(*steps, ids[..., None] == ELSEWHERE, ids)  # type: ignore[call-arg]

    def export(
        self,
        dropped: Collection[int] = (),
        reversed: Collection[int] = (),
        checked: Collection[int] = (),
    ) -> Export:
        """Where that cannot be done in the source's own layout, it has a line for each vote."""
        dropped, reversed, checked = set(dropped), set(reversed), set(checked)
        if self.source and (own := export_table(self.source, dropped, reversed, checked)):
            return own
        others = list(unread_columns(self.source)) if self.source else [{}] * len(self)

        def line(vote: int) -> dict[str, Any]:
            row, label = self.votes.row[vote], float(self.votes.label[vote])
            label = 1 - label if vote in reversed else label
            texts = zip(["prompt", "response_a", "response_b"], self.contents(row), strict=True)
            return {
                **others[row],
                **dict(texts),
                "winner": None if np.isnan(label) else WINNERS.get(label, label),
                "annotator": self.votes.names[self.votes.annotator[vote]],
                "checked": bool(self.votes.checked[vote]) or vote in checked,
                "format": FORMAT,
            }

        kept = (vote for vote, row in enumerate(self.votes.row.tolist()) if row not in dropped)
        return Export(".jsonl", json_lines(map(line, kept)))

    def _followed_by(self, other: Self) -> Any:
        texts, parts, sides = numbered(
            one.contents(at) for one in (self, other) for at in range(len(one))
        )
        used = list(dict.fromkeys(self.reading.used + other.reading.used))
        return TextPreferences(
            self.votes.followed_by(other.votes),
            sides,
            self.sided and other.sided,
            SPEC,
            Reading("The data", self.reading.rows + other.reading.rows, used=used),
            texts,
            parts,
            np.concatenate([self.lines, other.lines]),
            None,
        )


@dataclass(frozen=True, eq=False, repr=False)
class TrajectoryPreferences(Preferences):
    pairs: Segments  # [rows, 2, step, ...]
    source: Path | Named  # a file is read again when it is needed, to save memory
    spaces: Spaces

    @classmethod
    def of(cls, arrays: Named, source: Path | Named, spec: Spec | None, spaces: Spaces) -> Self:
        votes = trajectories.votes_of(arrays)
        pairs, spec = trajectories.segments_of(arrays, spec, spaces)
        name = str(source) if isinstance(source, Path) else "The data"
        used = sorted(arrays.keys() - {"format"})
        reading = Reading(name, len(pairs), used=used, notes=Counter(votes.counts()))
        return cls(votes, trajectories.side_ids(pairs), True, spec, reading, pairs, source, spaces)

    def segments(self, rows: np.ndarray, spec: Spec | None = None) -> Segments:
        pairs = self.pairs
        if spec is not None and spec != self.spec:
            pairs, _ = trajectories.segments_of(self.arrays(READ), spec, self.spaces)
        return pairs[torch.from_numpy(rows)]

    def export(
        self,
        dropped: Collection[int] = (),
        reversed: Collection[int] = (),
        checked: Collection[int] = (),
    ) -> Export:
        arrays = self.arrays()
        label = arrays["label"] = arrays["label"].copy()
        label[list(reversed)] = 1 - label[list(reversed)]
        if len(checked):
            marks = arrays["checked"] = arrays.get("checked", np.zeros(len(self), bool)).copy()
            marks[list(checked)] = True
        for name, values in arrays.items():
            if len(dropped) and values.shape[:1] == (len(self),):
                arrays[name] = np.delete(values, list(dropped), 0)
        return Export(".npz", pack_arrays(arrays))

    def _followed_by(self, other: Self) -> Self:
        both = trajectories.concatenated(self.arrays(READ), other.arrays(READ))
        obs, action = (self.spaces[at] or other.spaces[at] for at in range(2))
        return self.of(both, both, None, (obs, action))

    def arrays(self, names: Collection[str] = ()) -> Named:
        """As they were given. Without `names`, a file's other arrays are among them."""
        if not isinstance(self.source, Path):
            return dict(self.source)
        arrays, pickled = read_arrays(self.source, FORMAT, names)
        if pickled and not names:
            log.warning(f"The export leaves out what is pickled: {', '.join(pickled)}.")
        return arrays


def read_preferences(source: Any, mapping: Mapping) -> Preferences:
    """`Preferences.load`, with errors that name options as the `mapping` does."""
    if isinstance(source, Preferences):
        return source
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path is None or not trajectories.holds_arrays(path):
        return read_text_preferences(source, mapping)
    if mapping != type(mapping)():
        raise LabError(f"{source} holds arrays, whose names are fixed: drop the mapping options.")
    return read_trajectory_preferences(path)


def read_text_preferences(source: Any, mapping: Mapping) -> TextPreferences:
    """`source` is anything that `open_table` takes. It logs what was read."""
    with limits.memory_for(source if isinstance(source, str | os.PathLike) else "The data"):
        table = TextTable(source, mapping)
    log.info(reading := table.reading())
    contents = table.texts, table.side_texts, np.array(table.lines), table
    return TextPreferences(table.votes, table.sides, table.layout.sided, SPEC, reading, *contents)


def read_trajectory_preferences(path: Path, spec: Spec | None = None) -> TrajectoryPreferences:
    """Without a `spec` to hold the file to, it shows its own."""
    try:
        if not path.is_file():
            raise LabError("there is no such file.")
        arrays, ignored = read_arrays(path, FORMAT, READ)
        require_arrays([*arrays, *ignored], *NEEDED)
        with limits.memory_for("it"):
            found = TrajectoryPreferences.of(arrays, path, spec, (None, None))
    except LabError as error:
        raise LabError(f"{path}: {error}") from error
    found.reading.ignored = ignored
    log.info(found.reading)
    return found
