"""Confidence intervals for shares."""

from statistics import NormalDist

import numpy as np


def score_interval(
    share: np.ndarray | float, count: np.ndarray | float, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, where the count may be an effective one, and so not whole."""
    pull = NormalDist().inv_cdf((1 + level) / 2) ** 2 / count
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.clip((centre - half) / (1 + pull), 0, 1), np.clip((centre + half) / (1 + pull), 0, 1)


def effective_count(values: np.ndarray, groups: np.ndarray, level: float = 0.95) -> float:
    """How many independent values in [0, 1] would pin their mean down as well as these do.

    Those of one group may be correlated. It is lowered where few groups show how much (Korn and
    Graubard, 1998), and is never above the number of values.
    """
    from scipy.special import stdtrit

    share, group = values.mean(), np.unique(groups, return_inverse=True)[1]
    count = int(group.max()) + 1
    spread = np.square(np.bincount(group, values - share)).sum() / len(values) ** 2
    if count == 1 or spread < 1e-12:
        return count
    tail = (1 + level) / 2
    few = (NormalDist().inv_cdf(tail) / stdtrit(count - 1, tail)) ** 2 * (count - 1) / count
    return float(min(len(values), few * share * (1 - share) / spread))


def grouped_interval(values: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval for their mean, with their `effective_count`."""
    low, high = score_interval(values.mean(), effective_count(values, groups))
    return float(low), float(high)
