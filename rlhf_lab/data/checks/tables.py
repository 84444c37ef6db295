"""Tables of checks, such as `to_check.csv` once it is filled in. Each line finds its own item."""

import hashlib
import logging
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks.keys import Keys, key
from rlhf_lab.data.checks.resolving import LEAST_CHANGED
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
GROWN = 1.01  # times as many items as when a table's proposals were drawn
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
    stamp: str

    @property
    def item(self) -> str:
        return in_order(self.shown)


def item_id(shown: str, stamp: str) -> str:
    """The letter keeps a spreadsheet from taking it for a number."""
    return f"i{shown}.{stamp}" if stamp else f"i{shown}"


def read_lines(store: CheckStore, keys: Keys, table: Any) -> list[Line]:
    reader = _Reader(store, keys, table)
    return [reader.line(row) for row in reader.rows]


def take_table(
    store: CheckStore, keys: Keys, table: Any, name: str | None = None, same_data: bool = False
) -> None:
    """Adds its new answers, and any proposals that the store has not met.

    With a `name`, a line is new only if it differs from when that table was last read. So an old
    answer that still stands in a file never replaces a newer one. With `same_data`, its rows and
    their sides are known to be the data's.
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
    shuffled = keys.table.pairs and not (keys.table.sided or same_data)
    if unclear := [line for line in lines if shuffled and line.by_row and line.round]:
        raise LabError(
            f"{unclear[0].where}: a proposal's sides are shuffled, and nothing here says how. Keep "
            "its item_id or its texts, or give the audit's folder."
        )
    _take_proposals(store, keys, lines)
    said, new = {}, []
    for line in _without_conflicts([line for line in lines if line.answered]):
        place = f"{f'row {line.row}' if line.by_row else line.item} {line.reviewer} {line.time}"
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
        needed = [Column(["row"]), Column(answer, "a header")]
        pick = Picker(needed + [Column([name]) for name in (*OPTIONAL, *self.votes.text_columns)])
        self.rows = [
            replace(row, where=row.where.replace("The data", "checked"))
            for row in map(pick, pick.open(table))
        ]
        self.drawn = {(r.number, one.row): one for r in store.rounds for one in r.proposals}
        if Path(self.name).stem == "to_check":  # its lines are proposals, even with no round left
            self.drawn |= {(0, row): one for (_, row), one in self.drawn.items()}
        self.classes = {one.winner.casefold(): one.winner for one in store.answers if one.winner}

    def line(self, cells: Row) -> Line:
        (round, chance), row = _pick(cells), self._row(cells)
        identified = re.fullmatch(rf"i({KEY})(?:\.([0-9a-f]+\.\d+))?", cells.text(ITEM))
        if identified and ("-" in identified[1]) != self.votes.table.pairs:
            raise LabError(f"{cells.where}: item_id is from an audit of another kind of data.")
        drawn, texts = self.drawn.get((round, row)), self._texts(cells)
        shown = identified[1] if identified else texts and self._with_texts(texts, row)
        shown = shown or (drawn and drawn.shown) or (texts and _key_of(texts))
        if by_row := not shown:
            if not 0 <= row < len(self.votes.ids):
                raise LabError(
                    f"{cells.where}: with no item_id, row must be a row of the data, from "
                    f"0 to {len(self.votes.ids) - 1}, not {cells.text(ROW)[:20]!r}."
                )
            shown = self.keys.of_row(row)
        assert isinstance(shown, str)
        given = *self._answer(cells, shown), _unguarded(cells.text(REVIEWER)), _time(cells)
        stamp = (identified[2] or "") if identified else ""
        return Line(cells.where, shown, row, by_row, *given, round, chance, stamp)

    def _answer(self, cells: Row, shown: str) -> tuple[bool, Winner]:
        text = cells.text(ANSWER)
        for spelling in text, _unguarded(text):
            if (choice := self.votes.shown_choice(spelling)) is not None:
                return True, None if choice == NO_SIDE else self.keys.winners(shown)[choice]
        if not self.votes.table.pairs and (left := self.classes.get(_unguarded(text).casefold())):
            return True, left  # a class that has since left the data
        if _unguarded(text).casefold() not in UNANSWERED:
            raise LabError(
                f"{cells.where}: {self.votes.answer_column} is {text[:40]!r}. It must be "
                f"{self.votes.answers()}, or else empty."
            )
        return False, None

    def _row(self, cells: Row) -> int:
        text = cells.text(ROW)
        return int(float(text)) if re.fullmatch(r"\d{1,12}(\.00?)?", text) else -1

    def _texts(self, cells: Row) -> list[str]:
        """Empty unless it has them all."""
        texts = [value or "" for value in cells.values[TEXTS:]]
        return texts if all(cells.keys[TEXTS:]) and all(isinstance(x, str) for x in texts) else []

    def _with_texts(self, texts: list[str], row: int) -> str | None:
        seen = tuple(map(_as_saved, texts))
        if 0 <= row < len(self.votes.ids) and seen == tuple(map(_as_saved, self.votes.texts(row))):
            return self.keys.of_row(row)
        return self._by_texts.get(hash(seen))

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
    """Those of a table whose folder is not at hand. They are a sample only of unchanged data."""
    met = {(stored.number, one.item) for stored in store.rounds for one in stored.proposals}
    rounds: dict[int, dict[str, Line]] = defaultdict(dict)
    for line in lines:
        if line.round and (line.round, line.item) not in met:
            if not 0 < line.chance <= 1:
                raise LabError(f"{line.where}: pick_chance is not as the audit wrote it.")
            rounds[line.round].setdefault(line.item, line)
    for number, own in sorted(rounds.items()):
        stored = next((r for r in store.rounds if r.number == number and r.from_table), None)
        if stored is None:
            # The user's own checks came before a round if their lines stand before its lines.
            first = next(at for at, line in enumerate(lines) if line.round == number)
            earlier = [
                line.item
                for at, line in enumerate(lines)
                if line.answered and (line.round < number if line.round else at < first)
            ]
            marked = map(keys.of_item, keys.table.item[keys.table.checked].tolist())
            known, frame = sorted({*store.histories(), *earlier, *marked}), keys.digests[keys.voted]
            stored = StoredRound(
                number=number,
                time=store.now(),
                frame=frame.tobytes(),
                from_table=True,
                known=known,
                proposals=[],
            )
            store.rounds.append(stored)
        if _data_has_changed(keys, list(own.values())):
            stored.frame = None
        stored.known = [item for item in stored.known if item not in own]
        stored.proposals += [
            Proposal(
                shown=x.shown, row=x.row, chance=x.chance, votes=keys.tally(x.item), stamp=x.stamp
            )
            for x in own.values()
        ]


def _data_has_changed(keys: Keys, lines: list[Line]) -> bool:
    """By more than a row or two of these, or by growing."""
    changed = grown = 0
    for line in lines:
        now, then = (stamp.partition(".") for stamp in (keys.stamp(line.item), line.stamp))
        changed += now[0] != then[0] if line.stamp else keys.item(line.item) is None
        grown |= bool(line.stamp) and int(now[2]) > GROWN * int(then[2])
    return changed >= LEAST_CHANGED or bool(grown)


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
    proposed = {item: one.shown for item, (_, one) in store.proposals().items()}
    own = [x for x in lines if x.by_row and x.winner and x.item in proposed and "-" in x.item]
    counts = [[0, 0], [0, 0]]  # by whether the sides were swapped, and whether b won
    for line in own:
        counts[proposed[line.item] != line.shown][line.shown.endswith(str(line.winner))] += 1
    if any(counts[1]):
        from scipy.stats import fisher_exact

        if fisher_exact(counts, alternative="greater").pvalue < 0.005:
            raise LabError(
                f"{lines[0].where}: these answers seem to go by the shuffled sides of "
                "to_check.csv, but a table of rows alone goes by the data's. Keep item_id."
            )
        log.warning("Answers with only a row go by the data's sides, and not by to_check.csv's.")


def _key_of(texts: list[str]) -> str:
    prompt, *responses = texts
    return key([text_id([prompt, one]) for one in responses] or [text_id([prompt])])


def _pick(cells: Row) -> tuple[int, float]:
    """Its round and chance, or zeros."""
    if not (cells.text(ROUND) and cells.text(CHANCE)):
        return 0, 0.0
    with suppress(ValueError):
        round, chance = (float(cells.text(at).replace(",", ".")) for at in (ROUND, CHANCE))
        if round >= 1 and round.is_integer():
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
