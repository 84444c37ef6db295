"""Class labels to audit: a table of text, label and, if it has one, annotator."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.data import mapping as columns
from rlhf_lab.data.files.edits import CheckedColumn, with_changes
from rlhf_lab.data.files.records import Export, Record, Table
from rlhf_lab.data.files.tables import Column, Picker, Reading, first_records, is_true
from rlhf_lab.data.language.labelled import LABEL_NAMES, MISSING, TEXT_NAMES, check_spelling
from rlhf_lab.data.preferences.layouts import USUAL_NAMES
from rlhf_lab.data.preferences.votes import Votes

log = logging.getLogger(__name__)

MAX_CLASSES = 200
TEXT, LABEL, ANNOTATOR, CHECKED = range(4)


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

    def export(
        self,
        dropped: Collection[int],
        relabelled: Mapping[int, int],
        checked: Collection[int] = (),
    ) -> Export:
        """The source as a file, less some rows, with new classes for others, and some checked."""
        dropped, checked = set(dropped), set(checked)
        cells = (self.pick(record).values[CHECKED] for record in first_records(self.table))
        mark = CheckedColumn(self.pick, cells, wanted=bool(checked))

        def edit(at: int, record: Record) -> Any:
            if at in dropped:
                return None
            row = self.pick(record)
            changes = mark.changes((), row, CHECKED, at in checked)
            if at in relabelled:
                key = row.keys[LABEL] or next(k for ks in self.pick.found.values() if (k := ks[1]))
                changes[key] = self.spellings[relabelled[at]]
            return with_changes(record.fields, changes)

        return self.table.export(edit, mark.added)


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
    with limits.memory_for(table.name):
        rows = list(map(pick, table))
    no_answer = {"", *(name.casefold() for name in mapping.given("skip") or MISSING)}
    texts: dict[str, int] = {}
    spellings: dict[str, Any] = {}
    seen: dict[str, str] = {}
    skipped = Counter[str]()
    for row in rows:
        if not (content := row.text(TEXT)):
            raise LabError(f"{row.where} has no text.")
        texts.setdefault(content, len(texts))
        if (name := row.text(LABEL)).casefold() in no_answer:
            skipped[f"rows whose label {name!r} is taken as no answer"] += bool(name)
        else:
            check_spelling(name, row.where, seen)
            spellings.setdefault(name, row.values[LABEL])
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise LabError(
            f"{table.name} has {len(spellings):,} distinct labels, and the audit takes 2 to "
            f"{MAX_CLASSES} classes. Name the column with {mapping.option('label')}."
        )
    classes = sorted(spellings, key=str.casefold)
    number = {name: float(at) for at, name in enumerate(classes)}
    labels = [number.get(row.text(LABEL), np.nan) for row in rows]
    who = [row.text(ANNOTATOR) for row in rows]
    limits.ANNOTATORS.check(len(set(who)), table.name)
    votes = Votes.of(range(len(rows)), labels, who, [is_true(row.values[CHECKED]) for row in rows])
    text_of, lines = np.array([(texts[row.text(TEXT)], row.line) for row in rows]).T.copy()
    reading = pick.reading(table, len(rows))
    reading.notes.update(skipped | Counter({"votes taken as checked": int(votes.checked.sum())}))
    log.info(reading)
    values = [spellings[name] for name in classes]
    return Classes(votes, classes, values, list(texts), text_of, lines, reading, table, pick)


def _picker(mapping: columns.Mapping, text: str | None, label: str | None) -> Picker:
    who = mapping.given("annotator")
    return Picker(
        [
            Column([text] if text else TEXT_NAMES, mapping.option("text")),
            Column([label] if label else LABEL_NAMES, mapping.option("label")),
            Column(who or USUAL_NAMES["annotator"], mapping.option("annotator") if who else None),
            Column(["checked"]),
        ],
        mapping.given("ignore"),
    )
