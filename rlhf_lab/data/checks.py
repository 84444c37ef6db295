"""Tables of checked rows, such as an audit's `to_check.csv` once it is filled in."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.files.sources import open_table
from rlhf_lab.data.files.tables import Column, Picker, Row, as_object, first_records
from rlhf_lab.data.mapping import SPELLINGS
from rlhf_lab.data.preferences.base import Preferences
from rlhf_lab.data.preferences.votes import WINNERS, Votes

log = logging.getLogger(__name__)

UNANSWERED = "", "skip", "?", "-"
CHECKER = "check"  # as an annotator


def check_rows(source: Any, answer: str) -> Iterator[Row]:
    """Each has the columns `row`, the answer, `round` and `pick_chance`, in that order."""
    pick = Picker(
        [
            Column(["row"], "a header"),
            Column([answer, "winner", "label", "answer"], "a header"),
            Column(["round"], None),
            Column(["pick_chance"], None),
        ]
    )
    table = open_table(source, pick.fit)
    table.name = table.name if isinstance(source, str | os.PathLike) else "checked"
    pick.check(table, first_records(table))
    return map(pick, map(as_object, table))


def row_number(line: Row, count: int) -> int:
    if not re.fullmatch(r"\d+(\.00?)?", text := line.text(0)) or float(text) >= count:
        raise LabError(
            f"{line.where}: row must be a row of the audited data, from 0 to {count - 1}, "
            f"not {text[:20]!r}."
        )
    return int(float(text))


def with_checks(file: Preferences, checks: str) -> Votes:
    """The file's votes, and a checked one for each pair. Checks that disagree make a tie."""
    answers: dict[tuple[int, ...], tuple[int, float]] = {}
    for line in check_rows(checks, "winner"):
        row, answer = row_number(line, len(file)), line.text(1).casefold().replace("_", " ")
        if answer in UNANSWERED:
            continue
        label = next((one for one in WINNERS if re.fullmatch(SPELLINGS[one], answer)), None)
        if label is None:
            raise LabError(
                f"{line.where}: winner is {line.text(1)[:40]!r}. It must be a, b or tie, or else "
                "empty."
            )
        first, known = answers.setdefault(pair := tuple(sorted(file.sides[row])), (row, label))
        mirrored = file.sides[row, 0] != file.sides[first, 0]
        if known != (1 - label if mirrored else label):
            answers[pair] = first, 0.5
    if not answers:
        raise LabError(f"{checks} has no answers yet. Fill in its column winner.")
    log.info(f"{Path(checks).name} adds a checked vote on each of {len(answers):,} pairs.")
    votes, (rows, labels) = file.votes, zip(*answers.values(), strict=True)
    names = [votes.names[at] for at in votes.annotator] + [CHECKER] * len(rows)
    checked = [*votes.checked, *[True] * len(rows)]
    return Votes.of([*votes.row, *rows], [*votes.label, *labels], names, checked)
