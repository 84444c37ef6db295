"""A file's rows as a `VoteTable`, and answers in the terms of those rows."""

import re
from collections.abc import Iterable
from dataclasses import replace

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

    def __init__(self, file: File) -> None:
        self.file, votes = file, file.votes
        if isinstance(file, Classes):
            self.ids = np.array([text_id([text]) for text in file.texts])[file.text, None]
            self.noun, self.answer_column, self.choices = "text", "label", file.classes
            shares = (votes.label[:, None] == range(len(file.classes))) + 0 * votes.label[:, None]
        else:
            self.ids = _side_ids(file)
            self.noun, self.answer_column, self.choices = "pair", "winner", ["a", "b"]
            shares = np.stack([1 - votes.label, votes.label], 1)
        table = VoteTable.of(self.ids[votes.row], shares, votes.annotator, votes.checked)
        self.table = replace(table, sided=isinstance(file, Preferences) and file.sided)
        self.first_vote = distinct(votes.row)[0]
        self.item, self.mirrored = table.item[self.first_vote], table.mirrored[self.first_vote]
        self.rows = votes.row[table.first]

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

    def answer(self, row: int, choice: int) -> str:
        """The reverse of `choice_in`."""
        return "tie" if choice == NO_SIDE else self.choices[choice ^ int(self.mirrored[row])]

    def answers(self) -> str:
        """Those that fit, in words."""
        if self.table.pairs:
            return "a, b or tie"
        return f"one of {', '.join(self.choices[:20])}; or tie, if no one class is right"

    def for_items(self, values: np.ndarray) -> np.ndarray:
        """[rows, 2, ...] to [items, 2, ...], in the order of each item's own choices."""
        return self.table.for_items(values[self.file.votes.row])


def text_id(texts: Iterable[str]) -> int:
    """Of a text to classify, or of a prompt and a response, as plain transcripts."""
    return content_id(*(text.encode(errors="surrogatepass") for text in texts))


def _side_ids(file: Preferences) -> np.ndarray:
    if isinstance(file, TextPreferences):
        sides = [text_id([file.texts[at] for at in parts]) for parts in file.parts.tolist()]
        return np.array(sides)[file.sides]
    pieces = np.split(np.arange(len(file)), range(PIECE, len(file), PIECE))
    return np.concatenate([segment_ids(file.segments(rows)) for rows in pieces])
