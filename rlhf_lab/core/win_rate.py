"""A win rate that a judge's liking for long replies does not raise."""

import numpy as np

from rlhf_lab.core.intervals import effective_count

DRAWS = 20_000
SLOPE_SCALE = 2.5  # of the Cauchy prior on the effect of length


def length_controlled(
    wins: np.ndarray, longer_by: np.ndarray, same: np.ndarray, groups: np.ndarray
) -> tuple[float, float, float]:
    """The win rate if both replies were equally long, and the ends of its 95% interval.

    It fits P(win) = sigmoid(logit(rate) + slope · tanh(longer_by / its root mean square)), as
    length-controlled AlpacaEval does (Dubois et al., 2024), but with no term for each prompt. The
    posterior is taken on a grid, so where one model is always the longer the interval is wide.

    Args:
        wins: 1, 0, or 0.5 for a tie.
        longer_by: The first model's length less the other's.
        same: Where the two wrote the same. Those are ties at any length, and stay out of the fit.
        groups: Battles with the same number may be correlated.
    """
    rates, quantiles = (np.arange(200) + 0.5) / 200, (np.arange(100) + 0.5) / 100
    slopes, fit = SLOPE_SCALE * np.tan(np.pi * (quantiles - 0.5)), np.zeros((200, 100))
    if (differ := ~same).any():
        gaps = longer_by[differ] / max(np.sqrt(np.square(longer_by[differ]).mean()), 1)
        for win, gap in zip(wins[differ], np.tanh(gaps), strict=True):
            odds = np.log(rates / (1 - rates))[:, None] + slopes * gap
            fit += win * odds - np.logaddexp(0, odds)
        # Battles on one prompt say less than as many on different ones.
        independent = effective_count(wins[differ], np.arange(differ.sum()))
        fit *= min(1, effective_count(wins[differ], groups[differ]) / independent)
    posterior, rng = np.exp(fit - fit.max()).sum(1), np.random.default_rng(0)
    rate = rng.choice(rates, DRAWS, p=posterior / posterior.sum())
    tied = rng.beta(same.sum() + 0.5, differ.sum() + 0.5, DRAWS)
    middle, low, high = np.quantile(tied / 2 + (1 - tied) * rate, [0.5, 0.025, 0.975]).tolist()
    return middle, low, high
