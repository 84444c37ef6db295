"""Tables of checks, such as `to_check.csv` once it is filled in. Each line finds its own item."""

import hashlib
import logging
import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks.keys import Keys, key
from rlhf_lab.data.checks.store import (
    KEY,
    Answer,
    CheckStore,
    Proposal,
    Source,
    StoredRound,
    Winner,
    agreed,
    in_order,
    standing,
)
from rlhf_lab.data.file_votes import text_id
from rlhf_lab.data.files.tables import Column, Picker, Row
from rlhf_lab.votes.table import NO_SIDE

log = logging.getLogger(__name__)

UNANSWERED = "", "skip", "?", "-"
CELL = 30_000  # characters of a text in `to_check.csv`; a spreadsheet's cell holds little more
ROW, ANSWER, ROUND, CHANCE, ITEM, REVIEWER, TIME, TEXTS = range(8)
OPTIONAL = "round", "pick_chance", "item_id", "reviewer", "time"


@dataclass(frozen=True)
class Line:
    where: str
    shown: str  # the item, with the sides in the order that the answer goes by
    row: int
    by_row: bool  # whether nothing but its row says which item it is
    answered: bool
    winner: Winner
    reviewer: str
    time: datetime | None
    round: int  # 0 if it is no proposal
    chance: float

    @property
    def item(self) -> str:
        return in_order(self.shown)


def take_table(store: CheckStore, keys: Keys, table: Any, name: str | None = None) -> None:
    """Adds its new answers, and any proposals that the store has not met.

    With a `name`, a line is new only if it differs from when that table was last read. So an old
    answer that still stands in a file never replaces a newer one.
    """
    reader = _Reader(store, keys, table)
    cells = repr([(row.values, row.keys) for row in reader.rows]).encode(errors="replace")
    digest = hashlib.sha256(cells).hexdigest()[:32]
    copied = name not in store.sources and [s for s in store.sources.values() if s.digest == digest]
    before = copied[0] if copied else store.sources.get(name or "", Source())
    if name is not None and before.digest == digest:
        store.sources[name] = before
        return
    lines = [reader.line(row) for row in reader.rows]
    _take_proposals(store, keys, lines)
    said, new = {}, []
    for line in _without_conflicts([line for line in lines if line.answered]):
        place = f"{f'row {line.row}' if line.by_row else line.item} {line.reviewer}"
        said[place] = line.item, str(line.winner)
        earlier = before.lines.get(place) if name is not None else None
        if earlier and earlier[0] != line.item:
            raise LabError(
                f"{line.where}: row {line.row} was another {keys.votes.noun} when this table was "
                "last read. Those answers are kept. Put new ones into a table of another name."
            )
        new += [line] * (earlier != said[place])
    _refuse_if_by_shuffled_sides(store, new)
    _take_answers(store, new, reader.name)
    if name is not None:
        store.sources[name] = Source(digest=digest, lines=before.lines | said)


class _Reader:
    def __init__(self, store: CheckStore, keys: Keys, table: Any) -> None:
        self.keys, self.votes = keys, keys.votes
        self.name = os.fspath(table) if isinstance(table, str | os.PathLike) else "checked"
        answer = [self.votes.answer_column, "winner", "label", "answer"]
        needed = [Column(["row"], "a header"), Column(answer, "a header")]
        pick = Picker(needed + [Column([name]) for name in (*OPTIONAL, *self.votes.text_columns)])
        self.rows = [
            replace(row, where=row.where.replace("The data", "checked"))
            for row in map(pick, pick.open(table))
        ]
        self.drawn = {(r.number, one.row): one for r in store.rounds for one in r.proposals}

    def line(self, cells: Row) -> Line:
        round, chance = _pick(cells)
        row, shown = self._row(cells), self._by_content(cells)
        drawn = self.drawn.get((round, row))
        if shown is None and drawn and math.isclose(drawn.chance, chance, rel_tol=1e-3):
            shown = drawn.shown
        by_row, text = shown is None, cells.text(ANSWER)
        if shown is None:
            if not 0 <= row < len(self.votes.ids):
                raise LabError(
                    f"{cells.where}: row must be a row of the audited data, from 0 to "
                    f"{len(self.votes.ids) - 1}, not {cells.text(ROW)[:20]!r}."
                )
            shown = self.keys.of_row(row)
        choices = (self.votes.shown_choice(one) for one in (text, _unguarded(text)))
        choice = next((one for one in choices if one is not None), None)
        if choice is None and _unguarded(text).casefold() not in UNANSWERED:
            raise LabError(
                f"{cells.where}: {self.votes.answer_column} is {text[:40]!r}. It must be "
                f"{self.votes.answers()}, or else empty."
            )
        winner = None if choice in (None, NO_SIDE) else self.keys.winners(shown)[choice or 0]
        given = choice is not None, winner, _unguarded(cells.text(REVIEWER)), _time(cells)
        return Line(cells.where, shown, row, by_row, *given, round, chance)

    def _row(self, cells: Row) -> int:
        text = cells.text(ROW)
        return int(float(text)) if re.fullmatch(r"\d{1,12}(\.00?)?", text) else -1

    def _by_content(self, cells: Row) -> str | None:
        if shown := cells.text(ITEM):
            if not re.fullmatch(KEY, shown) or ("-" in shown) != self.votes.table.pairs:
                raise LabError(f"{cells.where}: item_id is not as an audit of this data wrote it.")
            return shown
        places = range(TEXTS, len(cells.values))
        if not places or not all(
            isinstance(cells.values[at] or "", str) and cells.keys[at] for at in places
        ):
            return None
        texts, row = [cells.values[at] or "" for at in places], self._row(cells)
        seen = tuple(map(_as_saved, texts))
        if 0 <= row < len(self.votes.ids) and seen == tuple(map(_as_saved, self.votes.texts(row))):
            return self.keys.of_row(row)
        prompt, *responses = texts
        gone = [text_id([prompt, one]) for one in responses] or [text_id([prompt])]
        return self._by_texts.get(hash(seen)) or key(gone)

    @cached_property
    def _by_texts(self) -> dict[int, str]:
        found = {}
        for row in self.votes.rows.tolist():
            prompt, *responses = map(_as_saved, self.votes.texts(row))
            sides = self.keys.of_row(row).split("-")
            for step in 1, -1:
                found[hash((prompt, *responses[::step]))] = "-".join(sides[::step])
        return found


def _take_proposals(store: CheckStore, keys: Keys, lines: list[Line]) -> None:
    """Those of a table whose folder is not at hand. What stands before them was checked before."""
    held: dict[str, list[float]] = defaultdict(list)
    rounds: dict[int, dict[str, Proposal]] = defaultdict(dict)
    for one in (one for stored in store.rounds for one in stored.proposals):
        held[one.item].append(one.chance)
    for line in lines:
        met = any(math.isclose(line.chance, x, rel_tol=1e-3) for x in held[line.item])
        if line.round and not met:
            votes = keys.tally(line.item)
            drawn = Proposal(shown=line.shown, row=line.row, chance=line.chance, votes=votes)
            rounds[line.round].setdefault(line.item, drawn)
    for number, proposals in sorted(rounds.items()):
        first = next(at for at, line in enumerate(lines) if line.round == number)
        earlier = [
            line.item
            for at, line in enumerate(lines)
            if line.answered and (line.round < number if line.round else at < first)
        ]
        marked = map(keys.of_item, keys.table.item[keys.table.checked].tolist())
        known = sorted({*store.histories(), *earlier, *marked} - proposals.keys())
        stored = next((r for r in store.rounds if r.number == number and r.frame is None), None)
        if stored is None:
            stored = StoredRound(
                number=number, time=store.now(), frame=None, known=known, proposals=[]
            )
            store.rounds.append(stored)
        stored.proposals += proposals.values()
        stored.known = [item for item in stored.known if item not in proposals]


def _take_answers(store: CheckStore, lines: list[Line], name: str) -> None:
    histories, proposed, now = store.histories(), store.proposals(), store.now()
    held = {(one.item, one.reviewer, one.time): one.winner for one in store.answers}
    # Proposals that come back with only their rows and answers are still proposals.
    own_picks = any(line.item not in proposed and line.item not in histories for line in lines)
    answers, replaced = [], 0
    for at, line in enumerate(lines):
        history, exported = histories.get(line.item, []), (line.item, line.reviewer, line.time)
        own = [one.winner for one in standing(history) if one.reviewer == line.reviewer]
        stands = own if line.reviewer else agreed(history)
        if stands == [line.winner] or held.get(exported, "") == line.winner:  # type: ignore[arg-type]
            continue
        restored = line.time is not None and exported not in held and not history
        replaced += bool(stands)
        answers.append(
            Answer(
                item=line.item,
                winner=line.winner,
                reviewer=line.reviewer,
                time=line.time if restored and line.time else now + timedelta(microseconds=at),
                row=line.row,
                picked=own_picks and not line.round,
            )
        )
    if replaced:
        log.warning(f"Earlier answers that {name} replaces: {replaced:,}.")
    store.add(answers)


def _without_conflicts(lines: list[Line]) -> list[Line]:
    first: dict[tuple[str, str], Line] = {}
    torn = {
        place
        for line in lines
        if first.setdefault(place := (line.item, line.reviewer), line).winner != line.winner
    }
    if torn:
        log.warning(f"Checks of the same item disagree, and count as a tie: {len(torn):,}.")
    return [replace(line, winner=None) if at in torn else line for at, line in first.items()]


def _refuse_if_by_shuffled_sides(store: CheckStore, lines: list[Line]) -> None:
    """Rows alone go by the data's sides. Copied out of `to_check.csv`, half would be reversed."""
    proposed = store.proposals()
    counts = [[0, 0], [0, 0]]  # by whether the sides were swapped, and whether b won
    for line in lines:
        if line.by_row and line.winner and line.item in proposed and "-" in line.item:
            counts[proposed[line.item][1].shown != line.shown][
                line.shown.endswith(line.winner)
            ] += 1
    if any(counts[1]):
        from scipy.stats import fisher_exact

        if fisher_exact(counts, alternative="greater").pvalue < 0.005:
            raise LabError(
                f"{lines[0].where}: these answers seem to go by the shuffled sides of "
                "to_check.csv, but a table of rows alone goes by the data's. Keep item_id."
            )


def _pick(cells: Row) -> tuple[int, float]:
    if not cells.text(CHANCE):
        return 0, 0.0
    with suppress(ValueError):
        round, chance = (float(cells.text(at).replace(",", ".")) for at in (ROUND, CHANCE))
        if round >= 1 and round.is_integer() and 0 < chance <= 1:
            return int(round), chance
    raise LabError(f"{cells.where}: round or pick_chance is not as the audit wrote it.")


def _time(cells: Row) -> datetime | None:
    """Only one that an audit has exported, which has a time zone."""
    with suppress(ValueError):
        return time if (time := datetime.fromisoformat(str(cells.values[TIME]))).tzinfo else None
    return None


def _as_saved(text: str) -> str:
    """What is left of a text after a trip through a spreadsheet."""
    return " ".join(_unguarded(text.lstrip()).split())[: CELL // 2]


def _unguarded(text: str) -> str:
    """Less the quote that keeps a spreadsheet from taking it for a formula."""
    return text.removeprefix("'")
