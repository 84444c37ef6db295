"""The audit's real sets of text, cut to one vote a pair, with every response embedded once."""

from functools import cache
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from datasets import Dataset

from benchmarks.suites._audit_sets import DATA, SETS
from rlhf_lab.auditing.command import ENCODER, MAX_TOKENS
from rlhf_lab.auditing.features import text_features
from rlhf_lab.core.rng import CPU
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.text.encoder import EncoderChoice, QuickEncoder
from rlhf_lab.votes.table import NO_SIDE

JUDGE = "cross-encoder/ms-marco-MiniLM-L6-v2"


@cache
def encoder() -> QuickEncoder:
    return QuickEncoder(EncoderChoice(ENCODER, max_tokens=MAX_TOKENS), CPU)


@cache
class Pairs:
    """The arrays have an entry for each vote, and go by its sides as they were shown.

    Attributes:
        vote: 1 for b. So is `truth`, which is NO_SIDE where neither is better.
        usable: Whether a draw may take the vote.
        features: [side, feature]: the embedding, the length and the likeness to the prompt.
    """

    def __init__(self, name: str) -> None:
        self.name, real = name, SETS[name.removesuffix("_core")]()
        self.file = file = cast(TextPreferences, real.votes.file)
        self.table = table = real.votes.table
        self.sides, truth = file.sides[file.votes.row], real.truth[table.item]
        self.vote, self.usable = table.choice ^ table.mirrored, table.decided
        self.truth = np.where(truth == NO_SIDE, NO_SIDE, truth ^ table.mirrored)
        self.who = np.array(file.votes.names)[table.annotator]
        self.prompt = file.parts[self.sides[:, 0], 0]
        self.judges = table.decided
        if name == "llmbar_core":
            subset = pd.read_csv(DATA / "llmbar/truth.csv").subset.str.startswith("LLMBar/")
            self.judges = np.char.startswith(self.who, "GPT-4")
            self.usable = self.usable & subset.to_numpy(bool) & ~self.judges

        index = real.votes.for_items(file.sides)
        self.features = torch.tensor(text_features(file, index, encoder(), lambda _: None).totals)
        texts = [(file.texts[prompt], file.texts[response]) for prompt, response in file.parts]
        self.places = {text: side for side, text in enumerate(texts)}
        responses = [response for _, response in texts]
        self.tokens = [ids[1:] for ids in encoder().tokenizer(responses, verbose=False).input_ids]
        self.longer = np.sign(np.diff(np.array([*map(len, responses)])[self.sides])[:, 0])

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One vote on each pair, by the pairs' order."""
        votes = rng.permutation(np.flatnonzero(self.usable))
        return votes[np.unique(self.table.item[votes], return_index=True)[1]]

    def dataset(self, votes: np.ndarray, labels: np.ndarray, **more: Any) -> Dataset:
        texts = zip(*map(self.file.row, self.file.votes.row[votes]), strict=True)
        columns = dict(zip(["prompt", "response_a", "response_b"], texts, strict=True))
        more |= {"winner": winners(labels), "annotator": self.who[votes].tolist()}
        return Dataset.from_dict(columns | more)

    def second_opinion(self, votes: np.ndarray) -> dict[str, Any]:
        """As the trainer takes it: votes that were not drawn or, where there are none, a model."""
        if self.name == "pandalm":
            return {"judge": JUDGE}
        others = self.judges & ~np.isin(np.arange(len(self.table)), votes)
        tally = self.table.for_votes(self.table.subset(others).tally)
        return {"scores": tally[votes].T}


def winners(labels: np.ndarray) -> list[str]:
    return np.array(["a", "b", "tie"])[labels].tolist()  # NO_SIDE is the last
