"""Class labels to audit: a table of text, label and, if it has one, annotator."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import mapping as columns
from rlhf_lab.data.files.records import Export, Record, Table
from rlhf_lab.data.files.tables import Column, Picker, Reading, first_records
from rlhf_lab.data.language.labelled import LABEL_NAMES, TEXT_NAMES, check_spelling
from rlhf_lab.data.preferences.layouts import USUAL_NAMES
from rlhf_lab.data.preferences.votes import Votes

log = logging.getLogger(__name__)

MAX_CLASSES = 200


@dataclass(frozen=True)
class Classes:
    votes: Votes  # one for each row, whose label is a place in `classes`, or NaN
    classes: list[str]
    spellings: list[Any]  # of each class, as the source has it
    texts: list[str]  # each distinct one, once
    text: np.ndarray  # for each row
    lines: np.ndarray
    reading: Reading
    table: Table
    pick: Picker

    def __len__(self) -> int:
        return len(self.text)

    def export(self, dropped: Collection[int], relabelled: Mapping[int, int]) -> Export:
        """The source as a file, less some rows, and with new classes for others."""

        def edit(at: int, record: Record) -> Any:
            if at in dropped or at not in relabelled:
                return None if at in dropped else record.fields
            key = self.pick(record).keys[1] or ()
            return _with(record.fields, key, self.spellings[relabelled[at]])

        return self.table.export(edit)


def looks_like_classes(source: Any, mapping: columns.Mapping) -> bool:
    """A text and a label, with no other prose that could be a response."""
    pick = _picker(mapping, None, None)
    try:
        sample = first_records(table := pick.open(source, mapping.single("encoding")))
    except LabError:
        return False
    others = set(pick.reading(table, 0).ignored) - set(mapping.given("ignore"))
    words = [np.mean([len(str(r.fields.get(name)).split()) for r in sample]) for name in others]
    return all(count <= 3 for count in words)


def read_classes(
    source: Any, mapping: columns.Mapping, text: str | None, label: str | None
) -> Classes:
    pick = _picker(mapping, text, label)
    table = pick.open(source, mapping.single("encoding"))
    rows, seen = list(map(pick, table)), dict[str, str]()
    texts: dict[str, int] = {}
    for row in rows:
        if not row.text(0):
            raise LabError(f"{row.where} has no text.")
        texts.setdefault(row.text(0), len(texts))
        check_spelling(row.text(1), row.where, seen)
    spellings = {name: row.values[1] for row in reversed(rows) if (name := row.text(1))}
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise LabError(
            f"{table.name} has {len(spellings):,} distinct labels, and the audit takes 2 to "
            f"{MAX_CLASSES} classes. Name the column with {mapping.option('label')}."
        )
    classes = sorted(spellings, key=str.casefold)
    number = {name: float(at) for at, name in enumerate(classes)}
    labels = [number.get(row.text(1), np.nan) for row in rows]
    votes = Votes.of(range(len(rows)), labels, [row.text(2) for row in rows])
    text_of, lines = np.array([(texts[row.text(0)], row.line) for row in rows]).T.copy()
    log.info(reading := pick.reading(table, len(rows)))
    values = [spellings[name] for name in classes]
    return Classes(votes, classes, values, list(texts), text_of, lines, reading, table, pick)


def _picker(mapping: columns.Mapping, text: str | None, label: str | None) -> Picker:
    who = mapping.given("annotator")
    return Picker(
        [
            Column([text] if text else TEXT_NAMES, mapping.option("text")),
            Column([label] if label else LABEL_NAMES, mapping.option("label")),
            Column(who or USUAL_NAMES["annotator"], mapping.option("annotator") if who else None),
        ],
        mapping.given("ignore"),
    )


def _with(fields: Any, key: tuple[str, ...], value: Any) -> Any:
    if not key:
        return value
    if isinstance(fields, list):
        at = int(key[0]) % len(fields)
        return [*fields[:at], _with(fields[at], key[1:], value), *fields[at + 1 :]]
    return fields | {key[0]: _with(fields.get(key[0]), key[1:], value)}
