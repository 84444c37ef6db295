"""Trusted answers, and the noise rate that a random sample of them proves.

This is active inference (Zrnic and Candès, ICML 2024, arXiv:2403.03208). The model's count of wrong
votes is corrected by its errors on the checked items, each weighted by one over its chance of being
picked. That is unbiased however poor the model is, and the better it is the narrower the interval.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rlhf_lab.core.intervals import score_interval
from rlhf_lab.votes.table import NO_SIDE, VoteTable

UNCHECKED = -2  # beside the choices and NO_SIDE
LEAST_TWICE = 10  # items that two reviewers answered, to tell how often they err
Interval = tuple[float, float]


@dataclass(frozen=True)
class Round:
    """Proposals that were drawn together, as far as they are answered. Each array is [items]."""

    chance: np.ndarray  # of being among them, for those that are; otherwise 0
    frame: np.ndarray  # whether it could have been drawn
    known: np.ndarray  # whether it could not, since it was checked already


@dataclass(frozen=True)
class Checks:
    """Answers by item.

    Attributes:
        answer: [items], a choice, NO_SIDE for a tie, or UNCHECKED, also where reviewers are split.
        first_two: [items, 2], what two reviewers said before they knew of each other.
        rounds: The random samples among the checks. The others are the user's own picks.
        reviewers: Their names, as far as they are known.
    """

    answer: np.ndarray
    first_two: np.ndarray
    rounds: tuple[Round, ...] = ()
    reviewers: tuple[str, ...] = ()

    @classmethod
    def of(cls, answer: np.ndarray, *rounds: Round) -> Self:
        return cls(answer, np.full((len(answer), 2), UNCHECKED), rounds)

    @classmethod
    def among(cls, votes: VoteTable) -> Self:
        """The votes that are marked as checked. Where they disagree, the item is a tie."""
        marked = votes.subset(votes.checked & ~np.isnan(votes.lead))
        answer, given = np.full(votes.items, UNCHECKED), marked.tally > 0
        answer[marked.item] = np.where(given.sum(1) == 1, given.argmax(1), NO_SIDE)[marked.item]
        return cls.of(answer)

    def __len__(self) -> int:
        return int(self.checked.sum())

    @property
    def checked(self) -> np.ndarray:
        return self.answer != UNCHECKED

    @property
    def drawn(self) -> np.ndarray:
        """[items]: whether it is in a random sample."""
        return sum((one.chance for one in self.rounds), 0.0 * self.answer) > 0

    @property
    def reviewer_error(self) -> tuple[int, int] | None:
        """How often two reviewers disagreed, of how many times that both took a side."""
        first, second = self.first_two[(self.first_two >= 0).all(1)].T
        return (int((first != second).sum()), len(first)) if len(first) >= LEAST_TWICE else None

    def as_if_random(self, voted: np.ndarray) -> Self:
        """The user's own picks, taken for a uniform sample of the items that have votes."""
        drawn = self.checked & voted
        return replace(
            self, rounds=(Round(drawn * drawn.sum() / voted.sum(), voted, np.zeros_like(voted)),)
        )

    def moved(self, old: VoteTable, new: VoteTable) -> Self:
        """For another table of the same votes, whose items have other ids."""
        votes = np.flatnonzero(old.decided & new.decided)
        item, source = new.item[votes], old.item[votes]

        def carried(values: np.ndarray, otherwise: int) -> np.ndarray:
            found = np.full((new.items, *values.shape[1:]), otherwise, values.dtype)
            found[item] = values[source]
            return found

        blind, turned = carried(self.first_two, UNCHECKED), np.zeros((new.items, 1), int)
        turned[item, 0] = old.choice[votes] != new.choice[votes]
        rounds = tuple(Round(*(carried(x, 0) for x in vars(one).values())) for one in self.rounds)
        blind = np.where(blind >= 0, blind ^ turned, blind)
        return replace(self, answer=Checks.among(new).answer, first_two=blind, rounds=rounds)


def checked_rate(
    tally: np.ndarray, predictions: np.ndarray, checks: Checks
) -> tuple[float, Interval]:
    """The share of wrong votes on the items that are no ties, with its 95% interval.

    Args:
        tally: [items, choices], the votes.
        predictions: [items, choices], where none has been fitted to its own item's check.
        checks: Those outside its rounds correct nothing, since they may be picked for being wrong.
    """
    # The reviewers' error is that of their first answers, so those are the ones to correct for it.
    first = (checks.first_two[:, 0] != UNCHECKED) & (~checks.checked | bool(checks.reviewer_error))
    answer = np.where(first, checks.first_two[:, 0], checks.answer)
    votes, answered, sided = tally.sum(1), answer != UNCHECKED, answer >= 0
    weight, leverage, covered = _weights(checks.rounds, answered)
    # Each row is an item's wrong votes, and its votes that are either right or wrong.
    known = np.stack([votes - tally[range(len(tally)), answer.clip(min=0)], votes], 1)
    guessed = np.stack([votes - (tally * predictions).sum(1), votes], 1)
    guessed *= np.average(sided, weights=weight)
    errors = known * sided[:, None] - guessed
    wrong, total = guessed.sum(0) + weight @ errors
    rate = float(np.clip(wrong / total, 0, 1))

    # One more check, on which the model is wholly wrong, stands for errors too rare to be met.
    rare = leverage @ np.ptp(tally, axis=1) ** 2 / max(np.count_nonzero(leverage), 1)
    low = high = rate
    if variance := (leverage @ (errors @ [1, -rate]) ** 2 + rare) / total**2:
        middle = np.clip(rate, np.sqrt(variance), 1 - np.sqrt(variance))
        low, high = map(float, score_interval(rate, max(middle * (1 - middle) / variance, 1)))
    if checks.reviewer_error:
        rate, low, high = _less_reviewer_error(
            rate, low, high, checks.reviewer_error, tally.shape[1]
        )
    # Of items that came after every round, all the votes may be right, or all wrong.
    guessed_wrong, unreached = guessed[~covered & ~answered].sum(0) / total
    return rate, (
        max(float(low - guessed_wrong), 0.0),
        min(float(high + unreached - guessed_wrong), 1.0),
    )


def _weights(rounds: tuple[Round, ...], answered: np.ndarray) -> tuple[np.ndarray, ...]:
    """What each item's error counts for, its share of the variance, and if any round covers it.

    Each round corrects what it was drawn from, and counts by its size.
    """
    sizes = [np.count_nonzero(one.chance) * (one.frame | (one.known & answered)) for one in rounds]
    together = sum(sizes, 0.0 * answered)
    weight, leverage = 1.0 * (answered & (together == 0)), 0 * together
    for one, size in zip(rounds, sizes, strict=True):
        part, drawn = size / together.clip(min=1), (one.chance > 0) & answered
        weight[one.known] += part[one.known]
        weight[drawn] += (scaled := part[drawn] / one.chance[drawn])
        leverage[drawn] += (1 - one.chance[drawn]) * scaled**2
    return weight, leverage, together > 0


def _less_reviewer_error(
    rate: float, low: float, high: float, twice: tuple[int, int], choices: int
) -> tuple[float, float, float]:
    """A reviewer who errs draws the rate towards that of guessing, g.

    If two reviewers err alike and apart, and disagree on a share d, the distance to g has shrunk by
    √(1 - d/g). The doubts about the rate and about d are added in squares (Zou and Donner, 2008).
    """
    guessing, share = 1 - 1 / choices, twice[0] / twice[1]

    def undone(rate: float, share: float) -> float:
        return guessing - (guessing - rate) / math.sqrt(1 - share / guessing)

    least, most = map(float, score_interval(share, twice[1]))
    if most >= guessing:  # the reviewers may be guessing
        return rate, 0.0, 1.0
    best, ends = undone(rate, share), sorted([undone(rate, least), undone(rate, most)])
    low = best - math.hypot(best - undone(low, share), best - ends[0])
    high = best + math.hypot(undone(high, share) - best, ends[1] - best)
    return tuple(min(max(x, 0.0), 1.0) for x in (best, low, high))  # type: ignore[return-value]
