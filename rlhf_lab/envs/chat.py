"""A file of preferences to tune a chat model on."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.intervals import grouped_interval
from rlhf_lab.core.records import Corpus, Segments
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count, Fraction, Natural, Positive
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.opinions import Opinions
from rlhf_lab.data.preferences.base import TextPreferences
from rlhf_lab.envs.text import digest, sample_exactly
from rlhf_lab.envs.text_preferences import VotesEnv, groups_of
from rlhf_lab.text.chat import Content


class Chat(VotesEnv):
    """A file's votes, and the Hugging Face model to tune on them.

    Texts can be long, so they stay in the file, and everything else refers to them by number. A
    *side* is a prompt with one of its responses.

    Args:
        columns: Names and spellings, where they are not the usual ones.
        path: Anything that `Preferences.load` takes by name.
        judge: A reward model or a language model that compares them; None: no win rate.
        opinion: `scores`, `judge` and `judge_url`: a second opinion on the votes to train on.
    """

    task = "chat"
    advice: ClassVar[dict[str, str]] = {
        "algo": "Use algo=dpo, or algo=reward for a reward model.",
        "reward_model": "Use reward_model=adaptive, or bradley_terry to believe every label.",
    }

    def __init__(
        self,
        columns: Mapping,
        model: str,
        path: str,
        test_path: str | None = None,
        test_share: Fraction = 0.1,
        checked: str | None = None,
        max_tokens: Count = 1024,
        samples: Natural = 200,
        max_new_tokens: Count = 128,
        temperature: Positive = 0.7,
        judge: str | None = None,
        judge_url: str | None = None,
        opinion: dict[str, Any] | None = None,
    ) -> None:
        if judge == model and judge_url is None:
            raise LabError(f"env.judge={judge} is the model that is tuned. Name another, or null.")
        self.columns, self.opinions = columns, Opinions(**opinion or {})
        if self.opinions.judge_url and not self.opinions.judge:
            raise LabError("env.opinion.judge_url needs env.opinion.judge, the model's name there.")
        self.model, self.max_tokens = model, max_tokens
        self.judge, self.judge_url = judge, judge_url
        self.replies, self.max_new_tokens, self.temperature = samples, max_new_tokens, temperature
        super().__init__(columns, path, test_path, checked)
        file, votes = self.file, self.file.votes
        self.split(test_share, {})
        data: list[object] = [
            (f.texts.stored, f.parts[f.sides].tolist(), f.votes.label.tolist())
            for f in (file, self.test_file)
        ]
        data += [(votes.names, votes.annotator.tolist(), votes.checked.tolist())]
        self.spec = replace(file.spec, task="chat", data_sha256=digest(data))

    def corpus(self, simulated: bool) -> Corpus:
        return self.file.votes.corpus(self.train, self.file.sides, self._items, 0, simulated)

    def evaluate(
        self, act: Callable[[np.ndarray], Any], episodes: int | None, seed: int
    ) -> dict[str, float]:
        """Agreement with the held-out votes that take a side, and apart from them with the checks.

        `act` scores `test_file`'s sides by each of its rules, in a dict. The rule `score` gets an
        interval.
        """
        file, found = self.test_file, {}
        sets = {
            "eval/": self.test_votes(episodes, seed),
            "eval/check_": self.test_checks[:episodes],
        }
        pairs = {name: file.sides[file.votes.row[votes]] for name, votes in sets.items()}
        sides = np.unique(np.concatenate([*pairs.values()]))
        rules = act(sides) | {"longer_score": _lengths(file, sides)}
        for name, votes in sets.items():
            a, b = np.searchsorted(sides, pairs[name]).T
            for rule, scores in rules.items() if len(votes) else ():
                hits = self.hits(votes, scores[b] - scores[a])
                found[name + rule] = float(hits.mean())
                if rule == "score":
                    found[f"{name}score_low"], found[f"{name}score_high"] = self.interval(
                        votes, hits
                    )
                    found[f"{name}count"] = len(votes)
        return found

    def hits(self, votes: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Whether margins in favour of b agree with these held-out votes. A 0 counts half."""
        return (np.sign(margins * (self.test_file.votes.label[votes] - 0.5)) + 1) / 2

    def interval(self, votes: np.ndarray, hits: np.ndarray) -> tuple[float, float]:
        """For their mean on other prompts. Votes on one prompt are not independent."""
        return grouped_interval(hits, self._groups[self.test_file.votes.row[votes]])

    @cached_property
    def _groups(self) -> np.ndarray:
        return np.unique(groups_of(self.test_file)[0], return_inverse=True)[1]

    def test_prompts(self, seed: int) -> list[Content]:
        """Those to sample replies to. Where there are too few, they come round again."""
        file = self.test_file
        distinct = np.unique(file.parts[file.sides[file.votes.row[self.test], 0], 0]).tolist()
        return [*map(file.texts.content, sample_exactly(distinct, self.replies, Stream(seed)))]

    def _items(self, rows: np.ndarray) -> Segments:
        """Each side has its row as its id, and its length in characters as its action."""
        action = torch.from_numpy(_lengths(self.file, self.file.sides[rows]))[..., None]
        ids = torch.from_numpy(rows)[:, None].expand(-1, 2)
        return Segments(action[..., :0], action, torch.ones_like(action, dtype=torch.bool), ids)


def _lengths(file: TextPreferences, sides: np.ndarray) -> np.ndarray:
    """Of their responses, in characters."""
    distinct, places = np.unique(file.parts[sides, 1], return_inverse=True)
    return np.array([len(file.texts[at]) for at in distinct.tolist()])[places]
