"""DPO of SmolLM2-135M-Instruct on crowd workers' votes, scored against experts' ratings.

It needs `argument_experts` in RLHF_LAB_DATA. Repeating the command goes on where it stopped.
"""

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

import rlhf_lab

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
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in ("votes", train), ("truth", test):
        columns = part[[*TEXTS, "winner", "annotator"]]
        columns.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    return train, test


def measure(folder: Path, seed: int, method: str) -> dict[str, Any]:
    record = folder / f"{method}.json"
    if not record.exists():
        train, test = write_files(folder, seed)
        files = f"env.path={folder / 'votes.jsonl'}", f"env.test_path={folder / 'truth.jsonl'}"
        own = f"reward_model={method}", f"seed={seed}", f"hydra.run.dir={folder / method}"
        began = time.process_time()
        run = rlhf_lab.train([*SETTINGS.split(), *files, *own])
        labels = pd.read_json(run.folder / "labels.jsonl", lines=True).set_index("row")
        known = train[train.truth.isin(["a", "b"])]
        wrong = known.winner != known.truth
        longer = test.response_b.str.len() > test.response_a.str.len()
        row = {"seed": seed, "method": method, "votes": run.labels, "pairs": len(test)}
        row |= {"accuracy": run.score, "longer_wins": (longer == (test.truth == "b")).mean()}
        row |= {"wrong": wrong.mean(), "estimated": run.noise_rate_estimated}
        row |= {"auroc": roc_auc_score(wrong, labels.p_wrong[known.index])}
        row |= {key: run[key] for key in ("kl", "length", "base_length")}
        row |= {"cpu_seconds": time.process_time() - began}
        record.write_text(json.dumps(row))
    return json.loads(record.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmarks/chat"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="0 was the pilot")
    arguments = parser.parse_args()
    table = pd.DataFrame(
        measure(arguments.out.resolve() / str(seed), seed, method)
        for seed in arguments.seeds
        for method in METHODS
    )
    print(table.round(3).to_string(index=False))
    print(table.drop(columns="seed").groupby("method").mean().round(3).to_string())
