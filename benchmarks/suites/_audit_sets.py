"""The real data sets of the audit's benchmark, each with the true answer for every row."""

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlhf_lab.auditing.command import ENCODER, MAX_TOKENS, read_source
from rlhf_lab.auditing.predictions import predict
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.file_votes import FileVotes
from rlhf_lab.data.mapping import Arguments
from rlhf_lab.text.encoder import EncoderChoice
from rlhf_lab.votes.checks import UNCHECKED, Checks, Round
from rlhf_lab.votes.estimate import Estimator, NoiseEstimate, p_wrong
from rlhf_lab.votes.proposals import Aim, propose
from rlhf_lab.votes.table import NO_SIDE

DATA = Path(os.environ.get("RLHF_LAB_DATA", ""))
CHECKS = 100
COLUMNS = ["prompt", "response_a", "response_b", "winner", "annotator"]


class RealSet:
    """The audit's own steps, taken one by one, so that its models are fitted only once.

    `answers` has the true one for each row, and is empty where that is not known.
    """

    def __init__(self, source: Any, answers: pd.Series) -> None:
        self.votes = votes = FileVotes(read_source(source, Arguments()))
        self.table, given = votes.table.counted, answers.fillna("tie").tolist()
        self.truth = np.array([votes.choice_in(row, given[row]) for row in votes.rows])
        self.scored = self.truth[self.table.item] != NO_SIDE
        self.wrong = self.truth[self.table.item] != self.table.choice
        self.rate, self.seed = float(self.wrong[self.scored].mean()), 0

    @cached_property
    def estimator(self) -> Estimator:
        encoder, rng = EncoderChoice(ENCODER, max_tokens=MAX_TOKENS), Stream(self.seed, "audit")
        return Estimator(self.votes.table, predict(self.votes, encoder, {}, self.seed, rng, True))

    @cached_property
    def unchecked(self) -> NoiseEstimate:
        return self.estimator.given(Checks.among(self.votes.table))

    @cached_property
    def before_checks(self) -> np.ndarray:
        return self.estimator.predictions(self.unchecked.checks)

    def proposed(self, seed: int, aim: Aim = "rate") -> Checks:
        """What `--propose 100` picks, in one round, answered with the truth."""
        rng, tally = Stream(seed, "audit.round1"), self.table.tally
        return self._answered(
            *propose(CHECKS, tally, self.before_checks, tally.sum(1) > 0, aim, rng)
        )

    def at_random(self, seed: int) -> Checks:
        voted = np.flatnonzero(self.table.tally.any(1))
        return self._answered(
            np.random.default_rng(seed).permutation(voted)[:CHECKS], 1 / len(voted)
        )

    def auroc(self, chances: np.ndarray, checks: Checks) -> float:
        """For wrong votes, on the items that were not checked."""
        from sklearn.metrics import roc_auc_score

        kept = self.scored & ~checks.checked[self.table.item]
        return float(roc_auc_score(self.wrong[kept], p_wrong(chances, self.table)[kept]))

    def _answered(self, items: np.ndarray, picks: np.ndarray | float) -> Checks:
        answer, chance = np.full(len(self.truth), UNCHECKED), np.zeros(len(self.truth))
        answer[items], chance[items] = self.truth[items], np.minimum(picks * len(items), 1)
        return Checks.of(answer, Round(chance, self.table.tally.sum(1) > 0, chance < 0))


def table(name: str, truth: str = "truth.csv") -> tuple[pd.DataFrame, pd.DataFrame]:
    votes = pd.read_json(DATA / name / "votes.jsonl.gz", lines=True, dtype=False)
    return votes, pd.read_csv(DATA / name / truth)


def consensus_pairs() -> pd.DataFrame:
    """Each pair of argument_votes once, with the consensus for its label."""
    votes, consensus = table("argument_votes", "consensus.csv")
    pair = SETS["argument_votes"]().votes.item
    pairs = votes.assign(winner=consensus.winner, annotator="", pair=pair)
    return pairs.query("winner in ['a', 'b']").drop_duplicates("pair")[COLUMNS]


def flipped(pairs: pd.DataFrame, rate: float, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    wrong = np.random.default_rng(seed).random(len(pairs)) < rate
    return pairs.assign(
        winner=pairs.winner.mask(wrong, pairs.winner.map({"a": "b", "b": "a"}))
    ), wrong


def _votes(name: str, truth: str = "truth.csv") -> Callable[[], RealSet]:
    path = DATA / name / "votes.jsonl.gz"
    return lambda: RealSet(path, pd.read_csv(path.with_name(truth)).iloc[:, 1])


def _delivery() -> RealSet:
    gap = pd.read_csv(DATA / "delivery/truth.csv").return_b_minus_a
    return RealSet(DATA / "delivery/preferences.npz", np.sign(gap).map({-1: "a", 1: "b"}))


def _door() -> RealSet:
    return RealSet(DATA / "door/preferences.npz", pd.read_csv(DATA / "door/truth.csv").winner)


def _pandalm() -> RealSet:
    """GPT-3.5's verdicts, against the majority of three people."""
    names = "testset-v1.json", "gpt-3.5-turbo-testset-v1.json"
    pairs, said = (pd.DataFrame(json.loads((DATA / "pandalm" / n).read_bytes())) for n in names)
    pairs = pairs.merge(said[["idx", "gpt_result"]], on="idx")
    votes = pairs[["instruction", "input"]].assign(
        response_a=pairs.response1.astype(str),
        response_b=pairs.response2.astype(str),
        winner=pairs.gpt_result.map({"1": "a", "2": "b", "Tie": "tie"}),
    )
    people = pairs[["annotator1", "annotator2", "annotator3"]].mode(axis=1)[0]
    return RealSet(votes, people.map({1: "a", 2: "b"}))


def _hausa() -> RealSet:
    """Keyword rules' labels, against people's."""
    folder = DATA / "hausa_newsclass"
    truth = pd.read_csv(folder / "train_clean.tsv", sep="\t").label
    return RealSet(folder / "train_clean_noisy_labels.tsv", truth)


SETS: dict[str, Callable[[], RealSet]] = {
    "llmbar": _votes("llmbar"),
    "argument_experts": _votes("argument_experts"),
    "delivery": _delivery,
    "argument_votes": _votes("argument_votes", "consensus.csv"),
    "door": _door,
    "pandalm": _pandalm,
    "sentiment_crowd": _votes("sentiment_crowd"),
    "hausa_topics": _hausa,
}
