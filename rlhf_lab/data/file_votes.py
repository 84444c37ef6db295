"""A file's rows as a `VoteTable`, and answers in the terms of those rows."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from rlhf_lab.data.language.classes import Classes
from rlhf_lab.data.mapping import SPELLINGS
from rlhf_lab.data.preferences.base import Preferences, TextPreferences
from rlhf_lab.votes.items import content_id, distinct, segment_ids
from rlhf_lab.votes.table import NO_SIDE, VoteTable

File = Preferences | Classes
PIECE = 1024  # rows of segments at a time


class FileVotes:
    """A row of a file can hold several votes, and an item can have several rows.

    Attributes:
        ids: [rows, 2], the `content_id` of each row's sides; for classes [rows, 1], of its text.
        table: Its votes are in the order of `file.votes`.
        item: For each row.
        rows: For each item, its first.
        choices: What each is called: a row's sides, or the classes.
    """

    def __init__(self, file: File, ids: np.ndarray | None = None) -> None:
        self.file, votes = file, file.votes
        if isinstance(file, Classes):
            self.ids = np.array([text_id([text]) for text in file.texts])[file.text, None]
            self.noun, self.answer_column, self.choices = "text", "label", file.classes
            shares = (votes.label[:, None] == range(len(file.classes))) + 0 * votes.label[:, None]
        else:
            self.ids = _side_ids(file) if ids is None else ids
            self.noun, self.answer_column, self.choices = "pair", "winner", ["a", "b"]
            shares = np.stack([1 - votes.label, votes.label], 1)
        table = VoteTable.of(self.ids[votes.row], shares, votes.annotator, votes.checked)
        self.table = replace(table, sided=isinstance(file, Preferences) and file.sided)
        self.first_vote = distinct(votes.row)[0]
        self.item, self.mirrored = table.item[self.first_vote], table.mirrored[self.first_vote]
        self.rows = votes.row[table.first]

    @property
    def tally(self) -> np.ndarray:
        """[items, choices]: the votes that a check would judge. An item with none needs none."""
        return self.table.tally

    def choice_in(self, row: int, answer: str) -> int | None:
        """What an answer about this row means; None if it is no answer that fits."""
        shown = self.shown_choice(answer)
        return shown if shown in (None, NO_SIDE) else shown ^ int(self.mirrored[row])

    def shown_choice(self, answer: str) -> int | None:
        """Its place in `choices`, or NO_SIDE."""
        if not self.table.pairs:
            named = {"tie": NO_SIDE} | {name.casefold(): at for at, name in enumerate(self.choices)}
            return named.get(answer.casefold())
        plain, meanings = answer.casefold().replace("_", " "), {0.0: 0, 1.0: 1, 0.5: NO_SIDE}
        return next((to for at, to in meanings.items() if re.fullmatch(SPELLINGS[at], plain)), None)

    def answers(self) -> str:
        """Those that fit, in words."""
        if self.table.pairs:
            return "a, b or tie"
        return f"one of {', '.join(self.choices[:20])}; or tie, if no one class is right"

    @property
    def text_columns(self) -> list[str]:
        """What `texts` are called."""
        if isinstance(self.file, Classes):
            return ["text"]
        return ["prompt", "response_a", "response_b"] * isinstance(self.file, TextPreferences)

    def texts(self, row: int) -> list[str]:
        if isinstance(self.file, Classes):
            return [self.file.texts[self.file.text[row]]]
        return list(self.file.row(row)) if isinstance(self.file, TextPreferences) else []

    def for_items(self, values: np.ndarray) -> np.ndarray:
        """[rows, 2, ...] to [items, 2, ...], in the order of each item's own choices."""
        return self.table.for_items(values[self.file.votes.row])


def ranked_record(file: TextPreferences, row: int, label: float) -> dict[str, Any]:
    """A row as TRL takes it, given the chance that b is better. `chosen` is the likelier side."""
    prompt, a, b = file.contents(row)
    record: dict[str, Any] = {"prompt": prompt}
    if any(isinstance(one, list) for one in (prompt, a, b)):
        record = file.conversation(row)
        a, b, tools = (record.pop(name) for name in ("response_a", "response_b", "tools"))
        record |= {"tools": tools} if tools else {}
    chosen, rejected = (b, a) if label > 0.5 else (a, b)
    return record | {"chosen": chosen, "rejected": rejected, "soft_label": max(label, 1 - label)}


def text_id(texts: Iterable[str]) -> int:
    """Of a text to classify, or of a prompt and a response, as plain transcripts."""
    return content_id(*(text.encode(errors="surrogatepass") for text in texts))


def fingerprint(file: File) -> str:
    """Of what the rows show, in their order, whatever their labels."""
    if isinstance(file, Classes):
        return digest(file.text, *(text.encode(errors="replace") for text in file.texts))
    if isinstance(file, TextPreferences):
        return digest(file.sides, file.parts, *file.texts.stored)
    pairs = file.segments(np.arange(len(file)))
    return digest(pairs.obs.numpy(), pairs.action.numpy(), pairs.mask.numpy())


def digest(*parts: np.ndarray | bytes) -> str:
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.tobytes()
        total.update(len(content).to_bytes(8) + content)
    return total.hexdigest()[:32]


def _side_ids(file: Preferences) -> np.ndarray:
    if isinstance(file, TextPreferences):
        sides = [text_id([file.texts[at] for at in parts]) for parts in file.parts.tolist()]
        return np.array(sides)[file.sides]
    pieces = np.split(np.arange(len(file)), range(PIECE, len(file), PIECE))
    return np.concatenate([segment_ids(file.segments(rows)) for rows in pieces])
