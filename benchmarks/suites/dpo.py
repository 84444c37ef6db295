"""The TRL trainers with one vote a pair, on real sets of text and on a planted task.

It needs the trl and benchmark extras, and the data sets in RLHF_LAB_DATA. Design used other
seeds, and of the real sets only `llmbar_core` and `argument_experts`. The learner and the sets of
the accuracy table were picked by plain DPO's results on the votes and on the true labels.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown

COMPARED = "llmbar_core", "argument_experts", "pandalm"
SETS = "llmbar", "llmbar_core", "argument_experts", "argument_votes", "pandalm"
SEEDS, DRAWS, PLANTED = range(10, 15), range(20), [*product(["DPO", "reward"], [0.15, 0.35])]
METHODS = {
    "dpo": "plain DPO",
    "dpo, checks": "plain DPO, with the checks",
    "checks alone": "plain DPO on the checks alone",
    "smoothing": "label smoothing, with the checks",
    "robust": "TRL's `robust`, with the checks",
    "dawid-skene": "Dawid-Skene with the checks, then DPO",
    "probe": "relabelled by the probe and the checks, then DPO",
    "ours": "`adaptive`",
    "ours, checks": "`adaptive`, with the checks",
    "ours, checks, judge": "`adaptive`, with the checks and a second opinion",
    "truth": "DPO on the true labels",
}


def on_real_votes(what: str, name: str, seed: int) -> Measures:
    from benchmarks.suites._dpo import training

    return getattr(training, what)(name, seed)


def on_planted_task(kind: str, rate: float, seed: int) -> Measures:
    from benchmarks.suites._dpo import planted

    return planted.measure(kind, rate, seed)


def cases(results: Results) -> Iterator[Case]:
    for what, names, seeds in ("accuracies", COMPARED, SEEDS), ("rates", SETS, DRAWS):
        for name, seed in product(names, seeds):
            yield Case(f"{what}/{name}", seed, partial(on_real_votes, what, name))
    for (kind, rate), seed in product(PLANTED, range(5)):
        yield Case(f"planted/{kind}/{rate}", seed, partial(on_planted_task, kind, rate))


def _score(results: Results, name: str, method: str, less: str | None = None) -> np.ndarray:
    """In points, with half the width of its 95% interval. The prompts are what is independent."""

    def right(method: str) -> np.ndarray:
        return 100.0 * np.array([int(bit) for run in runs for bit in run[method]])

    runs = [results.one(f"accuracies/{name}", seed) for seed in SEEDS]
    each = right(method) - (right(less) if less else 0)
    prompt = np.unique([p for run in runs for p in run["prompts"]], return_inverse=True)[1]
    totals = np.bincount(prompt, each - each.mean())
    error = totals.std(ddof=1) * np.sqrt(len(totals)) / len(each)
    return np.array([each.mean(), error * stats.t.ppf(0.975, len(totals) - 1)])


def accuracy(results: Results) -> str:
    def cells(method: str) -> Iterator[str]:
        scores = np.array([_score(results, name, method) for name in COMPARED])
        mean = scores[:, 0].mean(), np.linalg.norm(scores[:, 1]) / len(scores)
        return (f"{score:.1f} ± {doubt:.1f}" for score, doubt in [*scores, mean])

    header = ["Method", *(f"`{name}`" for name in COMPARED), "Mean"]
    return markdown(header, ([name, *cells(method)] for method, name in METHODS.items()))


def gains(results: Results) -> str:
    def cell(name: str, method: str) -> str:
        (gain, doubt), (gap, _) = (_score(results, name, m, "dpo") for m in (method, "truth"))
        return f"{gain:+z.1f} ± {doubt:.1f} ({gain / gap:z.0%})"

    shown = "checks alone", "probe", "ours", "ours, checks", "ours, checks, judge", "truth"
    rows = ([METHODS[method], *(cell(name, method) for name in COMPARED)] for method in shown)
    return markdown(["Gain on plain DPO", *(f"`{name}`" for name in COMPARED)], rows)


def rate(results: Results) -> str:
    def cells(runs: list[Any]) -> Iterator[str]:
        true = np.array([run["rate"] for run in runs])
        yield f"{true.mean():.1%}"
        for kind in "alone", "checks":
            low, high = np.array([run[kind]["interval"] for run in runs]).T
            yield f"{np.mean((low <= true) & (true <= high)):.0%}, {100 * np.mean(high - low):.1f}"
        for kind in "truth", "votes":
            yield f"{np.mean([run[f'longer, {kind}'] for run in runs]):.1%}"
        for kind in "alone", "checks":
            yield f"{np.mean([run[kind]['longer'] for run in runs]):.1%}"

    header = ["Set", "Wrong", "No checks", "100 checks", "Longer wins: truth", "votes", "targets"]
    runs = {name: [results.one(f"rates/{name}", seed) for seed in DRAWS] for name in SETS}
    return markdown([*header, "with checks"], ([f"`{n}`", *cells(own)] for n, own in runs.items()))


def planted(results: Results) -> str:
    def cells(case: str) -> Iterator[str]:
        errors = np.abs(np.subtract(results.values(case, "estimate"), results.values(case, "rate")))
        yield f"{min(results.values(case, 'accuracy')):.2f}"
        yield from (f"{error:.3f}" for error in (errors.mean(), errors.max()))

    rows = ([kind, f"{rate:.0%}", *cells(f"planted/{kind}/{rate}")] for kind, rate in PLANTED)
    return markdown(["Trainer", "Flipped", "Lowest accuracy", "Mean error", "Largest"], rows)


TABLES = [accuracy, gains, rate, planted]
