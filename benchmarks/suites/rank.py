"""How near `rank` comes to people's ratings. It needs the data sets in RLHF_LAB_DATA.

Each case is the mean of the draws with seeds 1 to 100. The method was chosen on seeds from 1,000.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import rlhf_lab
from benchmarks.processes import timed
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from benchmarks.suites import _rank_sets as sets
from benchmarks.suites._audit_sets import DATA
from benchmarks.suites._rank_sets import GPT_4, GPT_35, Contest
from rlhf_lab.ranking.bradley_terry import ELO
from rlhf_lab.ranking.judges import favours
from rlhf_lab.ranking.ratings import Rater, Ratings

DRAWS = range(1, 101)
SETTINGS: dict[str, tuple[str, Callable[[int], Contest], list[int]]] = {
    "arena": ("Three judges", lambda _: sets.arena(), [300, 1000]),
    "planted": ("Three judges", lambda seed: sets.planted(seed % 20, False), [1000]),
    "planted alone": ("GPT-4 alone", lambda seed: sets.planted(seed % 20, True), [1000]),
    "best": ("GPT-4 alone", lambda _: sets.alone(GPT_4), [300, 1000]),
    "worst": ("GPT-3.5 alone", lambda _: sets.alone(GPT_35), [300, 1000]),
    "two": ("Two models: the ten commonest pairs", lambda seed: sets.two(seed % 10), [100]),
    "pandalm": ("PandaLM: 5 models, 999 battles", lambda _: sets.pandalm(), [100]),
    "sixty": (
        "Simulated: 60 models, 30 battles each",
        partial(sets.simulated, 60, 900, 900),
        [300],
    ),
    "prompts": ("Simulated: 8 models, 30 prompts", partial(sets.simulated, 8, 1200, 30), [300]),
}


def judges(contest: Contest, count: int, seed: int) -> Measures:
    return _of(contest.unchecked, contest, seed)


def proposed(contest: Contest, count: int, seed: int) -> Measures:
    return _of(contest.rater.given(contest.proposed(count, seed), seed), contest, seed)


def random(contest: Contest, count: int, seed: int) -> Measures:
    return _of(contest.rater.given(contest.random(count, seed), seed), contest, seed)


def checks(contest: Contest, count: int, seed: int) -> Measures:
    """Bradley-Terry on random checks, with no judge."""
    only = replace(contest.panel, verdict=contest.random(count, seed).outcome[None])
    ratings = Rater(only).given(None, seed)
    return _errors(ratings.middle, *ratings.interval, contest.truth)


def ppi(contest: Contest, count: int, seed: int) -> Measures:
    """PPI++ on random checks, with the judges' mean verdict as the prediction.

    The ratings sum to 0, so one model, which changes with the seed, has no coefficient. Its own
    search for λ starts at 1, where the fit can diverge, so λ is the slope of the residuals.
    """
    from ppi_py import ppi_logistic_ci

    design, said = contest.panel.schedule.design.toarray(), contest.panel.pooled
    kept = np.arange(design.shape[1]) != seed % design.shape[1]
    x, known = design[:, kept] - design[:, ~kept], contest.random(count, seed).checked
    expected = contest.panel.schedule.gap(contest.unchecked.middle)[known]
    residuals = np.stack([said[known], contest.people[known]]) - expit(expected)
    lam = float(np.clip(np.polyfit(residuals[0], residuals[1], 1)[0], 0, 1))
    # It starts from scikit-learn's fit, which takes no ties. Its own loss does.
    start = SimpleNamespace(fit=lambda *_: SimpleNamespace(coef_=np.zeros(kept.sum())))
    with patch("ppi_py.ppi.LogisticRegression", lambda **_: start):
        labelled = x[known], contest.people[known], said[known]
        low, high = ppi_logistic_ci(
            *labelled, x[~known], said[~known], 0.05, lam=lam, optimizer_options={"ftol": 1e-10}
        )
    return _errors((low + high) / 2, low, high, contest.truth[kept])


def _of(ratings: Ratings, contest: Contest, seed: int) -> Measures:
    """Also of the model that `planted` picks for this seed, by the last judge."""
    (low, high), panel = ratings.interval, contest.panel
    model, named = seed % len(low), favours(panel, ratings, len(panel.verdict) - 1)
    return _errors(ratings.middle, low, high, contest.truth) | {
        "own_error": (ratings.middle - contest.truth)[model] * ELO,
        "own_held": low[model] <= contest.truth[model] <= high[model],
        "own_named": any(at == model and points > 0 for at, points, *_ in named),
    }


def _errors(*columns: np.ndarray) -> Measures:
    ratings, low, high, truth = (ELO * column for column in columns)
    held = (low <= truth) & (truth <= high)
    return {"error": abs(ratings - truth).mean(), "held": held.mean(), "width": (high - low).mean()}


def _mean(method: Callable[..., Measures], setting: str, count: int, _: int) -> Measures:
    drawn = pd.DataFrame([method(SETTINGS[setting][1](seed), count, seed) for seed in DRAWS])
    return drawn.mean().round(3).to_dict() | {"error_se": round(drawn.error.sem(), 2)}


def peer(_: int) -> Measures:
    """The largest gap between evalica's ratings and ours, with no checks."""
    import evalica

    rows = pd.read_json(path := DATA / "arena/votes.jsonl.gz", lines=True)
    sides = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    winners = [sides[winner] for winner in rows.winner]
    theirs = ELO * np.log(evalica.bradley_terry(rows.model_a, rows.model_b, winners).scores)
    ours = pd.DataFrame(rlhf_lab.rank(path).table).set_index("model").rating
    return {"gap": round((ours - ours.mean() - theirs + theirs.mean()).abs().max(), 2)}


def million(judges: int, seed: int) -> Measures:
    """The command on a million battles of 100 models, with 1,000 checks and 300 proposals."""
    rng, count = np.random.default_rng(seed), 1_000_000
    a, worth = rng.integers(0, 100, count), rng.normal(0, 0.7, 100)
    b, names = (a + rng.integers(1, 100, count)) % 100, [f"model-{at}" for at in range(100)]
    with TemporaryDirectory() as scratch:
        source, checked = Path(scratch, "battles.csv"), Path(scratch, "checked.csv")
        rows = pd.DataFrame({"id": range(count)})
        rows["model_a"], rows["model_b"] = (pd.Categorical.from_codes(x, names) for x in (a, b))
        for judge in range(judges + 1):
            won = worth[b] - worth[a] + rng.logistic(size=count) > 0
            rows["winner"], rows["annotator"] = np.where(won, "b", "a"), f"judge {judge}"
            if judge < judges:
                rows.to_csv(source, mode="a", header=not judge, index=False)
        rows.winner[:1000].to_csv(checked, index_label="row")
        words = source, "--checked", checked, "--propose", "300", "--out", Path(scratch, "out")
        return timed([Path(sys.executable).with_name("rlhf-lab"), "rank", *words], {})


def cases(results: Results) -> Iterator[Case]:
    for setting, (_, _, counts) in SETTINGS.items():
        yield Case(f"{setting}/judges", 1, partial(_mean, judges, setting, 0))
        rivals = (
            [random, checks, ppi] if setting == "arena" else [checks] * ("planted" not in setting)
        )
        for count in counts:
            for method in proposed, *rivals:
                name = f"{setting}/{count}/{method.__name__}"
                yield Case(name, 1, partial(_mean, method, setting, count))
    yield Case("peer", 1, peer)
    for count in 1, 3:
        yield Case(f"million/{count}", 1, partial(million, count))


def _cell(results: Results, case: str) -> str:
    return "{error:.1f}, {held:.0%}, {width:.0f}".format(**results.one(case, 1))


def arena(results: Results) -> str:
    names = {
        "proposed": "`rank`, with its proposals",
        "random": "`rank`, with random checks",
        "ppi": "Prediction-powered inference (ppi_py)",
        "checks": "The checks alone",
    }
    rows = [
        [name, *(_cell(results, f"arena/{count}/{method}") for count in (300, 1000))]
        for method, name in names.items()
    ]
    rows += [["The judges alone", *[_cell(results, "arena/judges")] * 2]]
    return markdown(["Method", "300 checks", "1,000 checks"], rows)


def planted(results: Results) -> str:
    rows = []
    for setting, control in ("planted", "arena"), ("planted alone", "best"):
        found, before = (
            results.one(f"{setting}/1000/proposed", 1),
            results.one(f"{setting}/judges", 1),
        )
        errors = (f"{one['own_error']:+.0f}" for one in (before, found))
        unplanted = results.one(f"{control}/1000/proposed", 1)["own_named"]
        shares = (f"{x:.0%}" for x in (found["own_held"], found["own_named"], unplanted))
        rows.append([SETTINGS[setting][0], *errors, *shares])
    header = (
        "Its error: judges",
        "With checks",
        "Its interval holds",
        "Named",
        "Named if not planted",
    )
    return markdown(["Judges", *header], rows)


def others(results: Results) -> str:
    rows = (
        [name, f"{count:,}"]
        + [
            _cell(results, f"{setting}/{case}")
            for case in (f"{count}/proposed", f"{count}/checks", "judges")
        ]
        for setting, (name, _, counts) in list(SETTINGS.items())[3:]
        for count in counts
    )
    return markdown(["Battles", "Checks", "`rank`", "The checks alone", "The judges alone"], rows)


def cost(results: Results) -> str:
    names = {"million/1": "One judge", "million/3": "Three judges, in three million rows"}
    rows = (
        [name, *(f"{results.one(case, 1)[key]:,.0f}" for key in ("cpu_seconds", "megabytes"))]
        for case, name in names.items()
        if case in results.cases
    )
    gap = f"With no checks, the Arena's ratings are within {results.one('peer', 1)['gap']:g} points"
    table = markdown(["A million battles", "CPU seconds", "Peak MB"], rows)
    return f"{table}\n\n{gap} of evalica's Bradley-Terry fit."


TABLES = [arena, planted, others, cost]
