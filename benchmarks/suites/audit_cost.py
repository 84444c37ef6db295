"""The audit's time and memory. It needs pandas, and the data sets in RLHF_LAB_DATA."""

import json
import sys
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.processes import timed
from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from benchmarks.suites._audit_sets import COLUMNS, DATA, consensus_pairs, flipped
from rlhf_lab.auditing.command import ENCODER


def first(folder: Path) -> Measures:
    """2,300 rows of about HH-RLHF's size with an empty cache.

    Each prompt is a conversation of DailyDialog. The responses are consensus pairs of
    argument_votes, numbered so that none recurs, and a fifth of the labels is flipped.
    """
    with zipfile.ZipFile(DATA / "dailydialog/data.zip") as archive:
        talks = [one["turns"] for one in json.loads(archive.read("data/dialogues.json"))]
    roles = {"user": "Human", "system": "Assistant"}
    said = ("".join(f"\n\n{roles[t['speaker']]}: {t['utterance']}" for t in talk) for talk in talks)
    rows, _ = flipped(consensus_pairs().sample(2300, random_state=1), 0.2, 1)
    rows["prompt"] = list(dict.fromkeys(said))[: len(rows)]
    for side in "response_a", "response_b":
        rows[side] += [f" ({at})" for at in range(len(rows))]
    rows.to_json(path := folder / "rows.jsonl", orient="records", lines=True)
    return _command(folder, path)


def million(folder: Path) -> Measures:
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
    return _command(
        folder, folder / "votes.csv", "--propose", "100", "--encoder", folder / "encoder"
    )


def _command(folder: Path, *words: str | Path) -> Measures:
    program, cache = Path(sys.executable).with_name("rlhf-lab"), str(folder / "cache")
    return timed([program, "audit", *words, "--out", folder / "out"], {"RLHF_LAB_CACHE": cache})


def _in_scratch(case: Callable[[Path], Measures], seed: int) -> Measures:
    with TemporaryDirectory() as folder:
        return case(Path(folder))


def cases(results: Results) -> Iterator[Case]:
    for case in first, million:
        yield Case(case.__name__, 1, partial(_in_scratch, case))


def cost(results: Results) -> str:
    names = {
        "first": "2,300 rows of about HH-RLHF's size, with an empty cache",
        "million": "A million votes on 200,000 pairs of short texts; one layer of the encoder",
    }
    rows = (
        [
            names[case],
            *(f"{results.one(case, 1)[key]:,.0f}" for key in ("cpu_seconds", "megabytes")),
        ]
        for case in results.cases
    )
    return markdown(["Input", "CPU seconds", "Peak MB"], rows)


TABLES = [cost]
