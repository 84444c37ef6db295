"""What sways annotators besides merit."""

from dataclasses import dataclass

import numpy as np

from rlhf_lab.core.intervals import score_interval
from rlhf_lab.votes.table import VoteTable

NOTABLE = 0.03  # a smaller lean is not worth a warning, however sure it is


@dataclass(frozen=True)
class Lean:
    """How often one kind of side wins."""

    share: float
    interval: tuple[float, float]
    expected: float  # without the bias
    votes: int
    found: bool

    @classmethod
    def of(cls, wins: np.ndarray, expected: float, doubt: float = 0.0) -> "Lean":
        """`doubt` is how far off `expected` may be."""
        low, high = wilson(wins, 0.99)
        share = float(wins.mean())
        found = not low <= expected <= high and abs(share - expected) > NOTABLE + doubt
        return cls(share, wilson(wins), expected, len(wins), found)


def wilson(events: np.ndarray, level: float = 0.95) -> tuple[float, float]:
    low, high = score_interval(events.mean(), len(events), level)
    return float(low), float(high)


def position_lean(
    votes: VoteTable, truth: np.ndarray, rates: np.ndarray, doubt: float = 0.0
) -> dict[str, Lean]:
    """Against how often the first side should win by its content, since it may well be better."""
    if not votes.sided:
        return {}
    first = votes.mirrored.astype(int)
    better = truth[votes.item, first]
    expected = better + (1 - 2 * better) * rates[votes.annotator]
    return {"position": Lean.of(votes.choice == first, float(expected.mean()), doubt)}


def amount_leans(
    votes: VoteTable, amounts: dict[str, np.ndarray], truth: np.ndarray | None, doubt: float = 0.0
) -> dict[str, Lean]:
    """Towards the side that has more. Only checks can say how often that one should win."""
    found = {}
    for name, amount in amounts.items():
        gap = np.diff(amount)[votes.item, 0]
        if len(more := (gap[gap != 0] > 0).astype(int)):
            differ = votes.subset(gap != 0)
            expected = 0.5 if truth is None else float(truth[differ.item, more].mean())
            found[name] = Lean.of(differ.choice == more, expected, doubt)
    return found
