"""A ranking's results: for each model, each pair of models, and each judge."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rlhf_lab.auditing.proposing import Entry
from rlhf_lab.core.attributes import Attributes
from rlhf_lab.core.errors import LabError
from rlhf_lab.data.checks.gathering import FORMATS, RANKING
from rlhf_lab.ranking.bradley_terry import ELO
from rlhf_lab.ranking.judges import describe
from rlhf_lab.ranking.panel import Panel
from rlhf_lab.ranking.ratings import Answers, Ratings
from rlhf_lab.votes.words import some

MEAN = 1000  # of each group's ratings


class WinRate(NamedTuple):
    rate: float
    low: float
    high: float


class Ranking(Attributes):
    """The keys of `ranking.json`, as attributes too.

    Example:
        >>> ranking = rlhf_lab.rank("battles.jsonl", checked="to_check.csv")
        >>> ranking.table[0]["model"], ranking.win_rate("new", "old"), ranking.judges

    Attributes:
        table: The lines of `ranking.csv`, the best model first.
        judges: For each judge: its `agreement` with the checks, its leanings to `position` and
            `length`, and the models that it `favours`.
        basis: What the intervals rest on: "checks", "picked checks", or the "judges" alone.
        to_check: The lines of `to_check.csv`. Fill them in, and pass them as `checked`.
    """

    def __init__(
        self,
        panel: Panel,
        models: list[str],
        judges: list[str],
        answers: Answers,
        before: Ratings,
        after: Ratings,
    ) -> None:
        self._ratings, self._models = after, models
        self.to_check: list[Entry] = []
        learned, two = after.basis != "judges", len(models) == 2
        needed = after.checks_to_settle() if two else math.inf
        super().__init__(
            format=FORMATS[RANKING],
            basis=after.basis,
            battles=len(panel.schedule),
            battles_unjudged=int(np.isnan(panel.pooled).sum()),
            battles_open=int(after.open.sum()),
            checks=int(answers.checked.sum()),
            checks_proposed=int((answers.checked & (answers.chance > 0)).sum()),
            checks_used=int(np.count_nonzero(after.weight)) * learned,
            checks_to_settle=math.ceil(needed) if needed < math.inf else None,
            warnings=_warnings(panel, models, after),
            table=_table(panel, models, answers, before, after),
            judges=[
                {"judge": name} | describe(panel, after, at, models)
                for at, name in enumerate(judges)
            ],
        )

    def win_rate(self, model: str, rival: str) -> WinRate:
        """The `rate` at which the model beats its rival, with the `low` and `high` ends of a 95%
        interval. A tie is half a win. The rate is NaN if no chain of battles joins the two.
        """
        if unknown := [name for name in (model, rival) if name not in self._models]:
            raise LabError(f"There is no model {unknown[0]!r} among {some(self._models)}.")
        return WinRate(*self._ratings.win_rate(*map(self._models.index, (model, rival))))

    def win_rates(self, most: int) -> list[Entry]:
        """The lines of `win_rates.csv`, among so many of the best models."""
        lines = []
        for model, rival in combinations([line["model"] for line in self.table[:most]], 2):
            found = (None if math.isnan(x) else round(x, 4) for x in self.win_rate(model, rival))
            cells = zip(("win_rate", "low", "high"), found, strict=True)
            lines.append({"model": model, "rival": rival} | dict(cells))
        return lines


def _table(
    panel: Panel, models: list[str], answers: Answers, before: Ratings, after: Ratings
) -> list[Entry]:
    def points(ratings: Ratings, values: np.ndarray) -> list[float | None]:
        met = np.bincount(ratings.fit.group)[ratings.fit.group] > 1
        scaled = (MEAN + ELO * values).round(1).tolist()
        return [rating if rated else None for rating, rated in zip(scaled, met, strict=True)]

    group = after.fit.group
    group = np.argsort(-np.bincount(group), stable=True).argsort()[group] + 1
    columns = {
        "model": models,
        "rating": points(after, after.middle),
        "low": points(after, after.interval[0]),
        "high": points(after, after.interval[1]),
        "best_rank": after.ranks[0].tolist(),
        "worst_rank": after.ranks[1].tolist(),
        "judges_rating": points(before, before.middle),
        "battles": panel.schedule.per_model(np.ones(len(panel.schedule))).astype(int).tolist(),
        "checks": panel.schedule.per_model(answers.checked).astype(int).tolist(),
        "group": group.tolist(),
    }
    order = np.lexsort((-after.middle.round(9), group))
    return [{name: column[at] for name, column in columns.items()} for at in order.tolist()]


def _warnings(panel: Panel, models: list[str], ratings: Ratings) -> list[str]:
    def named(chosen: np.ndarray) -> str:
        return some([models[at] for at in np.flatnonzero(chosen)])

    group, tier, found = ratings.fit.group, ratings.fit.tier, []
    rated = np.bincount(group)[group] > 1
    if rated.any() and not rated.all():
        found += [f"These have no verdict against another model, and no rating: {named(~rated)}."]
    if len(groups := np.unique(group[rated])) > 1:
        found += [
            f"These {len(groups):,} groups never met, so ratings compare only within each: "
            f"{some([f'({named(group == one)})' for one in groups])}. Add battles between them."
        ]
    wins = panel.schedule.wins(ratings.outcome) * (tier[:, None] != tier)
    won, lost = (np.bincount(tier, wins.sum(axis))[tier] > 0 for axis in (1, 0))
    smaller = np.bincount(tier)[tier] <= np.bincount(group)[group] / 2
    for chosen, what, bound in (lost & ~won, "win", "lower"), (won & ~lost, "loss", "higher"):
        if (chosen := chosen & smaller).any():
            found += [
                f"No {what} or tie against the others: {named(chosen)}. The true rating may be any "
                f"amount {bound}. The one given counts one more battle, as a tie."
            ]
    return found
