"""A reward model for text, from a file of preferences."""

import logging
import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Actor, DatasetEnv
from rlhf_lab.core.records import Corpus
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Fraction, Natural
from rlhf_lab.data.mapping import Mapping
from rlhf_lab.data.preferences.base import TextPreferences, read_text_preferences
from rlhf_lab.data.preferences.texts import cut, cut_prompt
from rlhf_lab.envs.text import digest, sample
from rlhf_lab.text.chat import Content
from rlhf_lab.text.codec import pack, side_by_side
from rlhf_lab.text.encoder import EncoderChoice
from rlhf_lab.text.pair_encoder import tokens_read

log = logging.getLogger(__name__)

LEAST_PROMPTS = 3  # to hold some out
EVALUATION_BATCH = 256


class PreferenceEnv(DatasetEnv):
    """An observation is a prompt and two responses, and the action says which is better.

    The reward is learned from the file's votes, as in Stiennon et al. (2020), "Learning to
    summarize from human feedback".

    Args:
        encoder: The reward model's encoder, whose `max_tokens` decides what is cut.
        columns: Names and spellings, where they are not the usual ones.
        path: Anything that `Preferences.load` takes by name.
    """

    task = "preferences"
    score_name = "accuracy"

    def __init__(
        self,
        encoder: EncoderChoice,
        columns: Mapping,
        path: str,
        test_path: str | None = None,
        test_share: Fraction = 0.2,
        clean: Natural = 0,
    ) -> None:
        self.max_tokens, self.clean = encoder.max_tokens, clean
        self.file = self.test_file = read_text_preferences(path, columns)
        self.annotators = self.file.votes.names
        usable, long, dropped = self._usable(encoder)
        if test_path is not None:
            self.idle_settings = ("test_share",)
            self.test_file = read_text_preferences(test_path, columns)
        self.train, self.test = split(self.file, self.test_file, usable, dropped, test_share, path)
        if long[usable].any():
            log.warning(
                f"{long[usable].sum():,} of the {len(usable):,} votes that are kept are cut to "
                f"encoder.max_tokens={self.max_tokens}. Oldest turns go first."
            )

        first = self.file.row(self.file.votes.row[self.train[0]])
        shape = pack([side_by_side([cut(text, self.max_tokens) for text in first])]).shape[1:]
        data = [
            (f.texts[:], f.sides.tolist(), f.votes.label.tolist())
            for f in (self.file, self.test_file)
        ]
        self.spec = replace(self.file.spec, obs_shape=shape, data_sha256=digest(data))

    def corpus(self, simulated: bool) -> Corpus:
        pairs = partial(self.file.segments, max_tokens=self.max_tokens)
        return self.file.votes.corpus(self.train, self.file.sides, pairs, self.clean, simulated)

    def evaluate(self, act: Actor, episodes: int | None, seed: int) -> dict[str, float]:
        """Agreement with the held-out votes that take a side. Equal scores count half."""
        votes = np.array(sample(self.test.tolist(), episodes, Stream(seed)))
        batches = np.array_split(votes, math.ceil(len(votes) / EVALUATION_BATCH))
        picks = np.concatenate(
            [act(pack(self._observations(self.test_file, b)))[:, 0] for b in batches]
        )
        right = np.where(picks == 2, 0.5, picks == self.test_file.votes.label[votes].round())
        return {"eval/score": float(right.mean()), "eval/tie_rate": float((picks == 2).mean())}

    def _usable(self, encoder: EncoderChoice) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
        """The votes to use, whether each vote is cut, and how many are dropped for each reason."""
        file = self.file
        prompts, responses = ([file.texts.content(at) for at in part] for part in file.parts.T)
        kept = [cut_prompt(text, self.max_tokens) for text in prompts]
        answers = [cut(text, self.max_tokens) for text in responses]
        digests, long = tokens_read(encoder, kept, answers)
        long |= [
            (p, r) != (k, a) for p, r, k, a in zip(prompts, responses, kept, answers, strict=True)
        ]
        sides = file.sides[file.votes.row]
        unanswered = np.isnan(file.votes.label)
        same = ~unanswered & (sides[:, 0] == sides[:, 1])
        alike = ~unanswered & ~same & (digests[sides[:, 0]] == digests[sides[:, 1]])
        dropped = {
            "with no answer": unanswered,
            "with identical responses": same,
            f"whose responses are the same in the {encoder.max_tokens} tokens that are read": alike,
        }
        counts = {reason: int(where.sum()) for reason, where in dropped.items()}
        return np.flatnonzero(~(unanswered | same | alike)), long[sides].any(1), counts

    def _observations(self, file: TextPreferences, votes: np.ndarray) -> list[Content]:
        size = self.max_tokens
        return [
            side_by_side([cut_prompt(prompt, size), cut(a, size), cut(b, size)])
            for prompt, a, b in map(file.contents, file.votes.row[votes])
        ]


def split(
    file: TextPreferences,
    test_file: TextPreferences,
    usable: np.ndarray,
    dropped: dict[str, int],
    share: float,
    path: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The `usable` votes to train on, and those of `test_file` to score on. It logs the counts.

    Where the two files are one, that `share` of its prompts is held out.
    """
    rows = file.votes.row[usable]
    if test_file is file:
        held = _held_out(file, share)[rows]
        test = usable[held]
    else:
        tested = {_pair(test_file, row) for row in range(len(test_file.sides))}
        held = np.array([_pair(file, row) in tested for row in rows], bool)
        test = test_file.votes.answered()
    train, test = usable[~held], test[test_file.votes.label[test] != 0.5]
    counts = {"to train on": len(train), "held out": int(held.sum())}
    counts |= {f"dropped {reason}": count for reason, count in dropped.items()}
    account = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    log.info(f"{Path(path).name} has {len(file.votes.row):,} votes: {account}.")
    if not (len(train) and len(test)):
        raise LabError(f"{path} has too few usable votes to train on some and test on others.")
    return train, test


def _held_out(file: TextPreferences, share: float) -> np.ndarray:
    """For each row. By its text alone, so that all runs agree and repeats stay together."""
    rows = range(len(file.sides))
    groups = [digest(file.row(row)[0] or _pair(file, row)) for row in rows]
    if len(set(groups)) < LEAST_PROMPTS:
        log.warning("There are too few prompts to hold some out, so pairs are held out instead.")
        groups = [digest(_pair(file, row)) for row in rows]
    distinct = sorted(set(groups))
    held = set(distinct[: math.ceil(share * len(distinct))])
    return np.array([group in held for group in groups])


def _pair(file: TextPreferences, row: int) -> tuple[str, ...]:
    prompt, *responses = file.row(row)
    return prompt, *sorted(responses)
