"""Drawing proposals into the store, and showing it as `to_check.csv` and `all_checks.csv`."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from rlhf_lab.core.rng import Stream
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import Resolved
from rlhf_lab.data.checks.store import CheckStore, Proposal, StoredRound, standing
from rlhf_lab.data.checks.tables import CELL
from rlhf_lab.data.files.records import plain_name
from rlhf_lab.data.files.tables import Column, Picker
from rlhf_lab.votes.estimate import Estimator
from rlhf_lab.votes.proposals import Aim, propose

log = logging.getLogger(__name__)

Entry = dict[str, Any]


def draw(
    store: CheckStore,
    keys: Keys,
    found: Resolved,
    estimator: Estimator,
    count: int,
    aim: Aim,
    seed: int,
) -> None:
    """Adds a round, so that `count` proposals wait with those that are still unanswered."""
    if (wanted := count - len(found.open)) <= 0:
        return
    table, number = keys.table, max((one.number for one in store.rounds), default=0) + 1
    known = found.checks.checked | keys.mask(list(store.histories()))
    tally, rng = table.counted.tally, Stream(seed, f"audit.round{number}")
    frame = tally.any(1) & ~known
    items, chances = propose(wanted, tally, estimator.predictions(found.checks), frame, aim, rng)
    if frame.sum() < count:
        log.warning(f"Only {frame.sum():,} {keys.votes.noun}s are left to check.")
    # Where the winner always comes first, the sides' order would give the vote away.
    swaps = (rng.uniform(len(items)) < (0 if table.sided else 0.5)).tolist()
    proposals = []
    for row, chance, swap in zip(keys.votes.rows[items].tolist(), chances, swaps, strict=True):
        shown = "-".join(keys.of_row(row).split("-")[:: -1 if swap else 1])
        as_written = float(f"{chance:.6g}")
        proposals.append(Proposal(shown=shown, row=row, chance=as_written, votes=keys.tally(shown)))
    if proposals:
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
    """They show what is to be judged, and no vote."""
    votes, proposals, lines = keys.votes, store.proposals(), []
    for held, one in map(proposals.__getitem__, waiting):
        row = int(votes.rows[keys.item(one.item)])
        texts = votes.texts(row)
        texts[1:] = texts[1:][:: 1 if keys.of_row(row) == one.shown else -1]
        line = {
            "row": row,
            votes.answer_column: "",
            "round": held.number,
            "pick_chance": one.chance,
        }
        line |= {name: text[:CELL] for name, text in zip(votes.text_columns, texts, strict=True)}
        lines.append(line | {"item_id": one.shown})
    return lines


def after_those_in(path: Path, lines: list[Entry], answer: str) -> list[Entry]:
    """The file's own lines and columns, and then the new ones. A finished round is left out,
    unless people have added columns to it."""
    if not path.is_file():
        return lines
    table = Picker([Column(["row"], "a header")]).open(path)
    ours = {name: name for name in lines[0]}
    held = [{ours.get(plain_name(k), k): x for k, x in one.fields.items()} for one in table]
    if all(one.get(answer) and one.keys() <= ours.keys() for one in held):
        return lines
    places = {one.get("item_id") or (str(one["row"]), str(one.get("round"))) for one in held}
    new = [x for x in lines if not {x["item_id"], (str(x["row"]), str(x["round"]))} & places]
    names = dict.fromkeys(name for one in held + lines[:1] for name in one)
    return [{name: one.get(name, "") for name in names} for one in held + new]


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
                    "item_id": shown,
                }
            )
    return lines
