"""One rule for the cleaned and the corrected file: a vote goes if its `p_wrong` reaches a bar."""

import numpy as np

from rlhf_lab.votes.estimate import Estimator, NoiseEstimate, p_wrong
from rlhf_lab.votes.proposals import SURE

LEAST_REMOVED = 20  # without checks. Fewer gain little, and by bad luck may be the wrong ones
MOSTLY = 2 / 3  # of the votes above the bar must be plainly wrong
BARS = SURE, 0.8, 0.85, 0.9, 0.95, 0.99


def removal_bar(estimator: Estimator, found: NoiseEstimate) -> float:
    """It is 1, which only a check reaches, if nothing else is safe to remove."""
    if found.uses_checks:
        return next((bar for bar in BARS if bar > found.interval[1]), 1.0)
    if "position" in found.leanings and found.leanings["position"].found:
        return 1.0
    counts = found.votes.counts
    chances, plain = found.p_wrong[counts], _plainly_wrong(estimator)[counts]
    safe = (
        bar
        for bar in BARS
        if len(above := plain[chances >= bar]) >= LEAST_REMOVED and above.mean() >= MOSTLY
    )
    return next(safe, 1.0)


def _plainly_wrong(estimator: Estimator) -> np.ndarray:
    """Whether a vote is wrong even at the lowest likely rate, and with length left out of account.

    A model that has learned a taste for length disputes just the votes that resisted it.
    """
    votes, model, readings = estimator.votes, estimator.model, [estimator.logits]
    if (lengths := estimator.held_out.amounts.get("length")) is not None:
        gap = np.diff(np.log1p(lengths))
        length = np.hstack([gap, np.tanh(3 * gap)])
        readings.append(readings[0] - length @ np.linalg.lstsq(length, readings[0])[0])
    cautious = model.log_likelihood(mean_rate=model.profile_interval()[0])
    chances = [p_wrong(estimator.posterior(logits, cautious), votes) for logits in readings]
    return (np.min(chances, 0) > 0.5) & ~votes.evenly_split
