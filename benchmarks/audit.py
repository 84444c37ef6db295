"""The figures in docs/audit.md: `python benchmarks/audit.py [CASE ...]`.

It needs the benchmark extra, and `delivery` and `argument_votes` in RLHF_LAB_DATA.
"""

import argparse
import io
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from crowdkit.aggregation import BradleyTerry, DawidSkene, MajorityVote
from runs import timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import normalize

import rlhf_lab
from rlhf_lab.text.encoder import EncoderChoice, TextEncoder

SEEDS = 1, 2, 3  # design and tuning used 0, and 100 and above
DATA = Path(os.environ["RLHF_LAB_DATA"])
COLUMNS = ["prompt", "response_a", "response_b", "winner", "annotator"]


def delivery(folder: Path) -> None:
    path = DATA / "delivery/preferences.npz"
    file, gap = np.load(path), pd.read_csv(path.with_name("truth.csv")).return_b_minus_a.to_numpy()
    decided = file["label"] != 0.5
    second, gap = file["label"][decided] == 1, gap[decided]

    def summed(side: str, actions: bool) -> np.ndarray:
        mask = file[f"mask_{side}"][..., None]
        taken = [np.eye(4)[file[f"act_{side}"]]] if actions else []
        return (np.concatenate([file[f"obs_{side}"], mask, *taken], -1) * mask).sum(1)[decided]

    suspicion = {
        f"cleanlab, {name}": _cleanlab(
            summed("b", actions) - summed("a", actions), second, np.arange(len(second))
        )
        for name, actions in [("observations", False), ("observations and actions", True)]
    }
    for seed in SEEDS:
        for progress in "unknown", "reward":
            found = rlhf_lab.audit(path, seed=seed, progress=progress)
            name = f"audit --progress {progress}, seed {seed}, {_rate(found)}"
            suspicion[name] = found.p_wrong[decided]
    _compare(suspicion, second != (gap > 0), gap != 0)


def all_votes(folder: Path) -> None:
    _votes(_read_votes(), folder)


def first_votes(folder: Path) -> None:
    _votes(_read_votes().drop_duplicates("pair"), folder)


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


def cleaning(folder: Path) -> None:
    """2,000 consensus pairs with planted flips. The score is on the other pairs, left clean."""
    pairs = _read_votes().query("consensus in ['a', 'b']").drop_duplicates("pair")
    pairs = pairs.assign(winner=pairs.consensus, annotator="")
    for rate in 0.2, 0.3:
        for seed in SEEDS:
            shuffled = pairs.sample(frac=1, random_state=seed)
            noisy, test = shuffled[:2000].copy(), _write(shuffled[2000:], folder / "test.jsonl")
            wrong = np.random.default_rng(seed).random(len(noisy)) < rate
            noisy.loc[wrong, "winner"] = noisy.winner[wrong].map({"a": "b", "b": "a"})
            out = folder / f"{rate}-{seed}"
            found = rlhf_lab.audit(path := _write(noisy, folder / "noisy.jsonl"), out, seed=seed)
            print(f"  {wrong.mean():.3f} flipped: {_rate(found)}, ", end="")
            print(f"AUROC {roc_auc_score(wrong, found.p_wrong):.3f}")
            for method in "bradley_terry", "rime":
                task = "env=text_preferences", f"env.test_path={test}", f"reward_model={method}"
                scores = [
                    _score(out / method / file.stem, *task, f"env.path={file}", f"seed={seed}")
                    for file in (path, out / "cleaned.jsonl")
                ]
                print(f"    {method}: {scores[0]:.3f} noisy, {scores[1]:.3f} cleaned")


def scale(folder: Path) -> None:
    """With an empty cache. Each copy of the votes has texts and annotators of its own."""
    votes = _read_votes()
    for copies in 1, 10:
        marked = (
            votes.assign(**{c: f"{copy}. " + votes[c] for c in COLUMNS if c != "winner"})
            for copy in range(copies)
        )
        path = _write(pd.concat(marked), folder / "votes.jsonl")
        program, cache = Path(sys.executable).with_name("rlhf-lab"), folder / f"cache-{copies}"
        cost = timed(
            [program, "audit", path, "--out", folder / "out"], {"RLHF_LAB_CACHE": str(cache)}
        )
        print(f"  {copies * len(votes):,} rows: {cost['wall']:.0f} s, {cost['megabytes']:.0f} MB")


def _read_votes() -> pd.DataFrame:
    votes = pd.read_json(DATA / "argument_votes/votes.jsonl.gz", lines=True)
    votes["consensus"] = pd.read_csv(DATA / "argument_votes/consensus.csv").winner
    sides = np.sort(votes[["response_a", "response_b"]].to_numpy(), 1)
    votes["pair"] = pd.factorize(votes.prompt + "\n" + sides[:, 0] + "\n" + sides[:, 1])[0]
    return votes


def _votes(votes: pd.DataFrame, folder: Path) -> None:
    path = _write(votes, folder / "votes.jsonl")
    decided = ((votes.winner != "tie") & (votes.response_a != votes.response_b)).to_numpy()
    votes = votes[decided]
    encoder = TextEncoder(EncoderChoice("sentence-transformers/all-MiniLM-L6-v2", max_tokens=256))
    a, b = (normalize(encoder(list(votes[f"response_{side}"])).numpy()) for side in "ab")
    second = (votes.winner == "b").to_numpy()
    suspicion = {"cleanlab": _cleanlab(b - a, second, votes.pair.to_numpy())} | _crowd_kit(votes)
    for seed in SEEDS:
        found = rlhf_lab.audit(path, seed=seed)
        suspicion[f"audit, seed {seed}, {_rate(found)}"] = found.p_wrong[decided]
    wrong, known = votes.winner != votes.consensus, votes.consensus.isin(["a", "b"])
    _compare(suspicion, wrong.to_numpy(), known.to_numpy())


def _cleanlab(features: np.ndarray, second: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Five-fold logistic regression, at the strength with the best held-out likelihood."""
    folds = GroupKFold(5, shuffle=True, random_state=0)
    models = (
        LogisticRegression(C=c, fit_intercept=False, max_iter=2000) for c in (0.1, 1, 10, 100)
    )
    chances = (
        cross_val_predict(model, features, second, groups=groups, cv=folds, method="predict_proba")
        for model in models
    )
    qualities = [get_label_quality_scores(second.astype(int), probs) for probs in chances]
    return 1 - max(qualities, key=lambda quality: np.log(quality).sum())


def _crowd_kit(votes: pd.DataFrame) -> dict[str, np.ndarray]:
    won = votes.response_a.where(votes.winner == "a", votes.response_b)
    lost = votes.response_b.where(votes.winner == "a", votes.response_a)
    cast = pd.DataFrame({"task": votes.pair, "worker": votes.annotator, "label": (won > lost) * 1})
    suspicion = {}
    for method in MajorityVote(), DawidSkene():
        chances = method.fit_predict_proba(cast).loc[cast.task, [0, 1]].to_numpy()
        suspicion[f"crowd-kit, {type(method).__name__}"] = 1 - np.choose(cast.label, chances.T)
    duels = cast.assign(left=votes.response_a, right=votes.response_b, label=won)
    strength = BradleyTerry(n_iter=100).fit_predict(duels)
    winner, loser = strength[won].to_numpy(), strength[lost].to_numpy()
    return suspicion | {"crowd-kit, BradleyTerry": loser / (winner + loser + 1e-300)}


def _compare(suspicion: dict[str, np.ndarray], wrong: np.ndarray, known: np.ndarray) -> None:
    print(f"  {known.sum():,} labels can be checked, and {wrong[known].mean():.3f} are wrong")
    for name, values in suspicion.items():
        print(f"  AUROC {roc_auc_score(wrong[known], values[known]):.4f}: {name}")


def _rate(found: dict) -> str:
    low, high = found["noise_rate_interval"]
    return f"rate {found['noise_rate']:.3f} ({low:.4f} to {high:.4f})"


def _write(votes: pd.DataFrame, path: Path) -> Path:
    votes[COLUMNS].to_json(path, orient="records", lines=True)
    return path


def _score(run: Path, *overrides: str) -> float:
    with redirect_stdout(io.StringIO()):
        return rlhf_lab.train([*overrides, "wandb.mode=disabled", f"hydra.run.dir={run}"]).score


CASES: list[Callable[[Path], None]] = [delivery, all_votes, first_votes, pendulum, cleaning, scale]

if __name__ == "__main__":
    by_name = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(by_name))
    for name in parser.parse_args().cases or by_name:
        print(name, flush=True)
        with TemporaryDirectory() as scratch:
            by_name[name](Path(scratch))
