"""From the judges' verdicts and any checks to ratings. Arrays in and arrays out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from rlhf_lab.ranking import bradley_terry
from rlhf_lab.ranking.bradley_terry import ELO, Fit, laplacian, normal_draws, sampling_covariance
from rlhf_lab.ranking.calibration import DRAWS, Calibrator
from rlhf_lab.ranking.panel import Panel, centred_variances
from rlhf_lab.votes.words import LEAST_CHECKS

Basis = Literal["checks", "picked checks", "judges"]
ENDS = 0.025, 0.975
PLAIN, LIKELY = 1.96, 2.8  # standard errors: to tell a gap from none, and to do so 4 times in 5
BIAS, SCALE = 30 / ELO, 0.3  # before any check: the sd of a model's bias, and of the ratings' scale
STEPS, UNGUIDED = 10, 0.15  # of the proposals' allocation, and the share that ignores it
CHECK_VARIANCE = 0.2  # about its prediction, until checks show it


@dataclass(frozen=True)
class Answers:
    """The checks. Each array is [battles].

    Attributes:
        outcome: b's share of the win, or NaN.
        chance: Of having been proposed, for those that were; otherwise 0.
        round: The round that proposed it.
    """

    outcome: np.ndarray
    chance: np.ndarray
    round: np.ndarray

    @property
    def checked(self) -> np.ndarray:
        return ~np.isnan(self.outcome)


@dataclass(frozen=True)
class Ratings:
    """In log-odds.

    Attributes:
        draws: [draws, models], whose spread is the doubt about the ratings.
        fit: Of `outcome`.
        outcome: [battles]: its check, or else what a check would say, or else the judges' verdict.
        variance: [battles], of a check about that.
        weight: [battles], what its check taught the calibration; 0 for none.
        floor: [models, models], the covariance that would be left if all were checked.
        basis: What they rest on.
        open: [battles], where a check could still change the outcome.
    """

    draws: np.ndarray
    fit: Fit
    outcome: np.ndarray
    variance: np.ndarray
    weight: np.ndarray
    floor: np.ndarray
    basis: Basis
    open: np.ndarray

    @cached_property
    def middle(self) -> np.ndarray:
        group, median = self.fit.group, np.median(self.draws, 0)
        return median - (np.bincount(group, median) / np.bincount(group))[group]

    @cached_property
    def interval(self) -> np.ndarray:
        """[2, models]."""
        return np.quantile(self.draws, ENDS, 0)

    @cached_property
    def ranks(self) -> np.ndarray:
        """[2, models]: the best and the worst, from 1. Any other group may be all ahead."""
        ranks = np.zeros((2, len(self.middle)), int)
        for group in np.unique(self.fit.group):
            own = self.fit.group == group
            places = (-self.draws[:, own]).argsort(1).argsort(1) + 1
            ranks[:, own] = np.quantile(places, ENDS, 0, method="nearest")
            ranks[1, own] += (~own).sum()
        return ranks

    def win_rate(self, model: int, rival: int) -> tuple[float, float, float]:
        """With its interval."""
        if self.fit.group[model] != self.fit.group[rival]:
            return math.nan, 0.0, 1.0
        low, high = expit(np.quantile(self.draws[:, model] - self.draws[:, rival], ENDS))
        return float(expit(self.middle[model] - self.middle[rival])), float(low), float(high)

    def checks_to_settle(self) -> float:
        """Of two models: how many checks in all would likely show which is better, if the gap is
        as it seems. It is infinite where even checks of all the battles would not.
        """
        rate, battles = self.win_rate(0, 1)[0], len(self.outcome)
        floor = np.array([1, -1]) @ self.floor @ [1, -1] * (rate * (1 - rate)) ** 2
        if not (rate - 0.5) ** 2 > PLAIN**2 * floor:
            return math.inf
        room = max(((rate - 0.5) / LIKELY) ** 2 - floor, 0)
        in_doubt = float((self.variance > 0).mean())  # no check is spent on the others
        return in_doubt / (room / self.variance.mean() + 1 / battles)


class Rater:
    """It holds what does not depend on the checks.

    Args:
        panel: What the judges say.
        identical: [battles], where both models wrote the same. Those are ties without a check.
    """

    def __init__(self, panel: Panel, identical: np.ndarray | None = None) -> None:
        self.panel, self.schedule, self.calibrator = panel, panel.schedule, Calibrator(panel)
        self.identical = np.zeros(len(panel.schedule), bool) if identical is None else identical

    def given(self, answers: Answers | None = None, seed: int = 0) -> Ratings:
        """Too few checks to learn from only replace the verdicts on their own battles."""
        rng, schedule = np.random.default_rng(seed), self.schedule
        none = np.zeros(len(schedule))
        answers = answers or Answers(none + np.nan, none, none)
        differ, settled = ~self.identical, answers.checked | self.identical
        weight, answered = self._weights(answers) * differ, np.where(differ, answers.outcome, 0.5)
        if np.count_nonzero(weight) < LEAST_CHECKS:
            outcome = np.where(settled, answered, self.panel.pooled)
            if np.isnan(outcome).any():  # or ties would be too large a share of what is known
                outcome[self.identical & np.isnan(self.panel.pooled)] = np.nan
            known, fit = ~np.isnan(outcome), bradley_terry.fit(schedule.wins(outcome))
            floor = sampling_covariance(judged := schedule.subset(known), outcome[known], fit)
            draws = fit.ratings + _widened(
                normal_draws(floor, DRAWS, rng), judged.by_prompt.shape[0]
            )
            return Ratings(
                draws, fit, outcome, CHECK_VARIANCE * differ, none, floor, "judges", ~settled
            )

        found = self.calibrator.given(answers.outcome, weight, rng)
        outcome = np.where(settled, answered, found.predicted)
        fit, slope = (
            bradley_terry.fit(schedule.wins(outcome)),
            found.predicted * (1 - found.predicted),
        )
        variance, slope = found.dispersion * slope * differ, slope * ~settled
        moves = np.vstack(
            [
                (self.calibrator.features * slope) @ schedule.design,
                laplacian(schedule.totals(slope)),
            ]
        )
        # An unchecked battle's own luck counts twice: it is not known, and it would not recur.
        luck = fit.inverse @ laplacian(schedule.totals(found.dispersion * slope)) @ fit.inverse
        floor = sampling_covariance(schedule, outcome, fit) + luck
        noise = _widened(normal_draws(floor + luck, DRAWS, rng), schedule.by_prompt.shape[0])
        draws = fit.ratings + found.shifts @ moves @ fit.inverse + rng.permutation(noise)
        proposed = np.count_nonzero(answers.chance * weight)
        sampled = proposed >= max(LEAST_CHECKS, np.count_nonzero(weight) / 2) or settled.all()
        basis: Basis = "checks" if sampled else "picked checks"
        return Ratings(draws, fit, outcome, variance, weight, floor, basis, ~settled)

    def shares(self, ratings: Ratings, count: int) -> np.ndarray:
        """[battles]: how likely each should be to be among so many proposals, in proportion.

        Pairs of models share them so as to lower the sum of the ratings' variances, by some steps
        of Titterington's multiplicative algorithm. Within a pair, a battle's share follows the
        standard deviation of its check.
        """
        schedule, together = self.schedule, self.panel.together[0]
        guess = expit(schedule.gap(together))
        if ratings.basis == "judges":
            verdict = np.where(np.isnan(self.panel.pooled), guess, self.panel.pooled)
            chance = 0.5 + 0.3 * (verdict + guess - 1)
            spread = np.sqrt(chance * (1 - chance))
            doubt = np.diag(BIAS**2 + centred_variances(self.panel.together[1]))
            doubt += SCALE**2 * np.outer(together, together)
        else:
            spread, doubt = np.sqrt(ratings.variance), np.cov(ratings.draws.T)
        battles = schedule.totals(np.ones(len(schedule)))
        slope = expit(gaps := together[:, None] - together) * expit(-gaps)
        checks = count * battles / len(schedule)
        for _ in range(STEPS):
            left = np.linalg.solve(np.eye(len(doubt)) + doubt @ laplacian(checks * slope), doubt)
            products = left @ left
            gain = slope * (np.diag(products)[:, None] + np.diag(products) - 2 * products)
            checks *= np.sqrt(gain.clip(min=0))
            checks = np.minimum(checks * count / checks.sum(), battles)
        value = spread * (checks / schedule.totals(spread).clip(min=1e-300))[schedule.a, schedule.b]
        return (1 - UNGUIDED) * value / value.sum() + UNGUIDED / len(value)

    def _weights(self, answers: Answers) -> np.ndarray:
        """One over a proposal's chance, scaled to a mean of 1 for each pair of models in a round.

        Biases are fitted for each model, so only the chances within a pair could mislead them.
        """
        drawn = np.flatnonzero(answers.checked & (answers.chance > 0))
        picked = answers.checked & (answers.chance == 0)
        weight = 1.0 * picked * (not self._against_the_judges(answers, picked, drawn))
        pair = np.sort([self.schedule.a[drawn], self.schedule.b[drawn]], 0)
        cell = np.unique(np.vstack([pair, answers.round[drawn]]), axis=1, return_inverse=True)[1]
        inverse = 1 / answers.chance[drawn]
        weight[drawn] = inverse * np.bincount(cell)[cell] / np.bincount(cell, inverse)[cell]
        return weight

    def _against_the_judges(self, answers: Answers, picked: np.ndarray, drawn: np.ndarray) -> bool:
        """Whether the user's own picks seem to be corrections, and so no sample of the battles.

        They then agree with the judges clearly less than the proposals do, or than a coin would.
        """
        agreement = np.nan_to_num((2 * answers.outcome - 1) * np.sign(self.panel.pooled - 0.5))
        if not picked.any() or answers.checked.all():
            return False
        own, usual, doubt = agreement[picked], 0.0, 1 / picked.sum()
        if len(drawn) >= LEAST_CHECKS:
            usual, doubt = agreement[drawn].mean(), doubt + 1 / len(drawn)
        return bool(
            usual - own.mean() > 2.5 * np.sqrt(doubt * np.mean(agreement[answers.checked] ** 2))
        )


def _widened(noise: np.ndarray, prompts: int) -> np.ndarray:
    """To Student's interval, since few prompts show their own spread poorly."""
    return noise * stdtrit(max(prompts - 1, 2), ENDS[1]) / ndtri(ENDS[1])
