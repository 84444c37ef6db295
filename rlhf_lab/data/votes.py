"""What preference files of every kind have in common."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import NO_LABEL, TIE, Corpus, Segments

WINNERS = {0.0: "a", 1.0: "b", 0.5: "tie"}


@dataclass(frozen=True)
class Votes:
    """Each array has an entry for each vote. A row of a file can hold several."""

    row: np.ndarray
    label: np.ndarray  # 0: a, 1: b, 0.5: a tie, NaN: no answer
    annotator: np.ndarray  # a place in `names`
    names: Sequence[str]  # "" stands for those that the file does not name

    @classmethod
    def of(cls, row: Sequence[int], label: Sequence[float], annotators: Sequence[str]) -> "Votes":
        names = sorted(set(annotators))
        number = {name: at for at, name in enumerate(names)}
        return cls(np.array(row), np.array(label), np.array([number[a] for a in annotators]), names)


@dataclass(frozen=True)
class Preferences:
    votes: Votes
    sides: np.ndarray  # [rows, 2]: a number for each distinct thing that is compared
    sided: bool  # False where the winner always comes first, as in chosen and rejected
    without: Callable[[Collection[int]], bytes]  # the same file, less these rows

    def answered(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.votes.label))

    def corpus(
        self,
        chosen: np.ndarray,
        pairs: Callable[[np.ndarray], Segments],
        vetted: int,
        simulated: bool,
    ) -> Corpus:
        """Of the `chosen` votes, given their rows' `pairs`. The file's first `vetted` are clean.

        Where noise is `simulated`, all count as clean. Otherwise the noisy label of a vetted pair
        is another vote on it, if there is one.
        """
        if not len(chosen):
            raise LabError("The file has no answers to learn from.")
        rows, label = self.votes.row[chosen], self.votes.label[chosen]
        given, checked = np.where(label == 0.5, TIE, label).astype(int), chosen < vetted
        vetted = int(checked.sum())
        clean, noisy = np.where(checked | simulated, given, NO_LABEL), given.copy()
        if vetted and not simulated:
            sides = self.sides[rows].tolist()
            others: dict[tuple[int, int], int] = {}
            for (a, b), choice in zip(sides[vetted:], given[vetted:], strict=True):
                if choice != TIE:
                    others |= {(a, b): choice, (b, a): 1 - choice}
            noisy[checked] = [others.get((a, b), NO_LABEL) for a, b in sides[:vetted]]
        columns = clean[:, None], noisy[:, None], self.votes.annotator[chosen], checked, ~checked
        return Corpus(pairs(rows), *map(torch.from_numpy, columns))
