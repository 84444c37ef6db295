"""What is known of each item apart from its own votes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from rlhf_lab.votes.table import VoteTable

MOST_VOTES = 5  # that one pair adds to its sides' records


@dataclass(frozen=True)
class Predictions:
    """The only input of `estimate` that differs by caller.

    Attributes:
        logits: [items, choices], from models that were not fitted to the item's votes. They are
            level where a model has nothing to say.
        amounts: [items, 2] each: how much each side has of what may sway a vote, such as "length".
        covariates: [items, choices, features] each: whatever else checks may show to matter.
    """

    logits: np.ndarray
    amounts: dict[str, np.ndarray] = field(default_factory=dict)
    covariates: dict[str, np.ndarray] = field(default_factory=dict)


def blend_weights(candidates: Sequence[np.ndarray], tally: np.ndarray) -> np.ndarray:
    """The weights, none below 0, at which a sum of held-out logits makes the votes likeliest.

    The tally and each candidate are [items, choices].
    """
    from scipy import optimize  # which takes a while

    stacked = np.stack(candidates, -1)
    stacked = stacked - stacked.mean(1, keepdims=True)
    sizes = np.sqrt(np.mean(stacked**2, (0, 1))).clip(min=1e-12)
    stacked, counts = stacked / sizes, tally.sum(1, keepdims=True)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logp = special.log_softmax(stacked @ weights, 1)
        slope = np.einsum("ik,ikm->m", counts * np.exp(logp) - tally, stacked)
        return weights @ weights / 2 - (tally * logp).sum(), weights + slope  # a unit prior

    start = np.zeros(len(candidates))
    return optimize.minimize(loss, start, jac=True, bounds=[(0, None)] * len(start)).x / sizes


def strengths(votes: VoteTable, sides: np.ndarray) -> np.ndarray:
    """[pairs, 2]: each side's Bradley-Terry strength, by its record in all of its pairs."""
    counts = votes.tally.sum(1)
    lost, won = votes.tally.T * np.minimum(1, MOST_VOTES / counts.clip(min=1))
    strength = np.zeros(sides.max() + 1)
    for _ in range(30):  # damped Newton steps, under a Gaussian prior
        second = special.expit(np.diff(strength[sides])[:, 0])
        surprise, curvature = won - (lost + won) * second, (lost + won) * second * (1 - second)
        slope = np.bincount(sides.ravel(), np.outer(surprise, [-1, 1]).ravel()) - strength / 2
        strength += slope / (2 * np.bincount(sides.ravel(), curvature.repeat(2)) + 1)
    return strength[sides]


def tamed(margin: np.ndarray) -> np.ndarray:
    """In units of its typical size, and with wild values drawn in."""
    return np.arcsinh(margin / np.median(np.abs(margin[margin != 0]))) if margin.any() else margin
