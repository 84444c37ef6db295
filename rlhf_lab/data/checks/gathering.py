"""From an audit's or a ranking's folder, and any other tables, to one store. It writes nothing."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks import reviews
from rlhf_lab.data.checks import store as stores
from rlhf_lab.data.checks.keys import Keys
from rlhf_lab.data.checks.resolving import resolve
from rlhf_lab.data.checks.store import CheckStore
from rlhf_lab.data.checks.tables import take_table
from rlhf_lab.data.file_votes import FileVotes, fingerprint
from rlhf_lab.data.preferences.base import Preferences
from rlhf_lab.data.preferences.votes import WINNERS, Votes
from rlhf_lab.migrations import audits
from rlhf_lab.votes.checks import Checks
from rlhf_lab.votes.table import NO_SIDE, VoteTable

log = logging.getLogger(__name__)

FORMAT = 3  # of an audit's folder
RECORD, ALL_CHECKS, TO_CHECK = "audit.json", "all_checks.csv", "to_check.csv"
RANKING = "ranking.json"  # the record of a ranking's folder
FORMATS = {RECORD: FORMAT, RANKING: 1}
CHECKER = "check"  # as an annotator
FileT = TypeVar("FileT", bound=Preferences)


def gather(keys: Keys, checked: Any = None, folder: Path | None = None) -> CheckStore:
    """The folder's checks and then those of `checked`, which may correct them.

    That is an audit's folder, a table, its path, several paths, or a dict from rows to answers. An
    audit's own table brings all the checks of its folder.
    """
    store = _from_folder(keys, folder) if folder and _has_record(folder) else CheckStore()
    for table in _tables(checked):
        if not isinstance(table, str | os.PathLike):
            take_table(store, keys, table)
            continue
        path = Path(table).expanduser().resolve()
        home = path.parent if path.name in (TO_CHECK, ALL_CHECKS, stores.NAME) else path
        if not (home.is_dir() and _has_record(home) and path.exists()):
            take_table(store, keys, table, str(path))
        elif not (folder and folder.exists() and home.samefile(folder)):
            store.merge(_from_folder(keys, home))
    return store


def with_checks(file: FileT, checked: Any) -> tuple[FileT, tuple[Checks, VoteTable]]:
    """The file with one more vote, a checked one, for each check; and how those were picked."""
    keys = Keys(FileVotes(file))
    found = resolve(store := gather(keys, checked), keys)
    name = os.fspath(checked) if isinstance(checked, str | os.PathLike) else "checked"
    items, rows, labels = [], [], []
    for key, history in store.histories().items():
        if (item := keys.item(key)) is not None and found.checks.checked[item]:
            row, answer = history[0].row, found.checks.answer[item]
            stands = row is not None and 0 <= row < len(file) and keys.votes.item[row] == item
            items.append(item)
            rows.append(row := int(row or 0) if stands else int(keys.votes.rows[item]))
            labels.append(0.5 if answer == NO_SIDE else answer ^ keys.votes.mirrored[row])
    if not rows:
        why = (
            "are all of pairs that this data does not have" if found.gone else "have no answers yet"
        )
        raise LabError(f"The checks in {name} {why}.")
    left_out = {"whose pair is not in the data": found.gone, "that are disputed": len(found.split)}
    but = "".join(f" {count:,} {why} are left out." for why, count in left_out.items() if count)
    log.info(f"Using {len(rows):,} checks from {name}.{but}")
    own = file.votes
    names = [own.names[at] for at in own.annotator] + [CHECKER] * len(rows)
    known = [*own.checked & ~np.isin(keys.table.item, items), *[True] * len(rows)]
    file = replace(file, votes=Votes.of([*own.row, *rows], [*own.label, *labels], names, known))
    return file, (found.checks, FileVotes(file, keys.votes.ids).table)


def checks_among(votes: Votes) -> np.ndarray:
    """Whether each vote is one that `with_checks` added."""
    return (np.array(votes.names) == CHECKER)[votes.annotator] & votes.checked


def as_table(votes: Votes) -> list[dict[str, Any]]:
    """Those votes, as a table from which `with_checks` adds just the same."""
    own = checks_among(votes)
    given = zip(votes.row[own].tolist(), votes.label[own].tolist(), strict=True)
    return [{"row": row, "winner": WINNERS[label]} for row, label in given]


def read_record(folder: Path, name: str = RECORD) -> dict[str, Any] | None:
    """The folder's `audit.json` or `ranking.json`, if it has that one."""
    if not (path := folder / name).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMATS[name]
    except (ValueError, KeyError, TypeError) as error:
        raise LabError(f"{path} is damaged, or is not from rlhf-lab.") from error
    if newer:
        raise LabError(f"{path} has a newer format than this version reads. Upgrade.")
    return record


def take_folder(store: CheckStore, keys: Keys, folder: Path) -> None:
    """What has been said in its review, or typed into its tables, since they were last read."""
    if os.access(review := folder / reviews.NAME, os.R_OK):
        reviews.take_review(store, review)
    elif review.exists():
        log.warning(
            f"Only its owner can read {review}, so answers since the last audit are left out."
        )
    for name in ALL_CHECKS, TO_CHECK, "to_check.xlsx":
        if has_lines(folder / name):
            take_table(store, keys, folder / name, name)


def has_lines(table: Path) -> bool:
    return table.is_file() and (
        table.suffix != ".csv" or len(table.read_bytes().split(b"\n", 1)[-1].strip()) > 0
    )


def _has_record(folder: Path) -> bool:
    return any(read_record(folder, name) for name in FORMATS)


def _from_folder(keys: Keys, folder: Path) -> CheckStore:
    store, record = CheckStore(), read_record(folder)
    if (folder / stores.NAME).is_file():
        store = CheckStore.read(folder)
    elif record and record["format"] < FORMAT:
        logs, tables = audits.checks_by_row(folder, record, fingerprint(keys.votes.file))
        for path in tables:
            take_table(store, keys, path, path.name, same_data=True)
        for path in logs:
            reviews.take_review(store, path, lambda at: keys.of_row(at % len(keys.votes.ids)))
    take_folder(store, keys, folder)
    return store


def _tables(checked: Any) -> list[Any]:
    if checked is None or (isinstance(checked, list | tuple | dict) and not checked):
        return []
    if isinstance(checked, list | tuple) and isinstance(checked[0], str | os.PathLike):
        return list(checked)
    if isinstance(checked, Mapping) and "row" not in checked:
        return [[{"row": row, "answer": answer} for row, answer in checked.items()]]
    return [checked]
