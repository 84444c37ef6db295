"""What the judges say, before any check."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from rlhf_lab.data.battles import BattleVotes
from rlhf_lab.ranking.bradley_terry import ELO, Schedule, fit_near

RATING_SD = 300 / ELO  # of a model that no judge has seen
JUDGE_SD = 150 / ELO  # of one judge's rating, about that of all the judges
# Among more judges than this, those with less than this share of the verdicts are pooled as one.
MOST_JUDGES, LEAST_SHARE = 12, 0.02
UNNAMED, OTHERS, ALL = "the judge", "the other annotators", "the annotators"


@dataclass(frozen=True)
class Panel:
    """Arrays are [judges, battles] unless they say otherwise.

    Attributes:
        schedule: Who met whom.
        verdict: b's share of the win, as the mean of that judge's verdicts; NaN if it gave none.
        order: 1 where the judge saw b first, -1 where it saw a first, and 0 for both orders.
        longer: [battles], the log of b's length over a's; 0 without text.
        shown_first: The share of the win that went to the side shown first, where that is known.
    """

    schedule: Schedule
    verdict: np.ndarray
    order: np.ndarray
    longer: np.ndarray
    shown_first: np.ndarray

    @cached_property
    def pooled(self) -> np.ndarray:
        """[battles]: the mean of the judges' verdicts, so that each battle counts once."""
        judges = (~np.isnan(self.verdict)).sum(0)
        return np.nansum(self.verdict, 0) / np.where(judges, judges, np.nan)

    @cached_property
    def together(self) -> tuple[np.ndarray, ...]:
        """Ratings from `pooled`, and their covariance. A weak prior gives every model one."""
        models = self.schedule.models
        wins = self.schedule.wins(self.pooled)
        return fit_near(wins, np.zeros(models), np.eye(models) / RATING_SD**2)

    @cached_property
    def apart(self) -> tuple[np.ndarray, np.ndarray]:
        """[judges, models] each: each judge's own ratings, and their variances."""
        models = self.schedule.models
        ratings, variances = np.zeros((2, len(self.verdict), models))
        for at, own in enumerate(self.verdict):
            prior = self.together[0], np.eye(models) / JUDGE_SD**2
            ratings[at], covariance = fit_near(self.schedule.wins(own), *prior)
            variances[at] = centred_variances(covariance)
        return ratings, variances

    def subset(self, judges: Any = slice(None), battles: Any = slice(None)) -> "Panel":
        verdict, order, first = (
            x[judges][:, battles] for x in (self.verdict, self.order, self.shown_first)
        )
        return Panel(self.schedule.subset(battles), verdict, order, self.longer[battles], first)

    def expected(self, judge: int) -> np.ndarray:
        """[battles]: its verdicts, as its own ratings predict them."""
        return expit(self.schedule.gap(self.apart[0][judge]))

    def steadied(self, judge: int) -> np.ndarray:
        """[battles]: its verdicts less its leaning to a position, and `expected` where none."""
        expected, order = self.expected(judge), self.order[judge]
        surprise = np.nan_to_num(self.verdict[judge] - expected)
        return expected + surprise - order * (order @ surprise) / (order @ order + 10)


def panel_of(votes: BattleVotes) -> tuple[Panel, list[str]]:
    """With its judges' names. A battle's a and b are its item's choices 0 and 1."""
    file, table, own = votes.file, votes.table, votes.file.votes
    given = ~np.isnan(own.label) & ~own.checked
    counts = np.bincount(own.annotator[given], minlength=len(own.names))
    busiest = np.argsort(-counts, stable=True)[: np.count_nonzero(counts)]
    if len(busiest) > MOST_JUDGES:
        busiest = busiest[: min(MOST_JUDGES - 1, (counts > counts.sum() * LEAST_SHARE).sum())]
    names = [own.names[at] or UNNAMED for at in np.sort(busiest)]
    names += [OTHERS if names else ALL] * int(len(busiest) < np.count_nonzero(counts))
    judge = np.full(len(own.names), len(busiest))
    judge[np.sort(busiest)] = range(len(busiest))

    cell, turned = (judge[own.annotator] * table.items + table.item)[given], table.mirrored[given]
    label, order = own.label[given], file.order[given]
    label, order = np.where(turned, 1 - label, label), np.where(turned, -order, order)
    count, won, ordered, first, lead = (
        np.bincount(cell, values, len(names) * table.items).reshape(len(names), table.items)
        for values in (None, label, np.abs(order), order, order * (label - 0.5))
    )
    mirrored = votes.mirrored[votes.rows, None]
    model, length = file.model[votes.rows], np.log1p(file.lengths(votes.rows))
    a, b = np.where(mirrored, model[:, ::-1], model).T
    longer = (np.diff(length) * np.where(mirrored, -1, 1))[:, 0]
    schedule = Schedule(a, b, file.prompt[votes.rows], len(file.models))
    verdict, ahead = won / np.where(count, count, np.nan), lead / np.where(ordered, ordered, np.nan)
    return Panel(schedule, verdict, first / count.clip(min=1), longer, 0.5 + ahead), names


def centred_variances(covariance: np.ndarray) -> np.ndarray:
    """Of each rating less the mean of all."""
    return np.diag(covariance) - 2 * covariance.mean(0) + covariance.mean()
