"""How each judge differs from the checks."""

from typing import Any

import numpy as np

from rlhf_lab.ranking.bradley_terry import ELO
from rlhf_lab.ranking.panel import Panel
from rlhf_lab.ranking.ratings import ENDS, Ratings
from rlhf_lab.votes.words import LEAST_CHECKS

CLEAR = 2.5  # standard errors, since several judges are tested for several leanings
LEAST_LEANING, LEAST_FAVOUR = 0.02, 30  # a share, and Elo points: smaller ones do not matter
LIKELY = 0.85  # the chance from which a favour is named
LEAST_MODELS = 5  # to tell a judge who spreads all ratings wider from one who favours the best
LEAST_VERDICTS = 10


def describe(panel: Panel, ratings: Ratings, judge: int, models: list[str]) -> dict[str, Any]:
    """The judge's entry in `Ranking.judges`."""
    verdict = panel.verdict[judge]
    side = np.sign(np.nan_to_num(verdict - 0.5))
    checked = np.sign(np.nan_to_num(ratings.outcome - 0.5)) * (ratings.weight > 0)
    both = side * checked != 0
    agrees = (
        np.average((side == checked)[both], weights=ratings.weight[both]) if both.any() else None
    )
    return {
        "battles": int((~np.isnan(verdict)).sum()),
        "agreement": agrees and float(agrees),
        "agreement_checks": int(both.sum()),
        "position": _position(panel, judge),
        "length": _length(panel, ratings, judge),
        "favours": [
            {"model": models[at], "points": round(points), "low": round(low), "high": round(high)}
            for at, points, low, high in favours(panel, ratings, judge)
        ],
    }


def favours(panel: Panel, ratings: Ratings, judge: int) -> list[tuple[int, float, float, float]]:
    """The models that it clearly rates too high or too low: by how many points, with an interval.

    Without checks that is beside the other judges. Its own scale is allowed for.
    """
    seen = panel.schedule.per_model(1.0 * ~np.isnan(panel.verdict[judge])) >= LEAST_VERDICTS
    seen &= ratings.fit.group == np.bincount(ratings.fit.group).argmax()
    if seen.sum() < 2 or (ratings.basis == "judges" and len(panel.verdict) == 1):
        return []
    own, true = panel.apart[0][judge, seen], ratings.draws[:, seen]
    luck = np.random.default_rng(0).standard_normal(true.shape) * panel.apart[1][judge, seen] ** 0.5
    own, true = own - own.mean(), true - true.mean(1, keepdims=True)
    middle = np.median(true, 0)
    if seen.sum() >= LEAST_MODELS:  # each model is left out of its own scale
        scale = (own @ middle - own * middle) / (middle @ middle - middle**2 + 1e-9)
        true = true * scale.clip(min=0)
    gaps = ELO * (own + luck - true) * (2 if seen.sum() == 2 else 1)
    low, points, high = np.quantile(gaps, [ENDS[0], 0.5, ENDS[1]], 0)
    clear = (np.mean(gaps * points > 0, 0) >= LIKELY) & (np.abs(points) >= LEAST_FAVOUR)
    clear &= (points > 0) | (seen.sum() > 2)
    found = zip(
        *(x[clear].tolist() for x in (np.flatnonzero(seen), points, low, high)), strict=True
    )
    return sorted(found, key=lambda one: -one[1])


def _position(panel: Panel, judge: int) -> dict[str, Any] | None:
    """The first side's share of the wins, and its share by the judge's own ratings.

    Where each model keeps to one side, its rating takes in the leaning, so there is none to give.
    """
    verdict, order, schedule = panel.shown_first[judge], panel.order[judge], panel.schedule
    if (shown := ~np.isnan(verdict)).sum() < LEAST_VERDICTS:
        return None
    sides = np.linalg.lstsq(
        (schedule.design.T @ (schedule.design * shown[:, None])).toarray(),
        (order * shown) @ schedule.design,
    )[0]
    if (1 - order * schedule.gap(sides))[shown].mean() < 0.1:
        return None
    expected = (0.5 + order * (panel.expected(judge) - 0.5))[shown]
    return _leaning(verdict[shown].mean(), (verdict[shown] - expected), schedule.prompt[shown])


def _length(panel: Panel, ratings: Ratings, judge: int) -> dict[str, Any] | None:
    """The longer side's share of the wins, and what the checks would make that."""
    longer, verdict = np.sign(panel.longer), panel.verdict[judge]
    if (differ := (longer != 0) & ~np.isnan(verdict)).sum() < LEAST_VERDICTS:
        return None
    share = 0.5 + (longer * (verdict - 0.5))[differ].mean()
    if (both := differ & (ratings.weight > 0)).sum() < LEAST_CHECKS:
        return {"share": float(share), "expected": None, "found": False}
    weight = ratings.weight[both] / ratings.weight[both].mean()
    excess = weight * (longer * (verdict - ratings.outcome))[both]
    return _leaning(share, excess, panel.schedule.prompt[both])


def _leaning(share: float, excess: np.ndarray, prompt: np.ndarray) -> dict[str, Any]:
    by_prompt = np.bincount(prompt, excess - excess.mean()) if np.ptp(prompt) else excess
    error = np.sqrt(by_prompt @ by_prompt + 0.25) / len(excess)
    return {
        "share": float(share),
        "expected": float(np.clip(share - excess.mean(), 0, 1)),
        "found": bool(abs(excess.mean()) > max(CLEAR * error, LEAST_LEANING)),
    }
