"""What the margins and the votes together say about the noise."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlhf_lab.auditing.biases import progress_part, wilson
from rlhf_lab.auditing.comparisons import Ballots
from rlhf_lab.auditing.crowd import Crowd
from rlhf_lab.auditing.features import Features
from rlhf_lab.auditing.rate import CommonRate, cauchy

Basis = Literal["votes", "model", "upper bound", "nothing"]
Progress = Literal["unknown", "reward", "bias"]

POOLED_PAIRS = 30  # with fewer that have several votes, their disagreement says little
POOLED_SHARE = 0.1
VAGUE = 0.15  # a profile likelihood wider than this fixes no rate


@dataclass(frozen=True)
class Judgement:
    """The arrays have an entry for each ballot."""

    basis: Basis
    rate: float | None
    interval: tuple[float, float]
    p_wrong: np.ndarray  # NaN where nothing speaks for or against the vote
    wrong: np.ndarray  # likelier than not, on every reading that the data allows
    crowd: Crowd
    disagreement: float | None  # between the model and the votes
    progress_share: float | None  # of the model's odds


def judge(
    ballots: Ballots, margin: np.ndarray, features: Features, progress: Progress
) -> Judgement:
    common, votes = CommonRate(margin, ballots), ballots.tally.sum(0)
    repeated, seen = votes > 1, margin[ballots.pair] != 0
    pooled = repeated.sum() >= max(POOLED_PAIRS, POOLED_SHARE * (votes > 0).sum())
    low, high = common.interval()
    crowd = Crowd(ballots, margin, common.best)

    part = None if progress == "reward" else progress_part(features, crowd.model_odds)
    as_reward = [] if part is not None and progress == "bias" else [None]
    biases = as_reward + ([] if part is None else [part])
    readings = [crowd.p_wrong(bias) for bias in biases]
    cautious = Crowd(ballots, margin, common.at(low))
    wrong = np.min([*readings, *map(cautious.p_wrong, biases)], 0) > 0.5
    judged = seen | (repeated[ballots.pair] & (pooled or seen.any()))
    p_wrong = np.where(judged, np.mean(readings, 0), np.nan)
    if not judged.any():
        return Judgement("nothing", None, (0.0, 0.5), p_wrong, judged, crowd, None, None)

    rate, rates = float(np.nanmean(p_wrong)), [float(reading.mean()) for reading in readings]
    ends = [rate, min(rates) + low - common.best.rate, max(rates) + high - common.best.rate]
    disputed = (margin[ballots.pair] * ballots.sign < 0)[seen]
    basis: Basis = "votes" if pooled else "upper bound" if high - low > VAGUE else "model"
    if not pooled:
        # The model may be wrong even where it is sure, or right wherever it disputes a vote.
        ends += [CommonRate(margin, ballots, cauchy).interval()[0], wilson(disputed)[1]]
    if basis == "upper bound":
        rate = max(rate, high)
    return Judgement(
        basis,
        rate,
        (max(0.0, min(ends)), min(1.0, max(rate, *ends))),
        p_wrong,
        wrong & judged,
        crowd,
        float(disputed.mean()) if seen.any() else None,
        None if part is None else float(np.mean(part**2) / np.mean(crowd.model_odds**2)),
    )
