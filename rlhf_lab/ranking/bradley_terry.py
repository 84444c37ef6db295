"""Bradley-Terry ratings, in log-odds: b beats a with the chance σ(rating[b] - rating[a])."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

ELO = 400 / math.log(10)  # points for one unit of log-odds


@dataclass(frozen=True)
class Schedule:
    """Who met whom. Each array is [battles], and an outcome is b's share of the win, or NaN."""

    a: np.ndarray
    b: np.ndarray
    prompt: np.ndarray  # battles on one prompt are not independent
    models: int

    def __len__(self) -> int:
        return len(self.a)

    def subset(self, battles: np.ndarray) -> Self:
        return type(self)(self.a[battles], self.b[battles], self.prompt[battles], self.models)

    @cached_property
    def design(self) -> sparse.csr_array:
        """[battles, models]: it turns ratings into each battle's gap."""
        columns, starts = np.stack([self.a, self.b], 1).ravel(), np.arange(len(self) + 1) * 2
        signs = np.tile([-1.0, 1.0], len(self))
        return sparse.csr_array((signs, columns, starts), (len(self), self.models))

    @cached_property
    def by_prompt(self) -> sparse.csr_array:
        """[prompts, battles]: it sums over each prompt's battles."""
        prompt = np.unique(self.prompt, return_inverse=True)[1]
        if not prompt.any():  # one prompt shows nothing of how prompts vary
            prompt = np.arange(len(self))
        cells = np.ones(len(self)), (prompt, np.arange(len(self)))
        return sparse.csr_array(cells, (prompt.max(initial=0) + 1, len(self)))

    def gap(self, ratings: np.ndarray) -> np.ndarray:
        return ratings[self.b] - ratings[self.a]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """[models, models]: the sum over the battles of each a and b."""
        cells = np.bincount(self.a * self.models + self.b, values, self.models**2)
        return cells.reshape(self.models, self.models).astype(float)

    def wins(self, outcome: np.ndarray) -> np.ndarray:
        """[models, models]: how often the row beat the column. A tie is half a win."""
        return self.totals(np.nan_to_num(1 - outcome)) + self.totals(np.nan_to_num(outcome)).T

    def per_model(self, values: np.ndarray) -> np.ndarray:
        return sum(np.bincount(side, values, self.models) for side in (self.a, self.b))  # type: ignore[return-value]


@dataclass(frozen=True)
class Fit:
    """Each group's ratings have a mean of 0.

    Attributes:
        ratings: [models].
        inverse: [models, models], of the information matrix.
        group: [models]. No chain of battles joins two groups.
        tier: [models]. Between two tiers all the wins go one way, so their gap has no upper bound.
    """

    ratings: np.ndarray
    inverse: np.ndarray
    group: np.ndarray
    tier: np.ndarray


def fit(wins: np.ndarray) -> Fit:
    """By maximum likelihood. Where that is infinite, each tier gets one tie against the others."""
    met = wins + wins.T
    group = connected_components(sparse.csr_array(met), directed=False)[1]
    tier = connected_components(sparse.csr_array(wins), connection="strong")[1]
    across = met * (tier[:, None] != tier)
    each = np.bincount(tier, across.sum(1)).clip(min=1)[tier]
    wins = wins + across / np.minimum(each[:, None], each) / 2
    centring = (group[:, None] == group) / np.bincount(group)[group]
    ratings, inverse = fit_near(wins, np.zeros(len(wins)), centring)
    return Fit(ratings, inverse - centring, group, tier)


def fit_near(wins: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, ...]:
    """The likeliest ratings under a normal prior, by Newton's method, and their covariance."""
    ratings, met = mean.copy(), wins + wins.T
    for _ in range(100):
        chance = expit(ratings[:, None] - ratings)
        information = laplacian(met * chance * (1 - chance) / 2) + precision
        step = np.linalg.solve(
            information, (wins - met * chance).sum(1) - precision @ (ratings - mean)
        )
        ratings += step / max(largest := np.abs(step).max(), 1)
        if largest < 1e-8:
            break
    return ratings, np.linalg.inv(information)


def laplacian(weights: np.ndarray) -> np.ndarray:
    """Σ w·x·xᵀ over battles, where x is a row of `Schedule.design`, from the `totals` of w."""
    both = weights + weights.T
    return np.diag(both.sum(1)) - both


def sampling_covariance(
    schedule: Schedule, outcome: np.ndarray, found: Fit, unseen: np.ndarray | float = 0.0
) -> np.ndarray:
    """How the ratings would vary with other prompts: a sandwich, clustered by prompt.

    `unseen` is each outcome's variance about the value given. One more battle for each model, as
    surprising as a toss of a coin, keeps a short unbroken record from looking certain.
    """
    residual = outcome - expit(schedule.gap(found.ratings))
    scores = schedule.by_prompt @ (schedule.design * residual[:, None])
    prompts, free = scores.shape[0], schedule.models - found.group.max() - 1
    small = prompts / max(prompts - 1, 1) * max(len(schedule) - 1, 1) / max(len(schedule) - free, 1)
    battles = schedule.per_model(np.ones(len(schedule)))
    extra = 0.25 / np.minimum(battles[schedule.a], battles[schedule.b])
    meat = small * (scores.T @ scores).toarray() + laplacian(schedule.totals(unseen + extra))
    return found.inverse @ meat @ found.inverse


def normal_draws(covariance: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[count, size], with a mean of 0. They come in opposite pairs, which steadies a median."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
    half = rng.standard_normal((count // 2, len(values))) @ root
    return np.concatenate([half, -half])
