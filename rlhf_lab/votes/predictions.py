"""What is known of each item apart from its own votes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special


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
