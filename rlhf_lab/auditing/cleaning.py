"""Which votes are safe to remove or to reverse."""

import numpy as np

from rlhf_lab.votes.estimate import Estimator, NoiseEstimate, p_wrong

SURE = 0.75  # the p_wrong from which a row is removed, where there are checks
LEAST_REMOVED = 20  # without checks. Fewer gain little, and by bad luck may be the wrong ones


def wrong_votes(estimator: Estimator, found: NoiseEstimate) -> np.ndarray:
    checked = np.isin(found.votes.item, found.checks.item)
    if found.uses_checks:
        return found.p_wrong > np.where(checked, 0.5, max(SURE, found.interval[1]))
    wrong = (found.p_wrong > 0.5) & _plainly_wrong(estimator)
    swayed = "position" in found.leanings and found.leanings["position"].found
    wrong &= not swayed and wrong[found.votes.counts].sum() >= LEAST_REMOVED
    return np.where(checked, found.p_wrong > 0.5, wrong)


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
