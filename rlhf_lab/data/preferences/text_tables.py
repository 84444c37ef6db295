"""Reading preferences between texts: from a source, through its tool and layout, to rows."""

import re
from array import array
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.data import limits
from rlhf_lab.data.files.messages import parsed
from rlhf_lab.data.files.records import Record, Table, plain_name
from rlhf_lab.data.files.sources import open_table
from rlhf_lab.data.files.tables import (
    Column,
    Reading,
    Row,
    as_object,
    first_records,
    is_true,
    names_in,
)
from rlhf_lab.data.mapping import Mapping, names_a_side
from rlhf_lab.data.preferences.label_export import FORMAT
from rlhf_lab.data.preferences.layouts import (
    CHECKED,
    USUAL_NAMES,
    VERSION,
    Chosen,
    Label,
    Layout,
    Ranked,
    Winner,
    layouts_for,
)
from rlhf_lab.data.preferences.texts import numbered
from rlhf_lab.data.preferences.tools import Part, tool_of
from rlhf_lab.data.preferences.votes import Votes
from rlhf_lab.text.chat import Content, as_text, is_conversation

PROSE = re.compile(r"[^\W\d]\S*\s+\S|\?|[^\0-\u2e7f]{4}")
# Columns of prose that are no prompts.
REMARKS = re.compile(r"reason|rationale|expla|justif|comment|note|critique|feedback|date|time|_at$")


class TextTable:
    """It reads the source when it is made.

    A record is one part, or in a tool's export perhaps several. Parts are numbered from 0.
    """

    def __init__(self, source: Any, mapping: Mapping) -> None:
        self.mapping, layouts = mapping, layouts_for(mapping)

        def score(names: Sequence[str]) -> float:
            return max(layout.pick.fit(names) for layout in layouts)

        self.table = open_table(source, score, mapping.single("encoding"))
        sample = first_records(self.table)
        self.tool = tool_of(sample)
        sample = [one for record in sample for one in self._converted(record)]
        if self.tool and any("ranks" in record.fields for record in sample):
            layouts = [Ranked(mapping)]
        self.layout = max(layouts, key=lambda layout: _suitability(layout, sample))
        self.layout.pick.check(self.table, sample)
        self._check_responses(sample)
        check_prompt(self.layout, self.table, sample)
        self.count = 0  # of the source's records
        self.lines = array("q")  # for each row
        self._origins, self._records = array("q"), array("q")
        self.checked_cells: dict[Any, None] = {}  # a few of the column's distinct values
        self.first_rows: dict[Label, Row] = {}
        votes: list[tuple[int, Label | float, str, bool]] = []
        self.texts, self.side_texts, self.sides = numbered(self._contents(votes))
        self.origins = np.array(self._origins).reshape(-1, 2)  # [rows, 2]: each response's part
        self.record_of = np.array(self._records)  # for each part
        if not votes:
            raise LabError(f"{self.table.name} has no row with two responses to compare.")
        meanings = self._meanings()
        rows, labels, annotators, checked = zip(*votes, strict=True)
        chances = [meanings[x.text] if isinstance(x, Label) else x for x in labels]
        self.votes = Votes.of(rows, chances, annotators, checked)

    def _contents(self, votes: list[Any]) -> Iterator[Sequence[Content]]:
        """Each pair's prompt and responses. Its votes are added to the list."""
        annotators = set()
        for at, pair in enumerate(self.layout.pairs(self._rows())):
            row, cell = pair.row, pair.row.values[CHECKED]
            self._origins.extend([row.number, (pair.second or row).number])
            self.lines.append(row.line)
            for label, who in pair.votes:
                checked = cell is not None and is_true(cell)
                if isinstance(label, Label):
                    self.first_rows.setdefault(label, row)
                    checked |= isinstance(cell, str) and label.column in cell.split(", ")
                votes.append((at, label, who, checked))
                annotators.add(who)
            limits.VOTES.check(len(votes), self.table.name)
            limits.ANNOTATORS.check(len(annotators), self.table.name)
            yield pair.prompt, pair.a, pair.b

    def _meanings(self) -> dict[str, float]:
        wheres: dict[str, str] = {}
        for label, row in self.first_rows.items():
            wheres.setdefault(label.text, row.where)
        columns = {label.column for label in self.first_rows}
        self.scale = self.mapping.scale(wheres, columns, any(x.own_format for x in self.first_rows))
        return self.mapping.meanings(wheres, self.scale)

    def parts(self, record: Record) -> list[Part]:
        return self.tool.parts(record, self.mapping) if self.tool else [Part(record.fields)]

    def _converted(self, record: Record) -> list[Record]:
        return (
            [record._replace(fields=p.fields) for p in self.parts(record)]
            if self.tool
            else [record]
        )

    def _rows(self) -> Iterator[Row]:
        empty = {0, 1} if isinstance(self.layout, Chosen | Winner) else set()
        first = None
        for self.count, record in enumerate(self.table, 1):  # noqa: B020
            for part in self._converted(as_object(record)):
                row = self.layout.pick(part, len(self._records))
                self._records.append(self.count - 1)
                cell = row.values[CHECKED]
                if cell is not None and len(self.checked_cells) < 10 and isinstance(cell, Hashable):
                    self.checked_cells[cell] = None
                if isinstance(version := row.values[VERSION], int) and version > FORMAT:
                    raise LabError(
                        f"{row.where} has a newer format than this version reads. Upgrade."
                    )
                first, empty = first or row, {at for at in empty if row.values[at] is None}
                yield row
        if first and empty:
            raise LabError(f"{first.where} has no {self.layout.pick.columns[min(empty)].names[0]}.")

    def _check_responses(self, sample: Sequence[Record]) -> None:
        """`chosen` and `rejected` may only name the sides, whose texts are in other columns."""
        if not isinstance(self.layout, Chosen) or self.mapping.given("chosen"):
            return
        values = {str(value) for record in sample for value in self.layout.pick(record).values[:2]}
        sides = (Column(USUAL_NAMES[f"response_{side}"]) for side in "ab")
        if all(side.key(names_in(sample)) for side in sides) and all(map(names_a_side, values)):
            raise LabError(
                f"{self.table.name}: 'chosen' holds labels such as {min(values)!r}, not responses. "
                f"Add {self.mapping.option('winner', 'chosen')}."
            )

    def reading(self) -> Reading:
        reading = self.layout.pick.reading(self.table, self.count)
        reading.used = [name for name in reading.used if name != "format"]
        reading.source += f" ({self.tool.name})" if self.tool else ""
        reading.notes["pairs made of them"] = len(self.lines) * (len(self.lines) != self.count)
        if isinstance(self.layout, Chosen) and self.layout.implicit:
            opened = len(self.lines) - self.layout.notes["pairs with no prompt"]
            reading.notes["pairs whose prompt is what both responses open with"] = opened
        reading.notes.update(self.layout.notes)
        reading.notes.update(self.votes.counts())
        return reading


def check_prompt(layout: Layout, table: Table, sample: Sequence[Record]) -> None:
    """Where no column is known to be the prompt, none that is unread may look like one."""
    rows = [layout.pick(record) for record in sample]
    if any(map(layout.has_prompt, rows)):
        return
    if isinstance(layout, Chosen):
        layout.implicit = True
    if isinstance(layout, Chosen | Winner):
        prompts = [pair.prompt for pair in layout.pairs(rows)]
        layout.notes.clear()
        if all((isinstance(p, list) and p) or as_text(p).endswith("\nAssistant:") for p in prompts):
            return
    for name in layout.pick.reading(table, 0).ignored:
        values = [record.fields.get(name) for record in sample]
        wanted = plain_name(name) not in layout.pick.ignore and not REMARKS.search(name.lower())
        if wanted and 2 * sum(map(_is_prose, values)) > len(values):
            raise LabError(
                f"{table.name} has no prompt column, but {name!r} could be one. Add "
                f"{layout.mapping.option('prompt', name)} if it is, or else "
                f"{layout.mapping.option('ignore', name)}."
            )


def _suitability(layout: Layout, sample: Sequence[Record]) -> float:
    """Where none fits, it is one of the commonest layouts that a refusal should speak of."""
    fit = layout.pick.fit(names_in(sample))
    if isinstance(layout, Winner | Chosen):
        return fit
    several = any(_several(parsed(layout.pick(record).values[0])) for record in sample[:20])
    return float(fit == 1 and several == isinstance(layout, Ranked))


def _several(value: Any) -> bool:
    """Responses, as against one that is a list of messages."""
    return isinstance(value, list) and not is_conversation(value)


def _is_prose(value: Any) -> bool:
    if isinstance(value, list | dict):
        return "role" in str(value) or "from" in str(value)
    return isinstance(value, str) and bool(PROSE.search(value[:1000]))
