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
from rlhf_lab.data.checks.gathering import as_table, checks_among, with_checks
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


class VotesEnv(DatasetEnv):
    """A file's votes: `train` numbers those of `file`, and `test` those of `test_file`.

    Checks of held-out pairs are in `test_checks`, so that `test` is the same with them and without.
    """

    score_name = "accuracy"

    def __init__(
        self, columns: Mapping, path: str, test_path: str | None, checked: str | None
    ) -> None:
        self.path = path
        file = read_text_preferences(path, columns)
        self.file = self.test_file = file if checked is None else with_checks(file, checked)[0]
        self.annotators = self.file.votes.names
        self.checks_used = as_table(self.file.votes) if checked else ()
        if test_path is not None:
            self.idle_settings = ("test_share",)
            self.test_file = read_text_preferences(test_path, columns)

    def split(self, share: float, unusable: dict[str, np.ndarray]) -> np.ndarray:
        """Sets `train` and `test`, and returns the usable votes. `unusable` masks more, by reason.

        Where the two files are one, that `share` of its prompts is held out.
        """
        file, test_file = self.file, self.test_file
        reasons = {
            "with no answer": np.isnan(file.votes.label),
            "with identical responses": np.equal(*file.sides[file.votes.row].T),
        }
        kept, dropped = np.ones(len(file.votes.row), bool), {}
        for reason, where in (reasons | unusable).items():
            dropped[f"dropped {reason}"] = int((kept & where).sum())
            kept &= ~where
        usable, rows = np.flatnonzero(kept), file.votes.row[kept]
        if test_file is file:
            held = _held_out(file, share)[rows]
            test = usable[held]
        else:
            tested = {_pair(test_file, row) for row in range(len(test_file.sides))}
            held = np.array([_pair(file, row) in tested for row in rows], bool)
            test = test_file.votes.answered()
        votes = test_file.votes
        self.train, test = usable[~held], test[votes.label[test] != 0.5]
        self.test, self.test_checks = test[~checks_among(votes)[test]], test[votes.checked[test]]
        counts = {"to train on": len(self.train), "held out": int(held.sum())} | dropped
        account = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        log.info(f"{Path(self.path).name} has {len(file.votes.row):,} votes: {account}.")
        if not (len(self.train) and len(self.test)):
            raise LabError(
                f"{self.path} has too few usable votes to train on some and test on others."
            )
        return usable

    def test_votes(self, count: int | None, seed: int) -> np.ndarray:
        return np.array(sample(self.test.tolist(), count, Stream(seed)))


class PreferenceEnv(VotesEnv):
    """An observation is a prompt and two responses, and the action says which is better.

    The reward is learned from the file's votes, as in Stiennon et al. (2020), "Learning to
    summarize from human feedback".

    Args:
        encoder: The reward model's encoder, whose `max_tokens` decides what is cut.
        columns: Names and spellings, where they are not the usual ones.
        path: Anything that `Preferences.load` takes by name.
    """

    task = "preferences"

    def __init__(
        self,
        encoder: EncoderChoice,
        columns: Mapping,
        path: str,
        test_path: str | None = None,
        test_share: Fraction = 0.2,
        clean: Natural = 0,
        checked: str | None = None,
    ) -> None:
        super().__init__(columns, path, test_path, checked)
        self.max_tokens, self.clean = encoder.max_tokens, clean
        alike, long = self._as_read(encoder)
        reason = f"whose responses are the same in the {self.max_tokens} tokens that are read"
        usable = self.split(test_share, {reason: alike})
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
        right, tied = self._picks(act, self.test_votes(episodes, seed))
        found = {"eval/score": right, "eval/tie_rate": tied}
        if len(self.test_checks):
            found["eval/check_score"] = self._picks(act, self.test_checks[:episodes])[0]
        return found

    def _picks(self, act: Actor, votes: np.ndarray) -> tuple[float, float]:
        """The shares that agree with these votes, and that are ties."""
        batches = np.array_split(votes, math.ceil(len(votes) / EVALUATION_BATCH))
        picks = np.concatenate(
            [act(pack(self._observations(self.test_file, b)))[:, 0] for b in batches]
        )
        right = np.where(picks == 2, 0.5, picks == self.test_file.votes.label[votes].round())
        return float(right.mean()), float((picks == 2).mean())

    def _as_read(self, encoder: EncoderChoice) -> tuple[np.ndarray, np.ndarray]:
        """For each vote: whether the encoder reads both responses alike, and whether it is cut."""
        file = self.file
        prompts, responses = ([file.texts.content(at) for at in part] for part in file.parts.T)
        kept = [cut_prompt(text, self.max_tokens) for text in prompts]
        answers = [cut(text, self.max_tokens) for text in responses]
        digests, long = tokens_read(encoder, kept, answers)
        long |= [
            (p, r) != (k, a) for p, r, k, a in zip(prompts, responses, kept, answers, strict=True)
        ]
        sides = file.sides[file.votes.row]
        return digests[sides[:, 0]] == digests[sides[:, 1]], long[sides].any(1)

    def _observations(self, file: TextPreferences, votes: np.ndarray) -> list[Content]:
        size = self.max_tokens
        return [
            side_by_side([cut_prompt(prompt, size), cut(a, size), cut(b, size)])
            for prompt, a, b in map(file.contents, file.votes.row[votes])
        ]


def groups_of(file: TextPreferences) -> tuple[list[str], bool]:
    """A digest of each row's prompt, or of its pair if prompts are few; and whether they are."""
    rows = range(len(file.sides))
    groups = [digest(file.row(row)[0] or _pair(file, row)) for row in rows]
    if few := len(set(groups)) < LEAST_PROMPTS:
        groups = [digest(_pair(file, row)) for row in rows]
    return groups, few


def _held_out(file: TextPreferences, share: float) -> np.ndarray:
    """For each row. By its text alone, so that all runs agree and repeats stay together."""
    groups, few = groups_of(file)
    if few:
        log.warning("There are too few prompts to hold some out, so pairs are held out instead.")
    distinct = sorted(set(groups))
    held = set(distinct[: math.ceil(share * len(distinct))])
    return np.array([group in held for group in groups])


def _pair(file: TextPreferences, row: int) -> tuple[str, ...]:
    prompt, *responses = file.row(row)
    return prompt, *sorted(responses)
