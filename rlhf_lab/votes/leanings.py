"""What sways annotators besides merit."""

from dataclasses import dataclass, replace

import numpy as np

from rlhf_lab.core.intervals import score_interval
from rlhf_lab.votes.checks import Checks, checked_rate
from rlhf_lab.votes.table import VoteTable
from rlhf_lab.votes.words import LEAST_CHECKS

NOTABLE = 0.03  # a smaller lean is not worth a warning, however sure it is
ROUNDS = 8


@dataclass(frozen=True)
class Lean:
    """How often one kind of side wins."""

    share: float
    interval: tuple[float, float]
    expected: float | None  # without the bias, if that is known
    votes: int
    found: bool

    @classmethod
    def of(cls, wins: np.ndarray, expected: float, doubt: float = 0.0) -> "Lean":
        """`doubt` is how far off `expected` may be."""
        low, high = wilson(wins, 0.99)
        share = float(wins.mean())
        found = not low <= expected <= high and abs(share - expected) > NOTABLE + doubt
        return cls(share, wilson(wins), expected, len(wins), bool(found))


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
    votes: VoteTable,
    amounts: dict[str, np.ndarray],
    predictions: np.ndarray | None = None,
    checks: Checks | None = None,
) -> dict[str, Lean]:
    """Towards the side that has more. Only a sample of checks shows how often that one should win.

    Noise draws the votes from that share towards a half, so only a share beyond both is a bias.
    """
    found = {}
    for name, amount in amounts.items():
        gap = np.diff(amount)[:, 0]
        differ = votes.subset(gap[votes.item] != 0)
        if not len(wins := differ.choice == (gap > 0)[differ.item]):
            continue
        found[name] = lean = Lean(float(wins.mean()), wilson(wins), None, len(wins), False)
        if checks is None or predictions is None:
            continue
        sided = checks.answer >= 0
        if (sided & (checks.drawn | (not checks.rounds)) & (gap != 0)).sum() >= LEAST_CHECKS:
            # Were every vote for the side that has less, the share of wrong ones would be it.
            for_less = differ.tally.sum(1, keepdims=True) * np.stack([gap > 0, gap < 0], 1)
            merit, (low, high) = checked_rate(for_less, predictions, checks)
            over = lean.interval[0] > max(high, 0.5 + NOTABLE)
            under = lean.interval[1] < min(low, 0.5 - NOTABLE)
            found[name] = replace(lean, expected=merit, found=over or under)
    return found


def restraint(
    shares: np.ndarray, wrong: np.ndarray, sides: np.ndarray, checked: np.ndarray
) -> np.ndarray:
    """[votes]: how much of each correction to make, so that they strengthen no leaning.

    A model of the votes learns their leanings, and its corrections would add to them. So the
    corrected votes are held between the votes' own leaning and none, by scaling down those that go
    one way. That way is left open if the checks overturn clearly more votes in it than against it.

    Args:
        shares: Of each vote that goes to its first side.
        wrong: The chance that each is wrong, or NaN if it is to be left out of the account.
        sides: [leanings, votes]: 1 where the first side has more, -1 where it has less, or 0.
        checked: Whether a check has settled `wrong`.
    """
    kept, counted = np.ones(len(shares)), ~np.isnan(wrong)
    votes = sides * (2 * shares - 1)  # for the side that has more
    overturned = np.where(checked & (wrong > 0.5), np.sign(votes), 0)
    for _ in range(ROUNDS):  # holding one leaning back may let another go
        for lean, against in zip(votes, overturned, strict=True):
            for way in 1, -1:
                if against.any() and wilson(way * against[against != 0] < 0)[0] > 0.5:
                    continue
                moves = np.where(counted, -way * lean * kept * wrong, 0)
                excess = moves.sum() - max(0, -way * lean[counted].sum() / 2)
                if excess > 0 and (free := moves[(its := (way * lean < 0) & ~checked)].sum()):
                    kept[its] *= max(0, 1 - excess / free)
    return kept
