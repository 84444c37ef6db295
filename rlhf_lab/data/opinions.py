"""Outside opinions on pairs: scores that came with the data, or a judge's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.files.sources import open_table
from rlhf_lab.data.files.tables import Column, Picker, Row, as_object, first_records
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.base import Preferences, TextPreferences, TrajectoryPreferences


@dataclass(frozen=True)
class Opinions:
    """Whose to take, as `audit` and the TRL trainers name them."""

    scores: Sequence[Any] | None = None
    judge: str | None = None
    judge_url: str | None = None
    judge_tokens: int | None = None
    may_call: bool = True  # whether an endpoint is asked for what the cache lacks

    def __bool__(self) -> bool:
        return self.scores is not None or bool(self.judge)

    def margins(
        self, source: Any, votes: FileVotes, mapping: Mapping, device: torch.device
    ) -> dict[str, np.ndarray]:
        """[pairs] each, in favour of the pair's choice 1. They are 0 where there is no opinion."""
        found: dict[str, np.ndarray] = {}
        if not self:
            return found
        if not isinstance(file := votes.file, Preferences):
            raise LabError("Scores and judges are for pairs, and this data holds classes.")
        if self.scores is not None:
            found["scores"] = score_margins(self.scores, source, file, votes, mapping)
        if self.judge:
            if not isinstance(file, TextPreferences):
                raise LabError("A judge reads text, and this data holds trajectories.")
            found["judge"] = judge_margins(self, file, votes, device)
        return found

    def by_row(
        self, source: Any, file: Preferences, mapping: Mapping, device: torch.device
    ) -> dict[str, np.ndarray]:
        """The same for each row, in favour of its b."""
        if not self:
            return {}
        found = self.margins(source, votes := FileVotes(file), mapping, device)
        return {name: np.where(votes.mirrored, -1, 1) * x[votes.item] for name, x in found.items()}


def score_margins(
    scores: Sequence[Any], source: Any, file: Preferences, votes: FileVotes, mapping: Mapping
) -> np.ndarray:
    """For each pair, from two columns or arrays with a score for each row's sides a and b."""
    option = mapping.option("scores").removesuffix("=")
    if isinstance(scores, str) or len(scores) != 2:
        raise LabError(f"{option} takes two columns or arrays: for side a, and for side b.")
    named = all(isinstance(one, str) for one in scores)
    try:
        a, b = np.array(_columns(scores, source, file, mapping) if named else scores, float)
    except (TypeError, ValueError) as error:
        raise LabError(f"{option} must give two numbers for each row.") from error
    if a.shape != (len(file),):
        raise LabError(f"{option} gives {a.size:,} pairs of scores, for {len(file):,} rows.")
    gap = np.where(votes.mirrored, a - b, b - a)
    if not (given := np.isfinite(gap)).any():
        raise LabError(f"{option} gives no row both of its scores.")
    pair = votes.item[given]
    total, count = (np.bincount(pair, x, votes.table.items) for x in (gap[given], None))
    return total / count.clip(min=1)


def judge_margins(
    asked: Opinions, file: TextPreferences, votes: FileVotes, device: torch.device
) -> np.ndarray:
    """For each pair. Those on which no vote takes a side are not asked about."""
    from rlhf_lab.text.judge import opinions

    margin, voted = np.zeros(votes.table.items), votes.table.tally.any(1)
    triples = [file.contents(row) for row in votes.rows[voted]]
    settings = asked.judge_url, device, asked.judge_tokens, asked.may_call
    odds = np.nan_to_num(opinions(str(asked.judge), triples, *settings))
    margin[voted] = np.where(votes.mirrored[votes.rows[voted]], -odds, odds)
    return margin


def _columns(names: Sequence[str], source: Any, file: Preferences, mapping: Mapping) -> Any:
    option = mapping.option("scores").removesuffix("=")
    if isinstance(file, TrajectoryPreferences):
        arrays = file.arrays()
        if missing := set(names) - arrays.keys():
            raise LabError(f"{option}: there is no {min(missing)!r} among {', '.join(arrays)}.")
        return [arrays[name].ravel() for name in names]
    if isinstance(source, Preferences):
        raise LabError(f"A Preferences keeps no other columns. Give {option} two arrays.")
    pick = Picker([Column([name], mapping.option("scores")) for name in names])
    table = open_table(source, pick.fit, next(iter(mapping.given("encoding")), None))
    pick.check(table, first_records(table))
    rows = map(pick, map(as_object, table))
    file.reading.used += [name for name in names if name not in file.reading.used]
    file.reading.ignored = [name for name in file.reading.ignored if name not in names]
    return np.transpose([[_number(row, 0), _number(row, 1)] for row in rows])


def _number(row: Row, column: int) -> float:
    text = row.text(column).replace("\N{MINUS SIGN}", "-")
    try:
        return float(text if "." in text else text.replace(",", ".")) if text else math.nan
    except ValueError as error:
        raise LabError(f"{row.where}: the score {text[:40]!r} is not a number.") from error
