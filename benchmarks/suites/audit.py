"""The audit on eight real data sets, whose truth is known. About 20 minutes of one core.

It needs the benchmark extra, and the data sets in RLHF_LAB_DATA. Design used the models of seed 0,
and draws of checks below 1000.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._audit_sets import SETS, RealSet
from rlhf_lab.auditing.cleaning import removal_bar
from rlhf_lab.votes.checks import UNCHECKED, Checks
from rlhf_lab.votes.estimate import NoiseEstimate

DRAWS, COMPARED = range(2000, 2100), 20  # of the checks; the first few are also ranked and aimed
REVIEWER_ERROR, TWICE, CORRECTIONS = 0.05, 1 / 3, 50
RIVALS = "majority", "Dawid-Skene", "Bradley-Terry", "cleanlab"


def by_two_reviewers(data: RealSet, checks: Checks, rng: np.random.Generator) -> Checks:
    """Each names another choice at random now and then, and the second is asked a share."""
    truth, choices = data.truth[:, None], data.table.choices
    shift = (rng.random(checks.first_two.shape) < REVIEWER_ERROR) * rng.integers(
        1, choices, checks.first_two.shape
    )
    asked = np.stack([checks.checked, checks.checked & (rng.random(len(truth)) < TWICE)], 1)
    blind = np.where(asked, np.where(truth < 0, truth, (truth + shift) % choices), UNCHECKED)
    split = asked[:, 1] & (blind[:, 0] != blind[:, 1])
    return replace(checks, answer=np.where(split, UNCHECKED, blind[:, 0]), first_two=blind)


def with_corrections(data: RealSet, checks: Checks, rng: np.random.Generator) -> Checks:
    """The user goes on to check items on which most votes are wrong, and no others."""
    wrong = data.table.by_item(data.wrong & data.scored) > data.table.tally.sum(1) / 2
    own, answer = (
        rng.permutation(np.flatnonzero(wrong & ~checks.checked))[:CORRECTIONS],
        checks.answer.copy(),
    )
    answer[own] = data.truth[own]
    return replace(checks, answer=answer)


def wrong_after(data: RealSet, found: NoiseEstimate) -> tuple[float, float]:
    """The share of wrong votes in the cleaned file, and in the corrected one."""
    changed = (found.p_wrong >= removal_bar(data.estimator, found))[found.votes.counts]
    corrected = np.where(changed, found.posterior.argmax(1)[data.table.item], data.table.choice)
    still = corrected != data.truth[data.table.item]
    return float(data.wrong[data.scored & ~changed].mean()), float(still[data.scored].mean())


def with_checks(data: RealSet, draws: range) -> Measures:
    each: dict[str, list[float]] = defaultdict(list)
    for draw in draws:
        checks, rng = data.proposed(draw), np.random.default_rng(draw)
        kinds = {
            "perfect": checks,
            "reviewers": by_two_reviewers(data, checks, rng),
            "corrections": with_corrections(data, checks, rng),
        }
        found = {kind: data.estimator.given(own) for kind, own in kinds.items()}
        for kind, (low, high) in ((kind, one.interval) for kind, one in found.items()):
            each[f"holds, {kind}"].append(low <= data.rate <= high)
            each[f"width, {kind}"].append(high - low)
        cleaned, corrected = wrong_after(data, found["perfect"])
        each["cleaned"].append(cleaned)
        each["cleaning harms"].append(cleaned > data.rate)
        if draw - draws[0] < COMPARED:
            each["auroc"].append(data.auroc(found["perfect"].posterior, checks))
            each["corrected, rate"].append(corrected)
            for aim, own in ("rows", data.proposed(draw, "rows")), ("random", data.at_random(draw)):
                aimed = data.estimator.given(own)
                each[f"corrected, {aim}"].append(wrong_after(data, aimed)[1])
                each[f"holds, {aim}"].append(aimed.interval[0] <= data.rate <= aimed.interval[1])
                each[f"width, {aim}"].append(aimed.interval[1] - aimed.interval[0])
                each[f"length bias, {aim}"].append(
                    "length" in aimed.leanings and aimed.leanings["length"].found
                )
    return {name: round(float(np.mean(values)), 4) for name, values in each.items()}


def measure(name: str, seed: int) -> Measures:
    from benchmarks.suites._audit_rivals import beliefs

    data = SETS[name]()
    data.seed = seed
    alone, (cleaned, corrected) = data.unchecked, wrong_after(data, data.unchecked)
    chances = beliefs(data) | {"no checks": alone.posterior}
    found = {"rate": data.rate, "cleaned, no checks": cleaned, "corrected, no checks": corrected}
    found |= {f"auroc, {rival}": data.auroc(own, alone.checks) for rival, own in chances.items()}
    rounded = {key: round(value, 4) for key, value in found.items()}
    return rounded | {"no checks": [alone.rate, *alone.interval]} | with_checks(data, DRAWS)


def cases(results: Results) -> Iterator[Case]:
    for name in SETS:
        yield Case(name, 1, partial(measure, name))


def _sets(results: Results) -> Iterator[tuple[str, Measures]]:
    return ((f"`{name}`", results.one(name, 1)) for name in SETS if name in results.cases)


def rate(results: Results) -> str:
    def cells(own: Measures) -> Iterator[str]:
        best, low, high = own["no checks"]
        yield from (f"{own['rate']:.1%}", f"{best:.1%} ({100 * low:.1f} to {100 * high:.1f})")
        for kind in "perfect", "reviewers", "corrections":
            yield f"{own[f'holds, {kind}']:.0%}, {100 * own[f'width, {kind}']:.1f}"

    header = ["Set", "Wrong", "No checks", "Perfect checks", "Two reviewers", "Own corrections"]
    return markdown(header, ([name, *cells(own)] for name, own in _sets(results)))


def ranking(results: Results) -> str:
    def cells(own: Measures) -> Iterator[str]:
        yield f"{own['auroc']:.3f}"
        for rival in "no checks", *RIVALS:
            scores = [x for key, x in own.items() if key.startswith(f"auroc, {rival}")]
            yield f"{max(scores):.3f}" if scores else "-"

    header = ["Set", "100 checks", "No checks", *RIVALS]
    return markdown(header, ([name, *cells(own)] for name, own in _sets(results)))


def mending(results: Results) -> str:
    keys = ["rate", "cleaned, no checks", "cleaned"]
    keys += [f"corrected, {how}" for how in ("no checks", "random", "rate", "rows")]
    header = ["Set", "Input", "Cleaned: no checks", "100", "Corrected: no checks", "100 random"]
    rows = ([name, *(f"{own[key]:.1%}" for key in keys)] for name, own in _sets(results))
    return markdown([*header, "`--aim rate`", "`--aim rows`"], rows)


TABLES = [rate, ranking, mending]
