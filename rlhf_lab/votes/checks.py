"""Which items to check, and the noise rate that the checks then prove.

This is active inference (Zrnic and Candès, ICML 2024, arXiv:2403.03208). The model's count of wrong
votes is corrected by its errors on the checked items, each weighted by one over its chance of being
picked. That is unbiased however poor the model is, and the better it is the narrower the interval.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rlhf_lab.core.intervals import score_interval
from rlhf_lab.core.rng import Stream
from rlhf_lab.votes.table import NO_SIDE, VoteTable

BLIND = 0.3  # the share of the picks that ignores the model, in case it is sure and wrong
PICKED = 0  # the round of a check that the user picked


@dataclass(frozen=True)
class Checks:
    """Trusted answers. Each array has an entry for each checked item."""

    item: np.ndarray
    choice: np.ndarray  # NO_SIDE for a tie
    round: np.ndarray  # of proposals, from 1; or PICKED
    chance: np.ndarray  # of the item being any one pick of its round

    @classmethod
    def among(cls, votes: VoteTable) -> Self:
        """The votes that are marked as checked. Where they disagree, the item is a tie."""
        marked = votes.subset(votes.checked & ~np.isnan(votes.lead))
        item = np.unique(marked.item)
        given = marked.tally[item] > 0
        choice = np.where(given.sum(1) == 1, given.argmax(1), NO_SIDE)
        return cls(item, choice, np.full(len(item), PICKED), np.full(len(item), np.nan))

    def __len__(self) -> int:
        return len(self.item)


def propose(
    count: int, table: VoteTable, chances: np.ndarray, checks: Checks, rng: Stream
) -> tuple[np.ndarray, np.ndarray]:
    """Items in random order, and each one's chance of being any one pick.

    Items are likelier where the truth is in doubt, and where many votes hang on it.
    """
    votes = table.tally.sum(1)
    open_ = np.setdiff1d(np.flatnonzero(votes), checks.item)
    if not (count := min(count, len(open_))):
        return open_, np.zeros(0)
    top, at_stake = chances.max(1), (votes + np.ptp(table.tally, axis=1)) / 2
    value = (np.sqrt(top * (1 - top) + 1e-6) * at_stake)[open_]
    share = (1 - BLIND) * value / value.sum() + BLIND * votes[open_] / votes[open_].sum()
    included = count * share
    while included.max() > 1:
        sure = included >= 1
        included = np.where(sure, 1, share * (count - sure.sum()) / (share[~sure].sum() or 1))

    # Evenly spaced points on the shuffled chances give each item exactly its own.
    order = rng.permutation(len(open_)).cpu().numpy()
    points = float(rng.uniform(1)) + np.arange(count)
    hit = np.searchsorted(included[order].cumsum(), points, "right").clip(max=len(order) - 1)
    picked = order[np.unique(hit)]
    picked = picked[rng.permutation(len(picked)).cpu().numpy()]
    return open_[picked], included[picked] / count


def checked_rate(
    table: VoteTable, predictions: np.ndarray, checks: Checks
) -> tuple[float, tuple[float, float]]:
    """The share of wrong votes on the items that are no ties, with its 95% interval.

    Args:
        table: The votes that are evidence.
        predictions: [items, K], where none has been fitted to its own item's check.
        checks: Each round is a random sample of what was then unchecked. If there is no round,
            the user's picks are taken for a uniform one.
    """
    votes, tally = table.tally.sum(1), table.tally
    rounds, chance = checks.round, checks.chance
    if not rounds.any():
        rounds, chance = rounds + 1, np.full(len(checks), 1 / (votes > 0).sum())
    sided, drawn = checks.choice != NO_SIDE, rounds != PICKED
    # Each row is an item's wrong votes, and its votes that are either right or wrong.
    known = np.stack(
        [votes[checks.item] - tally[checks.item, checks.choice], votes[checks.item]], 1
    )
    known *= sided[:, None]
    guessed = np.stack([votes - (tally * predictions).sum(1), votes], 1)
    guessed *= np.average(sided[drawn], weights=1 / chance[drawn])
    errors = known - guessed[checks.item]

    # Each round corrects what it sampled from, and counts by its size. Earlier checks are known.
    weight, leverage = np.zeros(len(checks)), np.zeros(len(checks))
    for round in np.unique(rounds[drawn]):
        own = rounds == round
        part, included = own.sum() / drawn.sum(), (own.sum() * chance[own]).clip(max=1)
        weight[rounds < round] += part
        weight[own] += part / included
        leverage[own] = (1 - included) * (part / included) ** 2
    wrong, total = guessed.sum(0) + weight @ errors
    rate = float(np.clip(wrong / total, 0, 1))

    # One more check, on which the model is wholly wrong, stands for errors too rare to be met.
    unmet = np.mean((leverage * np.ptp(tally[checks.item], axis=1) ** 2)[drawn])
    variance = (leverage @ (errors @ [1, -rate]) ** 2 + unmet) / total**2
    if not variance:
        return rate, (rate, rate)
    middle = np.clip(rate, np.sqrt(variance), 1 - np.sqrt(variance))
    low, high = score_interval(rate, max(middle * (1 - middle) / variance, 1))
    return rate, (float(low), float(high))
