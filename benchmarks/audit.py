"""The figures in docs/audit.md: `python benchmarks/audit.py [CASE ...]`.

It needs the benchmark extra, and the data sets of `audit_sets.py` in RLHF_LAB_DATA.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from audit_sets import SETS, RealSet, consensus_pairs, flipped, table
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import rlhf_lab
from rlhf_lab.auditing.checks import Checks
from rlhf_lab.auditing.judgement import Assessment
from rlhf_lab.auditing.poll import NO_SIDE

SEEDS = 1, 2, 3  # design and tuning used 0, and 100 and above
DRAWS, COMPARED = range(1000, 1100), 20  # of the checks; the first few are compared with rivals


def real(name: str) -> None:
    """Accuracy and AUROC are scored on the items that were not checked."""
    import audit_rivals as rivals

    data = SETS[name]()
    blind, beliefs = data.unchecked, rivals.without_checks(data)
    low, high = blind.interval
    print(
        f"  {data.rate:.4f} wrong. No checks: {blind.rate or np.nan:.3f} ({low:.3f} to {high:.3f})"
    )
    print(f"  wrong after cleaning: {_left(data, blind):.4f}, with {blind.wrong.sum()} removed")
    results: dict[str, list] = defaultdict(list)
    for draw in DRAWS:
        found, random = data.audited(checks := data.proposed(draw)), data.at_random(draw)
        low, high = found.interval
        results["holds the truth"].append(low <= data.rate <= high)
        results["error of the rate"].append(abs((found.rate or 0) - data.rate))
        results["width, and of random checks alone"].append(
            (high - low, _plain_width(data, random))
        )
        left = _left(data, found)
        results["wrong after cleaning; raised"].append((left, left > data.rate))
        if draw - DRAWS[0] >= COMPARED:
            continue
        every = {"audit": found.posterior, "audit, no checks": blind.posterior, **beliefs}
        every["regression, our checks"] = rivals.regression(data, beliefs, checks)
        for method, chances in every.items():
            results[f"accuracy, AUROC: {method}"].append(scores(data, chances, checks))
        chances = rivals.regression(data, beliefs, random)
        results["accuracy, AUROC: regression, random checks"].append(scores(data, chances, random))
        chances = data.audited(random).posterior
        results["accuracy, AUROC: audit, random checks"].append(scores(data, chances, random))
        if name == "llmbar":
            true = np.bincount(data.ballots.annotator, data.wrong) / np.bincount(
                data.ballots.annotator
            )
            order = [spearmanr(x.annotators[:, 0], true)[0] for x in (found, blind)]
            results["order of the judges, and with no checks"].append(order)
    for measure, values in results.items():
        print(f"  {measure}: {np.mean(values, 0).round(3)}", flush=True)
    known = np.flatnonzero(data.truth != NO_SIDE)
    model = data.model.fit(torch.from_numpy(known), torch.from_numpy(data.truth[known]))
    ceiling = scores(data, model.predictions().numpy(), Checks.none())
    print(f"  accuracy, AUROC: audit, all other items checked: {np.round(ceiling, 3)}")


def parts_of_llmbar(folder: Path) -> None:
    """Whether cleaning the whole file harms any one judge's or subset's votes."""
    (votes, truth), data = table("llmbar"), SETS["llmbar"]()
    audits = _audits(data)
    for column in votes.annotator, truth.subset:
        for name, rows in column.groupby(column).groups.items():
            part = np.isin(data.grouped.row[data.grouped.counted], rows)
            _print_cleaning(name, data, audits, part)


def judges(folder: Path, which: slice = slice(None)) -> None:
    """Parts of llmbar, each audited alone. The rule for cleaning was designed on the first six."""
    votes, truth = table("llmbar")
    adversarial = truth.subset.str.contains("Adversarial")
    models, parts = sorted({name.split("/")[0] for name in votes.annotator}), {}
    pair = votes.prompt + np.sort(votes[["response_a", "response_b"]].to_numpy(), 1).sum(1)
    one_order = ~(votes.annotator + pair).duplicated()
    for prompt, kind, rows in [
        ("Metrics_Reference", "adversarial", adversarial),
        ("Vanilla_NoRules", "adversarial, one order", adversarial & one_order),
        ("Vanilla_NoRules", "all subsets", True),
        ("Vanilla_NoRules", "adversarial", adversarial),
    ]:
        for judge in (f"{model}/{prompt}" for model in models):
            parts[f"{judge}, {kind}"] = rows & (votes.annotator == judge)
    for name, rows in [*parts.items(), ("all judges, adversarial", adversarial)][which]:
        data = RealSet(votes[rows], truth.winner[rows])
        _print_cleaning(name, data, _audits(data), data.scored)


def training(folder: Path) -> None:
    """A fifth of the pairs is held out. Of the rest, 100 random ones are checked."""
    for name in [name for name in SETS if name not in ("sentiment_crowd", "hausa_topics")]:
        data = SETS[name]()
        for seed in SEEDS:
            print(f"  {name}, seed {seed}: {data.trained(seed)}", flush=True)


def pendulum(folder: Path) -> None:
    for seed in SEEDS:
        _score(run := folder / str(seed), "noise_model=none", "labels.budget=2000", f"seed={seed}")
        arrays = dict(np.load(run / "labels.npz"))
        for rate in 0, 0.1, 0.2, 0.3:
            wrong = np.random.default_rng(seed).random(len(arrays["label"])) < rate
            np.savez(path := run / "noisy.npz", **arrays | {"label": abs(arrays["label"] - wrong)})
            found = rlhf_lab.audit(path, seed=seed)
            auroc = f"AUROC {roc_auc_score(wrong, found.p_wrong):.3f}, " if rate else ""
            removed = found.rows_removed / found.rows_read
            print(f"  {wrong.mean():.3f} flipped: {_rate(found)}, {auroc}{removed:.3f} removed")


def planted(folder: Path) -> None:
    """2,000 consensus pairs of argument_votes, with planted flips."""
    pairs = consensus_pairs()
    for rate in 0.2, 0.3:
        for seed in SEEDS:
            noisy, wrong = flipped(pairs.sample(frac=1, random_state=seed)[:2000], rate, seed)
            found = rlhf_lab.audit(noisy, seed=seed)
            left = wrong[[not row["removed"] for row in found.rows]].mean()
            print(
                f"  {wrong.mean():.3f} flipped: {_rate(found)}, {left:.3f} after cleaning, ", end=""
            )
            print(f"AUROC {roc_auc_score(wrong, found.p_wrong):.3f}", flush=True)


def scores(data: RealSet, chances: np.ndarray, checks: Checks) -> tuple[float, float]:
    """The share of items that come out right, with draws shared; and AUROC for wrong votes."""
    ballots, items = data.ballots, (data.truth != NO_SIDE) & data.ballots.tally.any(0)
    items[checks.item] = False
    best = chances == chances.max(1, keepdims=True)
    right = best[np.arange(len(best)), data.truth] / best.sum(1)
    doubt, votes = (
        (chances @ (1 - np.eye(ballots.choices)))[ballots.item, ballots.choice],
        items[ballots.item],
    )
    return right[items].mean(), roc_auc_score(data.wrong[votes], doubt[votes])


def _plain_width(data: RealSet, checks: Checks) -> float:
    """Of the usual 95% interval for a ratio, from a random sample of items and no model."""
    wrong, votes = (
        data.ballots.by_item(x)[checks.item] for x in (data.wrong & data.scored, data.scored)
    )
    residuals = wrong - votes * wrong.sum() / votes.sum()
    unsampled = 1 - len(checks) * checks.chance[0]
    return 2 * 1.96 * np.sqrt(unsampled * len(checks) * residuals.var(ddof=1)) / votes.sum()


def _audits(data: RealSet) -> list[Assessment]:
    return [data.unchecked, *(data.audited(data.proposed(draw)) for draw in DRAWS[:COMPARED])]


def _left(data: RealSet, found: Assessment, part: np.ndarray | bool = True) -> float:
    return float(data.wrong[data.scored & ~found.wrong & part].mean())


def _print_cleaning(name: str, data: RealSet, audits: list[Assessment], part: np.ndarray) -> None:
    before, (blind, *checked) = data.wrong[part].mean(), [_left(data, x, part) for x in audits]
    print(
        f"  {name}: {before:.4f}; cleaned {blind:.4f}; with checks {np.mean(checked):.3f}, ",
        end="",
    )
    print(f"raised in {sum(left > before for left in checked)} of {len(checked)}", flush=True)


def _rate(found: dict) -> str:
    low, high = found["noise_rate_interval"]
    return f"rate {found['noise_rate']:.3f} ({low:.4f} to {high:.4f})"


def _score(run: Path, *overrides: str) -> float:
    with redirect_stdout(io.StringIO()):
        return rlhf_lab.train([*overrides, "wandb.mode=disabled", f"hydra.run.dir={run}"]).score


CASES: dict[str, Callable[[Path], None]] = {
    **{name: lambda folder, name=name: real(name) for name in SETS},
    **{case.__name__: case for case in (parts_of_llmbar, judges, training, pendulum, planted)},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    for name in parser.parse_args().cases or CASES:
        print(name, flush=True)
        with TemporaryDirectory() as scratch:
            CASES[name](Path(scratch))
