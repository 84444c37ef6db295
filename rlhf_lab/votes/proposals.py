"""Which items to check next. Each has a known chance, so that the checks can prove a rate."""

from typing import Literal

import numpy as np

from rlhf_lab.core.rng import Stream

Aim = Literal["rate", "rows"]
UNGUIDED = 0.3  # the share of the picks that ignores the model, in case it is sure and wrong
SURE = 0.75  # the p_wrong from which a vote is corrected without a check of its own


def propose(
    count: int, tally: np.ndarray, chances: np.ndarray, frame: np.ndarray, aim: Aim, rng: Stream
) -> tuple[np.ndarray, np.ndarray]:
    """Items in random order, and each one's chance of being any one pick.

    Args:
        count: How many.
        tally: [items, choices], the votes.
        chances: [items, choices], of each choice being the true one.
        frame: [items], whether it may be drawn.
        aim: For the "rate", items are likelier where the truth is in doubt and many votes hang on
            it. For "rows", those on which most votes are expected to stay wrong are certain.
    """
    items, tally, chances = np.flatnonzero(frame), tally[frame], chances[frame]
    if not (count := min(count, len(items))):
        return items[:0], np.zeros(0)
    votes, top = tally.sum(1), chances.max(1)
    if aim == "rate":
        value = np.sqrt(top * (1 - top) + 1e-6) * (votes + np.ptp(tally, axis=1))
    else:
        right = np.where(1 - chances >= SURE, top[:, None], chances)
        place = np.argsort((tally * right).sum(1) - votes, stable=True).argsort()
        value = 1.0 * (place < max(round((1 - UNGUIDED) * count), 1))
    share = (1 - UNGUIDED) * value / value.sum() + UNGUIDED * votes / votes.sum()
    picked, chance = sample(count, share, rng)
    return items[picked], chance


def sample(count: int, share: np.ndarray, rng: Stream) -> tuple[np.ndarray, np.ndarray]:
    """Places in `share`, which sums to 1, in random order; and their chances of being a pick."""
    included = count * share
    while included.max() > 1:
        sure = included >= 1
        included = np.where(sure, 1, share * (count - sure.sum()) / (share[~sure].sum() or 1))

    # Evenly spaced points on the shuffled chances give each item exactly its own.
    order = rng.permutation(len(share)).cpu().numpy()
    points = float(rng.uniform(1)) + np.arange(count)
    hit = np.searchsorted(included[order].cumsum(), points, "right").clip(max=len(order) - 1)
    picked = order[np.unique(hit)]
    picked = picked[rng.permutation(len(picked)).cpu().numpy()]
    return picked, included[picked] / count
