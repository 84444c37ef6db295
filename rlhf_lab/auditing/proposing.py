"""Drawing proposals into the store, and showing it as `to_check.csv` and `all_checks.csv`."""

import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.checks.gathering import has_lines
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import Resolved
from rlhf_lab.data.checks.store import CheckStore, Proposal, StoredRound, standing
from rlhf_lab.data.checks.tables import CELL, item_id, read_lines
from rlhf_lab.data.files.records import plain_name
from rlhf_lab.data.files.tables import Column, Picker
from rlhf_lab.data.mapping import Mapping

log = logging.getLogger(__name__)

Entry = dict[str, Any]
# Given how many, and whether each item may be drawn: the items, and their chances of being a pick.
Pick = Callable[[int, np.ndarray, Stream], tuple[np.ndarray, np.ndarray]]


def validate(propose: int, options: Any, mapping: Mapping) -> None:
    """The options that an audit and a ranking share."""

    def name(option: str) -> str:
        return mapping.option(option).removesuffix("=")

    if not isinstance(propose, int | np.integer) or propose < 0:
        raise LabError(f"{name('propose')} must be a number of items to check.")
    if options.judge_url and not options.judge:
        raise LabError(f"{name('judge_url')} needs {name('judge')}, the model's name there.")
    if options.judge_tokens is not None and not (options.judge_url and options.judge_tokens > 0):
        raise LabError(f"{name('judge_tokens')} must be above 0, and needs {name('judge_url')}.")


def draw(
    store: CheckStore,
    keys: Keys,
    found: Resolved,
    checkable: np.ndarray,
    pick: Pick,
    count: int,
    seed: int,
) -> None:
    """Adds a round, so that `count` proposals wait with those that are still unanswered."""
    if (wanted := count - len(found.open)) <= 0:
        return
    table, number = keys.table, max((one.number for one in store.rounds), default=0) + 1
    known = found.checks.checked | keys.mask(list(store.histories()))
    frame, rng = checkable & ~known, Stream(seed, f"audit.round{number}")
    if frame.sum() < count:
        log.warning(f"Only {frame.sum():,} {keys.votes.noun}s are left to check.")
    if not frame.any():
        return
    items, chances = pick(min(wanted, int(frame.sum())), frame, rng)
    # Where the winner always comes first, the sides' order would give the vote away.
    swaps = (rng.uniform(len(items)) < (0 if table.sided else 0.5)).tolist()
    proposals = []
    for row, chance, swap in zip(keys.votes.rows[items].tolist(), chances, swaps, strict=True):
        shown = "-".join(keys.of_row(row).split("-")[:: -1 if swap else 1])
        as_written = float(f"{chance:.6g}")
        then = {"votes": keys.tally(shown), "stamp": keys.stamp(shown)}
        proposals.append(
            Proposal.model_validate({"shown": shown, "row": row, "chance": as_written} | then)
        )
    store.rounds.append(
        StoredRound(
            number=number,
            time=store.now(),
            frame=keys.digests[frame].tobytes(),
            known=[keys.of_item(item) for item in np.flatnonzero(known).tolist()],
            proposals=proposals,
        )
    )


def to_check(store: CheckStore, keys: Keys, waiting: list[str]) -> list[Entry]:
    """They show what is to be judged, and no vote. The store notes where each now stands."""
    votes, proposals, lines = keys.votes, store.proposals(), []
    for held, one in map(proposals.__getitem__, waiting):
        row = int(votes.rows[keys.item(one.item)])
        texts, one.row = votes.texts(row), row
        if votes.table.sided:  # the row's own sides, which may have been mirrored since
            one.shown = keys.of_row(row)
        texts[1:] = texts[1:][:: 1 if keys.of_row(row) == one.shown else -1]
        line = {
            "row": row,
            votes.answer_column: "",
            "round": held.number,
            "pick_chance": one.chance,
        }
        line |= {name: text[:CELL] for name, text in zip(votes.text_columns, texts, strict=True)}
        lines.append(line | {"reviewer": "", "item_id": item_id(one.shown, one.stamp)})
    return lines


def with_peoples_work(
    path: Path, lines: list[Entry], store: CheckStore, keys: Keys, answers: bool
) -> list[Entry]:
    """New lines for a table, with what people have typed into columns of their own.

    Lines with such notes stay, and with `answers` so do the answered ones of a half-filled table.
    """
    if not (lines and has_lines(path)):
        return lines
    ours = {name: name for name in lines[0]}
    records = Picker([Column([keys.votes.answer_column, "answer"], "a header")]).open(path)
    typed = [
        {ours.get(plain_name(name), name): x for name, x in one.fields.items()} for one in records
    ]
    before = read_lines(store, keys, path)
    keep = answers and not all(one.answered for one in before)
    new, table = defaultdict(list), []
    for line, cells in zip(read_lines(store, keys, lines), lines, strict=True):
        new[line.item].append(cells)
    for line, cells in zip(before, typed, strict=True):
        notes = {name: x for name, x in cells.items() if name not in ours}
        if new[line.item]:
            named = {"reviewer": line.reviewer} if answers else {}
            table.append(new[line.item].pop(0) | named | notes)
        elif answers and (any(notes.values()) or (keep and line.answered)):
            table.append(cells)
    names = dict.fromkeys(name for cells in [*lines[:1], *typed] for name in cells)
    table += [cells for rest in new.values() for cells in rest]
    return [{name: cells.get(name, "") for name in names} for cells in table]


def all_checks(store: CheckStore, keys: Keys) -> list[Entry]:
    """Each answer that stands, by the sides of the input. One whose item is gone has no row."""
    votes, proposals, lines = keys.votes, store.proposals(), []
    for key, history in store.histories().items():
        row = None if (item := keys.item(key)) is None else int(votes.rows[item])
        shown = key if row is None else keys.of_row(row)
        held, proposal = proposals.get(key, (None, None))
        for one in standing(history):
            lines.append(
                {
                    "row": row,
                    votes.answer_column: keys.answer(shown, one.winner),
                    "round": held and held.number,
                    "pick_chance": proposal and proposal.chance,
                    "reviewer": one.reviewer,
                    "time": one.time.isoformat(),
                    "item_id": item_id(shown, proposal.stamp if proposal else ""),
                }
            )
    return lines
