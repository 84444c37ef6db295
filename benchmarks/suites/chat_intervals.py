"""Whether the intervals of a chat run hold the whole file's figure, on samples of real votes.

It needs the sets below in RLHF_LAB_DATA, and no model: the longer response stands for a tuned
model's pick, and a vote for b for a judge's verdict on a tuned reply.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.store import Measures, Results
from benchmarks.suite import Case, markdown
from rlhf_lab.core.intervals import grouped_interval
from rlhf_lab.core.win_rate import length_controlled

SETS = "llmbar", "argument_experts", "argument_votes"
DRAWS, SHARE, BATTLES = 200, 0.1, 32  # a run's share, and the battles of a small file


def measure(name: str, seed: int) -> Measures:
    votes = pd.read_json(Path(os.environ["RLHF_LAB_DATA"], name, "votes.jsonl.gz"), lines=True)
    votes = votes[votes.winner.isin(["a", "b"])]
    wins, prompt = (votes.winner == "b").to_numpy(float), pd.factorize(votes.prompt)[0]
    longer_by = (votes.response_b.str.len() - votes.response_a.str.len()).to_numpy()
    hits, rng = (np.sign(longer_by * (wins - 0.5)) + 1) / 2, np.random.default_rng(seed)
    of_prompt = [np.flatnonzero(prompt == one) for one in range(prompt.max() + 1)]

    def controlled(rows: np.ndarray) -> tuple[float, float, float]:
        return length_controlled(wins[rows], longer_by[rows], rows < 0, np.arange(len(rows)))

    many = rng.permutation(len(wins))[:5000]
    truths = {"score": hits.mean(), "win_rate": wins.mean(), "controlled": controlled(many)[0]}
    found: dict[str, list[tuple[float, float]]] = {key: [] for key in truths}
    for _ in range(DRAWS):
        drawn = rng.integers(len(of_prompt), size=int(np.ceil(SHARE * len(of_prompt))))
        held = np.concatenate([of_prompt[one] for one in drawn])
        found["score"].append(grouped_interval(hits[held], prompt[held]))
        battles = rng.integers(len(wins), size=BATTLES)
        found["win_rate"].append(grouped_interval(wins[battles], np.arange(BATTLES)))
        found["controlled"].append(controlled(battles)[1:])
    measures: Measures = {"prompts": len(drawn)}
    for key, intervals in found.items():
        low, high = np.array(intervals).T
        measures[key] = [np.mean((low <= truths[key]) & (truths[key] <= high)), np.mean(high - low)]
    return measures


def cases(results: Results) -> Iterator[Case]:
    for name in SETS:
        yield Case(name, 1, partial(measure, name))


def coverage(results: Results) -> str:
    rows = (
        [f"`{name}`", found["prompts"]]
        + ["{:.0%} ({:.2f})".format(*found[key]) for key in ("score", "win_rate", "controlled")]
        for name in results.cases
        for found in results.of(name).values()
    )
    return markdown(["Set", "Held-out prompts", "Score", "Win rate", "At equal length"], rows)


TABLES = [coverage]
