"""What sways annotators besides merit."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import stats

from rlhf_lab.auditing.features import Features
from rlhf_lab.core.action_space import ActionSpace

NOTABLE = 0.03  # a smaller lean is not worth a warning, however sure it is
MOVED = 0.8  # the share of a feature's change that the action must explain, for it to be a move
PROGRESS_SHARE = 0.05  # of the variance of the model's margins


@dataclass(frozen=True)
class Lean:
    """How often one kind of side wins."""

    share: float
    interval: tuple[float, float]
    expected: float  # without the bias
    votes: int
    found: bool

    @classmethod
    def of(cls, wins: np.ndarray, expected: float) -> "Lean | None":
        if not len(wins):
            return None
        low, high = wilson(wins, 0.99)
        share = float(wins.mean())
        found = not low <= expected <= high and abs(share - expected) > NOTABLE
        return cls(share, wilson(wins), expected, len(wins), found)


def wilson(events: np.ndarray, level: float = 0.95) -> tuple[float, float]:
    low, high = stats.binomtest(int(events.sum()), len(events)).proportion_ci(level, "wilson")
    return float(low), float(high)


def progress_part(features: Features, odds: np.ndarray) -> np.ndarray | None:
    """The part of each pair's odds that is owed to which way its segments move, if there is one.

    People favour a segment that ends in a better place, beyond what it earns on the way (Knox et
    al., TMLR 2024). Labels cannot show whether that is the task's reward or their bias.
    """
    pairs, going_on = features.pairs, features.pairs.mask[..., 1:] & features.pairs.mask[..., :-1]
    if features.spec.pixels or not going_on.any() or not odds.any():
        return None
    steps = torch.ones(*pairs.mask.shape, 1)
    causes = torch.cat([ActionSpace(features.spec).features(pairs.action), steps], -1).double()
    change = pairs.obs.diff(dim=2)[going_on].double().numpy()
    taken = causes[:, :, :-1][going_on].numpy()
    effects = np.linalg.lstsq(taken, change)[0]
    moved = (change - taken @ effects).var(0) < (1 - MOVED) * change.var(0)
    if not moved.any() or len(change) < 10 * len(effects):
        return None
    moves = causes @ torch.from_numpy(effects[:, moved])
    each_step = torch.cat([moves, pairs.obs, steps], -1) * pairs.mask[..., None]
    totals = each_step.sum(2).diff(dim=1)[:, 0].numpy()
    part = totals[:, : moved.sum()] @ np.linalg.lstsq(totals, odds)[0][: moved.sum()]
    return part if np.mean(part**2) > PROGRESS_SHARE * np.mean(odds**2) else None
