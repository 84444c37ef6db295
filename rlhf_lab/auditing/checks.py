"""Answers that can be trusted: reading them, and keeping how their items came to be picked."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks import UNANSWERED, check_rows, row_number
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.files.tables import Row
from rlhf_lab.votes.checks import PICKED, Checks
from rlhf_lab.votes.table import NO_SIDE

log = logging.getLogger(__name__)

Entry = dict[str, Any]


class _Pick(NamedTuple):
    round: int = PICKED
    chance: float = math.nan


def entries(checks: Checks, votes: FileVotes) -> list[Entry]:
    """As a table that `read_checks` takes."""
    columns = votes.rows[checks.item], checks.choice, checks.round, checks.chance
    return [
        entry(row, votes.answer(row, choice), round, chance, votes)
        for row, choice, round, chance in zip(*(x.tolist() for x in columns), strict=True)
    ]


def entry(row: int, answer: str, round: int, chance: float, votes: FileVotes) -> Entry:
    picked = {"round": round or None, "pick_chance": float(f"{chance:.6g}") if round else None}
    return {"row": row, votes.answer_column: answer, **picked}


def tables_in(checked: Any) -> list[Any]:
    """A table, a path, several paths, or a dict from rows to answers."""
    if checked is None or (isinstance(checked, list | tuple | dict) and not checked):
        return []
    if isinstance(checked, list | tuple) and isinstance(checked[0], str | os.PathLike):
        return list(checked)
    if isinstance(checked, Mapping) and "row" not in checked:
        return [[{"row": row, "answer": answer} for row, answer in checked.items()]]
    return [checked]


def read_checks(tables: Iterable[Any], votes: FileVotes) -> Checks:
    """With the rows that the data itself marks as checked. A later table corrects an earlier."""
    marked = Checks.among(votes.table)
    answers = dict(zip(marked.item.tolist(), marked.choice.tolist(), strict=True))
    proposed: dict[int, _Pick] = {}
    picks: dict[int, _Pick] = {}
    for table in tables:
        lines = list(_lines(table, votes))
        proposed |= {item: pick for item, _, pick in lines if pick.round}
        given = _agreed((item, choice) for item, choice, _ in lines if choice is not None)
        picks |= {item: pick for item, choice, pick in lines if pick.round and choice is not None}
        # Proposals that come back with only their rows and answers are still proposals.
        if (new := given.keys() - answers.keys() - picks.keys()) <= proposed.keys():
            picks |= {item: proposed[item] for item in new}
        if changed := sum(answers.get(item, choice) != choice for item, choice in given.items()):
            name = table if isinstance(table, str | os.PathLike) else "checked"
            log.warning(f"Earlier answers that {name} replaces: {changed:,}.")
        answers |= given
    how = [picks.get(item, _Pick()) for item in answers]
    return Checks(
        np.array(list(answers), int),
        np.array(list(answers.values()), int),
        np.array([pick.round for pick in how], int),
        np.array([pick.chance for pick in how], float),
    )


def has_answers(table: Any) -> bool:
    return any(row.text(1) for row in check_rows(table, "winner"))


def listed_rows(table: Any, votes: FileVotes) -> list[int]:
    """The rows that a table names, answered or not; of each item, its first."""
    return sorted({int(votes.rows[item]) for item, _, _ in _lines(table, votes)})


def _lines(source: Any, votes: FileVotes) -> Iterator[tuple[int, int | None, _Pick]]:
    count = len(votes.first_vote)
    for line in check_rows(source, votes.answer_column):
        row, answer = row_number(line, count), line.text(1)
        choice = votes.choice_in(row, answer)
        if choice is None:  # a spreadsheet's guard against formulas may be in the way
            choice = votes.choice_in(row, answer.removeprefix("'"))
        if choice is None and answer.casefold() not in UNANSWERED:
            raise LabError(
                f"{line.where}: {votes.answer_column} is {answer[:40]!r}. It must be "
                f"{votes.answers()}, or else empty."
            )
        yield int(votes.item[row]), choice, _pick(line)


def _pick(line: Row) -> _Pick:
    if not line.text(3):
        return _Pick()
    try:
        round, chance = (float(line.text(column).replace(",", ".")) for column in (2, 3))
    except ValueError:
        round = chance = 0
    if not (round >= 1 and round.is_integer() and 0 < chance <= 1):
        raise LabError(f"{line.where}: round or pick_chance is not as the audit wrote it.")
    return _Pick(int(round), chance)


def _agreed(answers: Iterable[tuple[int, int]]) -> dict[int, int]:
    agreed: dict[int, int] = {}
    torn = {item for item, choice in answers if agreed.setdefault(item, choice) != choice}
    if torn:
        log.warning(f"Checks of the same item disagree, and count as a tie: {len(torn):,}.")
    return agreed | dict.fromkeys(torn, NO_SIDE)
