"""The audit's time and memory: `python benchmarks/audit_cost.py CASE [--release FOLDER]`."""

import argparse
import json
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from audit_sets import COLUMNS, DATA, consensus_pairs, flipped, table
from sklearn.metrics import roc_auc_score

from benchmarks import ROOT
from benchmarks.processes import timed
from rlhf_lab.auditing.command import ENCODER


def first(folder: Path, release: Path | None = None) -> None:
    """2,300 rows of about HH-RLHF's size with an empty cache, and then by another release.

    Each prompt is a conversation of DailyDialog. The responses are consensus pairs of
    argument_votes, numbered so that none recurs, and a fifth of the labels is flipped.
    """
    with zipfile.ZipFile(DATA / "dailydialog/data.zip") as archive:
        talks = [one["turns"] for one in json.loads(archive.read("data/dialogues.json"))]
    roles = {"user": "Human", "system": "Assistant"}
    said = ("".join(f"\n\n{roles[t['speaker']]}: {t['utterance']}" for t in talk) for talk in talks)
    rows, wrong = flipped(consensus_pairs().sample(2300, random_state=1), 0.2, 1)
    rows["prompt"] = list(dict.fromkeys(said))[: len(rows)]
    for side in "response_a", "response_b":
        rows[side] += [f" ({at})" for at in range(len(rows))]
    rows.to_json(path := folder / "rows.jsonl", orient="records", lines=True)
    for name, code in {"now": ROOT, "release": release}.items():
        if code:
            _command(folder / name, path, code=code)
            p_wrong = pd.read_csv(folder / name / "out/labels.csv").p_wrong
            print(f"  {name}: AUROC {roc_auc_score(wrong, p_wrong):.4f}", flush=True)


def again(folder: Path) -> None:
    """The command on llmbar with an empty cache, and then with checks."""
    path, (_, truth) = DATA / "llmbar/votes.jsonl.gz", table("llmbar")
    _command(folder, path, "--propose", "100")
    lines = pd.read_csv(folder / "out/to_check.csv")
    lines.assign(winner=truth.winner[lines.row].to_numpy()).to_csv(folder / "checks.csv")
    _command(folder, path, "--checked", folder / "checks.csv")


def million(folder: Path) -> None:
    """A million votes by 1,000 annotators, five on each pair of 100,000 short texts.

    It is for memory, so the encoder keeps its width but has only its first layer.
    """
    from transformers import AutoModel, AutoTokenizer

    AutoModel.from_pretrained(ENCODER, num_hidden_layers=1).save_pretrained(folder / "encoder")
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(folder / "encoder")
    rng = np.random.default_rng(0)
    words = np.array(
        ["good", "fine", "clear", "kind", "plain", "long", "odd", "vague", "rude", "wrong"]
    )
    drawn = rng.integers(0, 10, (100_000, 3))
    texts = np.array([f"{' '.join(words[own])} {at}" for at, own in enumerate(drawn)], object)
    sides = rng.integers(0, len(texts), (200_000, 2)).repeat(5, 0)
    second = (np.diff(drawn.sum(1)[sides])[:, 0] < 0) ^ (rng.random(len(sides)) < 0.2)
    cells = (
        "Say it.",
        *texts[sides].T,
        np.where(second, "b", "a"),
        rng.integers(0, 1000, len(sides)),
    )
    pd.DataFrame(dict(zip(COLUMNS, cells, strict=True))).to_csv(folder / "votes.csv", index=False)
    _command(folder, folder / "votes.csv", "--propose", "100", "--encoder", folder / "encoder")


def _command(folder: Path, *words: str | Path, code: Path = ROOT) -> None:
    program = Path(sys.executable).with_name("rlhf-lab")
    variables = {"RLHF_LAB_CACHE": str(folder / "cache"), "PYTHONPATH": str(code)}
    cost = timed([program, "audit", *words, "--out", folder / "out"], variables)
    print(f"  {cost['cpu_seconds']:.0f} CPU seconds, {cost['megabytes']:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("case", choices=["first", "again", "million"])
    parser.add_argument("--release", type=Path, help="for first: a checkout to compare with")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if arguments.case == "first":
            first(Path(scratch), arguments.release)
        else:
            {"again": again, "million": million}[arguments.case](Path(scratch))
