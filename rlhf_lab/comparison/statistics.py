"""Agarwal et al.'s (2021) estimates, with percentile intervals from a stratified bootstrap.

A stratum is one task at one noise level. Runs are resampled within theirs, never across.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
ENDS = 2.5, 97.5


@dataclass(frozen=True)
class Estimate:
    """A statistic with its bootstrap interval (Agarwal et al., 2021).

    Example:
        iqm(np.array([1.0, 2, 3, 4, 50])).interval

    Args:
        value: The statistic of the runs themselves.
        draws: Its values on resampled runs; None if a stratum has a single run.
    """

    value: float
    draws: np.ndarray | None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.draws is None:
            return None
        low, high = np.percentile(self.draws, ENDS)
        return float(low), float(high)

    @classmethod
    def mean(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Of independent ones."""
        draws = [part.draws for part in parts if part.draws is not None]
        value = float(np.mean([part.value for part in parts]))
        return cls(value, np.mean(draws, 0) if len(draws) == len(parts) else None)


class Spread(NamedTuple):
    mean: float
    sd: float | None  # None if a stratum has a single run


def mean_and_sd(*strata: np.ndarray) -> Spread:
    """Each stratum counts alike, and the deviation is the sample's, among the seeds within one."""
    mean = float(np.mean([runs.mean() for runs in strata]))
    if min(map(len, strata)) < 2:
        return Spread(mean, None)
    return Spread(mean, float(np.mean([runs.var(ddof=1) for runs in strata]) ** 0.5))


def iqm(*strata: np.ndarray, seed: int = 0) -> Estimate:
    """The interquartile mean: of the middle half of all the runs."""
    rng = np.random.default_rng(seed)
    draws = _middle_mean(np.concatenate([_resampled(runs, rng) for runs in strata], -1))
    return Estimate(float(_middle_mean(np.concatenate(strata))), _if_repeated(draws, strata))


def improvement(first: np.ndarray, second: np.ndarray, seed: int = 0) -> Estimate:
    """The chance that a run of the first beats a run of the second. A tie counts half."""
    rng = np.random.default_rng(seed)
    draws = _share_won(_resampled(first, rng), _resampled(second, rng))
    return Estimate(float(_share_won(first, second)), _if_repeated(draws, [first, second]))


def profile(strata: Sequence[np.ndarray], thresholds: np.ndarray, seed: int = 0) -> list[Estimate]:
    """A performance profile: the share of runs above each threshold, averaged over the strata."""
    rng = np.random.default_rng(seed)
    shares = [(runs[:, None] > thresholds).mean(0) for runs in strata]
    # How many resampled runs lie above a threshold is binomial.
    draws = [
        rng.binomial(len(runs), share, (RESAMPLES, len(thresholds))) / len(runs)
        for runs, share in zip(strata, shares, strict=True)
    ]
    return [
        Estimate(float(value), _if_repeated(drawn, strata))
        for value, drawn in zip(np.mean(shares, 0), np.mean(draws, 0).T, strict=True)
    ]


def beats(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    """Whether the first's runs rank above the second's, by a stratified Mann-Whitney test.

    It is two-sided, at 5%. With five seeds, the bootstrap's interval would err twice as often.
    """
    pairs = list(zip(first, second, strict=True))
    lead = sum(_share_won(a, b) - 0.5 for a, b in pairs)
    variance = sum((len(a) + len(b) + 1) / (12 * len(a) * len(b)) for a, b in pairs)
    return bool(lead > stats.norm.ppf(ENDS[1] / 100) * variance**0.5)


def _resampled(runs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(np.sort(runs), (RESAMPLES, len(runs)))  # sorted: folders' order is no matter


def _if_repeated(draws: np.ndarray, strata: Sequence[np.ndarray]) -> np.ndarray | None:
    return draws if min(map(len, strata)) > 1 else None


def _middle_mean(scores: np.ndarray) -> np.ndarray:
    return stats.trim_mean(scores, 0.25, axis=-1)


def _share_won(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Mann and Whitney's U, over the number of pairs."""
    test = stats.mannwhitneyu(first, second, axis=-1, method="asymptotic")
    return test.statistic / (first.shape[-1] * second.shape[-1])
