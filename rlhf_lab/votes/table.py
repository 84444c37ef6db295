"""The one table of votes, for pairs and classes alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rlhf_lab.core.records import Labels
from rlhf_lab.votes.items import distinct, number_items, segment_ids

NO_SIDE = -1  # a tie, or no answer
# Where an annotator's repeats disagree less often than this, they are copies, not second opinions.
COPIES_BELOW = 0.02


@dataclass(frozen=True)
class VoteTable:
    """The arrays have an entry for each vote, but for `ids` and `first`, with one for each item.

    A pair's choice 0 is its side with the lower id.
    """

    item: np.ndarray
    choice: np.ndarray
    lead: np.ndarray  # of that choice over the next: 1, less if soft, 0 for a tie, NaN if no answer
    annotator: np.ndarray
    checked: np.ndarray  # whether the vote is known to be right
    mirrored: np.ndarray  # whether it was shown its pair's sides the other way round
    ids: np.ndarray  # [items, 2] for pairs, and otherwise [items, 1]
    first: np.ndarray  # each item's first vote
    choices: int
    annotators: int
    sided: bool = False  # whether the order in which a pair's sides were shown is known

    @classmethod
    def of(
        cls, ids: np.ndarray, shares: np.ndarray, annotator: np.ndarray, checked: np.ndarray
    ) -> Self:
        """Gathers votes by item.

        Args:
            ids: [votes, 2], the `content_id` of each side as it was shown; or [votes, 1], a text's.
            shares: [votes, choices], as shown: one-hot, soft or even. NaN is no answer.
            annotator: Numbers from 0.
            checked: Whether each vote is known to be right.
        """
        (item, first), mirrored = number_items(ids), ids[:, 0] > ids[:, -1]
        second, top = np.sort(shares, 1)[:, -2:].T
        identical = (ids[:, 0] == ids[:, -1]) & (ids.shape[1] == 2)
        lead = np.where(identical, np.nan, top - second)
        choice = np.where(lead > 0, shares.argmax(1) ^ mirrored, NO_SIDE)
        sizes = shares.shape[1], int(annotator.max()) + 1
        own = item, choice, lead, annotator, checked, mirrored
        return cls(*own, np.sort(ids[first], 1), first, *sizes)

    @classmethod
    def from_labels(cls, labels: Labels) -> Self:
        """A vote for each position of each label, in order. Each word to tag is an item."""
        ids, (count, positions, choices) = segment_ids(labels.items), labels.target.shape
        ids = ids.reshape(count, -1)
        if (positions, choices) != (1, 2) or labels.items.mask.shape[1:-1] != (2,):  # no pairs
            ids = (number_items(ids[:, :1])[0][:, None] * positions + range(positions))[..., None]
        # A denoiser is shown vetted labels as unanswered, so their positions are not known.
        checked = labels.vetted.cpu().numpy().repeat(positions)
        answered = labels.mask.flatten().cpu().numpy() | (checked & (positions == 1))
        shares = labels.target.reshape(-1, choices).double().cpu().numpy()
        who = labels.annotator.cpu().numpy().repeat(positions)
        shares = np.where(answered[:, None], shares, np.nan)
        return cls.of(ids.reshape(len(who), -1), shares, who, checked)

    def __len__(self) -> int:
        return len(self.item)

    @property
    def items(self) -> int:
        return len(self.ids)

    @property
    def pairs(self) -> bool:
        return self.ids.shape[1] == 2

    @property
    def decided(self) -> np.ndarray:
        return self.choice != NO_SIDE

    @cached_property
    def tally(self) -> np.ndarray:
        """[items, choices]: the votes for each."""
        return tally(self.item, self.choice, self.items, self.choices)

    @cached_property
    def repeated(self) -> np.ndarray:
        """Whether the same annotator has cast the same vote before."""
        first, same = distinct(self.item, self.choice + 1, self.annotator, self.checked)
        return self.decided & (first[same] != np.arange(len(self)))

    @cached_property
    def counts(self) -> np.ndarray:
        """Whether a vote is evidence: it takes a side, is not checked, and is no mere copy."""
        first, meeting = distinct(self.annotator, self.item)
        unchecked = np.where(self.checked, NO_SIDE, self.choice)
        own, who = tally(meeting, unchecked, len(first), self.choices), self.annotator[first]
        torn, repeats = np.bincount(who, (own > 0).sum(1) > 1), np.bincount(who, own.sum(1) > 1)
        gives_second_opinions = (torn > COPIES_BELOW * repeats)[self.annotator]
        return (unchecked != NO_SIDE) & (~self.repeated | gives_second_opinions)

    @cached_property
    def counted(self) -> Self:
        """The votes that are evidence, on the same items."""
        return self.subset(self.counts)

    @property
    def evenly_split(self) -> np.ndarray:
        """Whether the vote's choice shares the lead among its item's counted votes."""
        tally = self.counted.tally
        leading = (tally == tally.max(1, keepdims=True)) & (tally > 0)
        return leading[self.item, self.choice] & (leading.sum(1) > 1)[self.item]

    def subset(self, votes: np.ndarray) -> Self:
        columns = "item", "choice", "lead", "annotator", "checked", "mirrored"
        return replace(self, **{name: getattr(self, name)[votes] for name in columns})

    def by_item(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.item, values, self.items)

    def for_items(self, shown: np.ndarray) -> np.ndarray:
        """[votes, choices, ...], as each vote was shown them, to [items, choices, ...]."""
        return _turned(shown[self.first], self.mirrored[self.first])

    def for_votes(self, values: np.ndarray) -> np.ndarray:
        """The reverse."""
        return _turned(values[self.item], self.mirrored)


def tally(item: np.ndarray, choice: np.ndarray, items: int, choices: int) -> np.ndarray:
    """[items, choices]: the votes for each."""
    cells = (item * choices + choice)[choice != NO_SIDE]
    return np.bincount(cells, minlength=items * choices).reshape(items, choices).astype(float)


def _turned(values: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    return np.where(mirrored.reshape(-1, *[1] * (values.ndim - 1)), values[:, ::-1], values)
