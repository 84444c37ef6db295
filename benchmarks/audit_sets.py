"""The real data sets of the audit's benchmark, each with the true answer for every row."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlhf_lab import fit_reward
from rlhf_lab.auditing.checks import Checks
from rlhf_lab.auditing.classes import Classes, ClassVotes
from rlhf_lab.auditing.command import ENCODER, MAX_TOKENS, read_source
from rlhf_lab.auditing.comparisons import Comparisons
from rlhf_lab.auditing.inference import propose
from rlhf_lab.auditing.judgement import Assessment, assess, checked_model, with_checks
from rlhf_lab.auditing.poll import NO_SIDE
from rlhf_lab.auditing.predictions import predict
from rlhf_lab.core.rng import Stream
from rlhf_lab.data.mapping import Arguments
from rlhf_lab.data.preferences.votes import Votes
from rlhf_lab.denoisers.checked import CheckedModel
from rlhf_lab.text.encoder import EncoderChoice

DATA = Path(os.environ["RLHF_LAB_DATA"])
CHECKS = 100
REWARDS = "adaptive", "bradley_terry", "truth"  # the last is Bradley-Terry on the true labels
COLUMNS = ["prompt", "response_a", "response_b", "winner", "annotator"]


@dataclass
class RealSet:
    """The audit's own steps, taken one by one, so that the reward model is fitted only once."""

    source: Any
    answers: pd.Series  # the true one for each row; empty where it is not known

    def __post_init__(self) -> None:
        self.file = file = read_source(self.source, Arguments())
        self.grouped = ClassVotes(file) if isinstance(file, Classes) else Comparisons(file)
        self.ballots, answers = self.grouped.ballots, self.answers.fillna("tie").tolist()
        self.truth = np.array([self.grouped.choice_in(r, answers[r]) for r in self.grouped.rows])
        self.scored = self.truth[self.ballots.item] != NO_SIDE
        self.wrong = self.truth[self.ballots.item] != self.ballots.choice
        self.rate = float(self.wrong[self.scored].mean())

    @cached_property
    def predicted(self) -> Any:
        encoder = EncoderChoice(ENCODER, max_tokens=MAX_TOKENS)
        return predict(self.file, self.grouped, encoder, 0, Stream(0, "audit"), keep=True)

    @cached_property
    def unchecked(self) -> Assessment:
        return assess(self.ballots, self.predicted, Checks.none())

    @cached_property
    def model(self) -> CheckedModel:
        return checked_model(self.ballots, self.predicted)

    @cached_property
    def before_checks(self) -> np.ndarray:
        return checked_model(self.ballots, self.predicted).posterior().double().numpy()

    def proposed(self, seed: int) -> Checks:
        """What `--propose 100` picks, in one round, answered with the truth."""
        rng = Stream(seed, "audit.round1")
        items, chances = propose(CHECKS, self.ballots, self.before_checks, Checks.none(), rng)
        return Checks(items, self.truth[items], np.ones_like(items), chances)

    def at_random(self, seed: int) -> Checks:
        voted = np.flatnonzero(self.ballots.tally.any(0))
        items = np.random.default_rng(seed).permutation(voted)[:CHECKS]
        return Checks(
            items, self.truth[items], np.ones_like(items), np.full(len(items), 1 / len(voted))
        )

    def audited(self, checks: Checks) -> Assessment:
        return with_checks(self.unchecked, self.ballots, self.model, checks)

    def trained(self, seed: int, which: Sequence[str] = REWARDS) -> dict[str, list[float]]:
        """How often each reward agrees with the truth: on unchecked training pairs, and on new."""
        assert not isinstance(self.file, Classes)
        grouped, votes, rng = self.grouped, self.file.votes, np.random.default_rng(seed)
        held, rest = np.split(rng.permutation(len(self.truth)), [len(self.truth) // 5])
        meanings = {"a": 0.0, "b": 1.0, "tie": 0.5}
        truth = np.array(
            [meanings[grouped.answer(*x)] for x in zip(grouped.rows, self.truth, strict=True)]
        )
        kept, checked = np.flatnonzero(np.isin(grouped.item, rest)), rest[:CHECKS]
        label = [*votes.label[kept], *truth[checked]]
        names = [*(votes.names[at] for at in votes.annotator[kept]), *["checks"] * CHECKS]
        rows, scores = [*votes.row[kept], *grouped.rows[checked]], {}
        scored = [items[truth[items] != 0.5] for items in (rest[CHECKS:], held)]
        given = {
            "adaptive": Votes.of(rows, label, names, [False] * len(kept) + [True] * CHECKS),
            "bradley_terry": Votes.of(rows, label, names),
            "truth": Votes.of(grouped.rows[rest], [*truth[rest]], [""] * len(rest)),
        }
        for name in which:
            data = replace(self.file, votes=given[name])
            method = "bradley_terry" if name == "truth" else name
            rounds = 3 if len(data.votes.row) > 10_000 else None
            encoder = {"reward_format": "pair"} if data.spec.text else None
            reward = fit_reward(data, method, seed, rounds=rounds, encoder=encoder)
            logits = reward.net.all_logits(self.file.segments(grouped.rows))
            right = (logits.mean(0).diff().flatten() > 0).numpy() == truth
            scores[name] = [round(float(right[items].mean()), 3) for items in scored]
        return scores


def table(name: str, truth: str = "truth.csv") -> tuple[pd.DataFrame, pd.DataFrame]:
    votes = pd.read_json(DATA / name / "votes.jsonl.gz", lines=True, dtype=False)
    return votes, pd.read_csv(DATA / name / truth)


def consensus_pairs() -> pd.DataFrame:
    """Each pair of argument_votes once, with the consensus for its label."""
    votes, consensus = table("argument_votes", "consensus.csv")
    pair = SETS["argument_votes"]().grouped.item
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
