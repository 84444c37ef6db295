"""Held-out scores on people's own labels, with every method at its defaults.

It needs the benchmark extra, and `delivery` and `argument_votes` in RLHF_LAB_DATA.
"""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import rlhf_lab
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown

Train = Callable[..., Any]  # takes overrides, and returns the finished run


def delivery(train: Train, folder: Path, seed: int) -> Measures:
    """A fifth of the distinct pairs is held out, and scored by the true return and by people."""
    arrays = dict(np.load(_data("delivery/preferences.npz")))
    gap = pd.read_csv(_data("delivery/truth.csv")).return_b_minus_a.to_numpy()
    keys = "obs", "act", "mask"
    pairs = [
        frozenset(b"".join(arrays[f"{key}_{side}"][row].tobytes() for key in keys) for side in "ab")
        for row in range(len(gap))
    ]
    pair = pd.factorize(pd.Series(pairs))[0]  # in file order, whichever way round it was shown
    held = np.random.default_rng(0).permutation(pair.max() + 1)[pair] % 5 == seed % 5
    np.savez(folder / "pairs.npz", **{key: values[~held] for key, values in arrays.items()})
    shown = arrays["mask_a"] & ~held[:, None]
    ends = np.ones(shown.sum(), bool)
    log = {"obs": arrays["obs_a"][shown], "actions": arrays["act_a"][shown], "terminated": ends}
    np.savez(folder / "log.npz", **log)
    files = f"env.path={folder / 'log.npz'}", f"annotator.path={folder / 'pairs.npz'}"
    reward = rlhf_lab.load_reward(train("env=offline", *files, "steps=3200"))

    def returns(side: str) -> np.ndarray:
        obs, action, mask = (arrays[f"{key}_{side}"][held] for key in ("obs", "act", "mask"))
        each = reward(obs.reshape(mask.size, -1), action.ravel()).reshape(mask.shape)
        return (each * mask).sum(1)

    margin, said = returns("b") - returns("a"), arrays["label"][held] - 0.5
    return {"score": _agreement(margin, gap[held]), "people": _agreement(margin, said)}


def argument_votes(train: Train, folder: Path, seed: int) -> Measures:
    """Single votes on three debates, and the consensus on the fourth."""
    votes = pd.read_json(_data("argument_votes/votes.jsonl.gz"), lines=True)
    consensus = pd.read_csv(_data("argument_votes/consensus.csv")).winner
    held = pd.factorize(votes.prompt, sort=True)[0] == seed % 4
    test = votes.assign(winner=consensus, annotator="")[held & consensus.isin(["a", "b"])]
    for name, part in ("train", votes[~held]), ("test", test.drop_duplicates()):
        part.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    files = f"env.path={folder / 'train.jsonl'}", f"env.test_path={folder / 'test.jsonl'}"
    return {"score": train("env=text_preferences", *files, "steps=3", "eval.times=0").score}


def hausa_topics(train: Train, folder: Path, seed: int) -> Measures:
    return {"score": train("env=topics").score}


# Each one's seeds and methods. PEBBLE explores first, so it cannot learn from a file alone.
TASKS = {
    "delivery": (delivery, 5, ("rime", "bradley_terry", "adaptive")),
    "argument_votes": (argument_votes, 4, ("rime", "bradley_terry", "adaptive")),
    "hausa_topics": (hausa_topics, 3, ("rime", "bradley_terry", "confusion", "adaptive")),
}


def run(task: str, method: str, seed: int) -> Measures:
    with TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        common = f"reward_model={method}", f"seed={seed}", "device=cpu", "threads=1"
        quiet = "wandb.mode=disabled", f"hydra.run.dir={scratch}/run"
        found = TASKS[task][0](
            lambda *overrides: rlhf_lab.train([*overrides, *common, *quiet]), Path(scratch), seed
        )
    return {name: round(score, 3) for name, score in found.items()}


def cases(results: Results) -> Iterator[Case]:
    for task, (_, seeds, methods) in TASKS.items():
        for seed in range(1, seeds + 1):
            yield from (Case(f"{task}/{m}", seed, partial(run, task, m)) for m in methods)


def scores(results: Results) -> str:
    def cell(case: str) -> str:
        found = results.values(case, "score")
        return f"{fmean(found):.3f} ({len(found)})" if found else ""

    methods = "adaptive", "bradley_terry", "rime", "confusion"
    rows = ([f"`{task}`", *(cell(f"{task}/{method}") for method in methods)] for task in TASKS)
    return markdown(["Data", *(f"`{method}`" for method in methods)], rows)


TABLES = [scores]


def _data(name: str) -> Path:
    return Path(os.environ["RLHF_LAB_DATA"]) / name


def _agreement(margin: np.ndarray, truth: np.ndarray) -> float:
    """Where the truth takes a side. A margin of 0 counts half."""
    return float((np.sign(margin * truth)[truth != 0] + 1).mean() / 2)
