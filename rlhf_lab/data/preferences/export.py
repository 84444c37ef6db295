"""A user's table again, less some rows, with some votes reversed and some marked as checked."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.edits import DELETE, Changes, CheckedColumn, swapped, with_changes
from rlhf_lab.data.files.messages import parsed
from rlhf_lab.data.files.records import Export, Record
from rlhf_lab.data.files.tables import Key, Row, cell_text
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.layouts import CHECKED, Chosen, Ranked, Rated, Scored, Winner
from rlhf_lab.data.preferences.text_tables import TextTable
from rlhf_lab.data.preferences.tools import Part
from rlhf_lab.data.preferences.votes import WINNERS

Words = tuple[str, ...]
WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+")
OPPOSITES = {"a": "b", "left": "right", "first": "second", "1": "2"}
OPPOSITES |= {b: a for a, b in OPPOSITES.items()}


def export_table(
    source: TextTable, dropped: Collection[int], reversed: Collection[int], checked: Collection[int]
) -> Export | None:
    """None if a pair that changes is one of several that a ranking or a set of ratings makes."""
    rows = [*dropped, *source.votes.row[[*reversed, *checked]]]
    first = source.origins[:, 0]
    if (np.bincount(first)[first[rows]] > 1).any():
        return None
    return source.table.export(editor := _Editor(source, dropped, reversed, checked), editor.added)


def unread_columns(source: TextTable) -> Iterator[dict[str, Any]]:
    """For each pair, those of its record that can stand beside the pair in our own layout."""
    ours, pairs = Winner(Mapping()).pick, np.bincount(source.origins[:, 0])
    names = [n for n in source.layout.pick.reading(source.table, 0).ignored if not ours.takes(n)]
    if isinstance(source.layout, Rated):  # whose pairs have two records each
        yield from ({} for _ in source.origins)
        return
    parts = (part for record in source.table for part in source.parts(record))
    for part, count in zip(parts, pairs, strict=False):
        yield from [{name: part.fields[name] for name in names if name in part.fields}] * count


class _Editor:
    """Called with each record in turn, it gives the record's new fields."""

    def __init__(
        self,
        source: TextTable,
        dropped: Collection[int],
        reversed: Collection[int],
        checked: Collection[int],
    ) -> None:
        self.source, self.layout, votes = source, source.layout, source.votes
        shape = len(source.origins), -1  # every row has as many votes
        self.dropped = np.isin(np.arange(shape[0]), list(dropped))
        self.labels = votes.label.reshape(shape)
        numbers = np.arange(len(votes.row)).reshape(shape)
        self.reversed = np.isin(numbers, list(reversed)) & (abs(self.labels - 0.5) > 0)
        self.was_checked = votes.checked.reshape(shape)
        self.checked = np.isin(numbers, list(checked)) | self.was_checked
        self.row_of = np.full(len(source.record_of), -1)  # of each part
        self.row_of[source.origins] = np.arange(shape[0])[:, None]

        self.mark = CheckedColumn(self.layout.pick, source.checked_cells, wanted=bool(checked))
        self.added = self.mark.added
        self.ratings: dict[int, Any] = {}  # by part, where a vote is the ratings of two records
        if isinstance(self.layout, Rated) and reversed:
            needed = set(source.origins[self.reversed[:, 0]].ravel().tolist())
            records = (r for n, r in enumerate(source.table) if n in needed)
            ratings = (self.layout.pick(record).values[1] for record in records)
            self.ratings = dict(zip(sorted(needed), ratings, strict=True))

    def __call__(self, at: int, record: Record) -> Any:
        start, stop = self.source.record_of.searchsorted([at, at + 1])
        rows = [row for row in self.row_of[start:stop] if row >= 0]
        if rows and self.dropped[rows].all():
            return None
        if not (self.mark.wanted or self.dropped[rows].any() or self.reversed[rows].any()):
            return record.fields
        changes: Changes = {}
        for number, part in enumerate(self.source.parts(record), start):
            row = self.layout.pick(record._replace(fields=part.fields), number)
            changes |= self._changes(row, part, record.fields)
        return with_changes(record.fields, changes)

    def _changes(self, row: Row, part: Part, fields: Any) -> Changes:
        if (at := self.row_of[row.number]) < 0:
            return self.mark.changes(part.path, row, CHECKED, False)
        if self.dropped[at]:
            return {part.path: DELETE}
        changes = self.mark.changes(part.path, row, CHECKED, self._checked(row, at))
        if not self.reversed[at].any():
            return changes
        if part.sides:
            return changes | swapped(fields, *part.sides)
        for key, value in self._reversal(row, at, part.fields).items():
            changes[part.paths.get(key[0], (*part.home, key[0])) + key[1:]] = value
        return changes

    def _checked(self, row: Row, at: int) -> bool | str:
        """Where a row has a column for each annotator, it names those that are right."""
        if not isinstance(self.layout, Winner) or len(self.layout.winners) == 1:
            return bool(self.checked[at, 0])
        if self.was_checked[at].all():
            return True
        columns = zip(self.layout.winners, self.checked[at], strict=True)
        return ", ".join(self.layout.name_of(row, column) for column, right in columns if right)

    def _reversal(self, row: Row, at: int, fields: Any) -> Changes:
        def key(column: int) -> Key:
            return row.keys[column] or (self.layout.pick.columns[column].names[0],)

        match self.layout:
            case Winner():
                columns = zip(self.layout.winners, self.labels[at], self.reversed[at], strict=True)
                return {key(c): self._label(row, c, 1 - old) for c, old, turn in columns if turn}
            case Scored():
                return swapped(fields, key(2), key(3))
            case Ranked():
                _, place, values = self.layout.ranking(row, parsed(row.values[0]))
                return {place: values[::-1]}
            case Rated():
                return {key(1): self.ratings[self.source.origins[at].sum() - row.number]}
            case Chosen():
                return _other_way_round(fields, key(0), key(1), *row.values[:2])
        raise NotImplementedError(type(self.layout))

    def _label(self, row: Row, column: int, chance: float) -> Any:
        """The mirror image of a label, spelled as the file spells it."""
        source, old = self.source, row.values[column]
        seen = (first.values[label.at] for label, first in source.first_rows.items())
        declared = source.mapping.given("a_wins" if chance < 0.5 else "b_wins")
        sides = source.mapping.given("response_a" if chance < 0.5 else "response_b")
        for options in _mirror_images(old, source.scale), seen, declared, sides:
            for label in options:
                try:
                    meaning = source.mapping.meaning(cell_text(label, "").strip(), "", source.scale)
                except LabError:
                    continue
                if abs(meaning - chance) < 1e-4:
                    return label
        return WINNERS[round(chance)]


def _mirror_images(label: Any, scale: dict[str, float]) -> list[Any]:
    """What may mean the opposite: a number mirrored about the middle of its scale, or b for a."""

    def opposite(word: re.Match[str]) -> str:
        new = OPPOSITES.get(word[0].lower(), word[0])
        return new.upper() if word[0].isupper() else new.title() if word[0].istitle() else new

    if isinstance(label, bool):
        return [not label]
    text = unicodedata.normalize("NFKC", str(label)).strip()
    try:
        number = Decimal(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except InvalidOperation:
        return [WORD.sub(opposite, text), text.translate(str.maketrans("<>", "><"))]
    sided = [name for name, meaning in scale.items() if meaning in (0, 1)]
    ends = [Decimal(name) for name in sided if re.fullmatch(r"-?\d+(\.\d+)?", name)] or [number]
    images = [f"{total - number:f}" for total in (0, min(ends) + max(ends))]
    if isinstance(label, str):
        return [image.replace(".", ",") if "," in text else image for image in images]
    return [type(label)(Decimal(image)) for image in images]


def _other_way_round(fields: Any, a: Key, b: Key, chosen: Any, rejected: Any) -> Changes:
    """The responses change places, and so does whatever is named after their sides."""
    step = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), 0)
    marks = frozenset({(("chosen",), ("rejected",)), _difference(_words(a[step]), _words(b[step]))})
    changes: Changes = {}

    def within(value: dict[str, Any], path: Key) -> None:
        for one, other in _twins(tuple(value), marks):
            changes.update({(*path, one): value[other], (*path, other): value[one]})
        for name, part in value.items():
            if (*path, name) in changes or (*path, name) in (a, b):
                continue
            if isinstance(part, dict):
                within(part, (*path, name))
            elif name == "messages" and part == chosen:  # UltraFeedback repeats it there
                changes[*path, name] = rejected

    within(fields, ())
    moved = any(a[:length] in changes for length in range(1, len(a) + 1))
    return changes if moved else changes | {a: rejected, b: chosen}


@lru_cache(64)
def _twins(names: Words, marks: frozenset[tuple[Words, Words]]) -> list[tuple[str, str]]:
    """Names that differ only in the mark of a side, such as chosen_model and rejected_model."""
    by_words, twins = {_words(name): name for name in names}, {}
    for words, name in by_words.items():
        for short, long in (sorted(pair, key=len) for pair in marks):
            for at in range(len(words)):
                twin = by_words.get(words[:at] + short + words[at + len(long) :])
                if long and words[at : at + len(long)] == long and twin is not None:
                    twins[frozenset([name, twin])] = name, twin
    return list(twins.values())


def _words(name: str) -> Words:
    return tuple(word.lower() for word in WORD.findall(name))


def _difference(a: Words, b: Words) -> tuple[Words, Words]:
    """Less the words that both start and end with."""
    while a and b and a[0] == b[0]:
        a, b = a[1:], b[1:]
    while a and b and a[-1] == b[-1]:
        a, b = a[:-1], b[:-1]
    return a, b
