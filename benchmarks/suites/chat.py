"""DPO of SmolLM2-135M-Instruct on crowd workers' votes, scored against experts' ratings.

It needs `argument_experts` in RLHF_LAB_DATA.
A run takes several minutes. Seed 0 was the pilot that set the learning rate.
"""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.metrics import roc_auc_score

import rlhf_lab
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown

METHODS = "bradley_terry", "adaptive"
CHARACTERS, VOTES = 450, 60  # the most in an argument; and the votes that are drawn for a prompt
TEXTS = ["prompt", "response_a", "response_b"]
# An update has one prompt's votes, so each of its eight or so arguments is computed once.
SETTINGS = f"""env=chat algo=dpo bfloat16=true algo.lr=3e-3 algo.lora_layers=8 algo.merge=false
    algo.group_by=prompt algo.batch_size={VOTES} env.samples=8 env.max_new_tokens=48 eval.times=0
    env.judge=null threads=1 wandb.mode=disabled"""


def write_files(folder: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Votes on twelve debates, and the experts' verdicts on the other four."""
    source = Path(os.environ["RLHF_LAB_DATA"]) / "argument_experts"
    votes = pd.read_json(source / "votes.jsonl.gz", lines=True)
    truth = pd.read_csv(source / "truth.csv")
    longest = votes[TEXTS[1:]].map(len).max(axis=1)
    held = pd.factorize(truth.debate, sort=True)[0] % 4 == seed % 4
    votes = votes.assign(truth=truth.winner, held=held)[longest <= CHARACTERS]
    pool = votes[~votes.held & (votes.winner != "tie")]
    pool = pool[pool.groupby("prompt").winner.transform("size") >= VOTES]
    train = pool.groupby("prompt").sample(VOTES, random_state=seed).reset_index(drop=True)
    test = votes[votes.held & votes.truth.isin(["a", "b"])].drop_duplicates(TEXTS)
    test = test.assign(winner=test.truth, annotator="experts")
    for name, part in ("votes", train), ("truth", test):
        columns = part[[*TEXTS, "winner", "annotator"]]
        columns.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    return train, test


def measure(method: str, seed: int) -> Measures:
    with TemporaryDirectory() as folder:
        train, test = write_files(Path(folder), seed)
        files = f"env.path={folder}/votes.jsonl", f"env.test_path={folder}/truth.jsonl"
        own = f"reward_model={method}", f"seed={seed}", f"hydra.run.dir={folder}/run"
        began = time.process_time()
        run = rlhf_lab.train([*SETTINGS.split(), *files, *own])
        labels = pd.read_json(run.folder / "labels.jsonl", lines=True).set_index("row")
    known = train[train.truth.isin(["a", "b"])]
    wrong = known.winner != known.truth
    longer = test.response_b.str.len() > test.response_a.str.len()
    row = {"votes": run.labels, "pairs": len(test)}
    row |= {"accuracy": run.score, "longer_wins": (longer == (test.truth == "b")).mean()}
    row |= {"wrong": wrong.mean(), "estimated": run.noise_rate_estimated}
    row |= {"auroc": roc_auc_score(wrong, labels.p_wrong[known.index])}
    row |= {key: run[key] for key in ("kl", "length", "base_length")}
    return row | {"cpu_seconds": round(time.process_time() - began)}


def cases(results: Results) -> Iterator[Case]:
    for seed in 1, 2, 3:
        for method in METHODS:
            yield Case(method, seed, partial(measure, method))


def accuracy(results: Results) -> str:
    lines = {
        "plain DPO": results.values("bradley_terry", "accuracy"),
        "`adaptive`": results.values("adaptive", "accuracy"),
        "the longer text": results.values("adaptive", "longer_wins"),
    }
    rows = (
        [name, ", ".join(f"{each:.3f}" for each in found), f"{fmean(found):.3f}"]
        for name, found in lines.items()
        if found
    )
    return markdown(["Picked by", "Accuracy by seed", "Mean"], rows)


TABLES = [accuracy]
