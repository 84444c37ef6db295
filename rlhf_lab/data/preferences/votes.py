"""The votes of a preference file of any kind."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.records import NO_LABEL, TIE, Corpus, Segments

WINNERS = {0.0: "a", 1.0: "b", 0.5: "tie"}


@dataclass(frozen=True)
class Votes:
    """Each array has an entry for each vote. A row of a file can hold several."""

    row: np.ndarray
    label: np.ndarray  # the chance that b is better: 0, 1, 0.5 (a tie), soft, or NaN (no answer)
    annotator: np.ndarray  # a place in `names`
    names: Sequence[str]  # "" stands for those that the file does not name
    checked: np.ndarray  # whether the source says that the vote is known to be right

    @classmethod
    def of(
        cls,
        row: Sequence[int],
        label: Sequence[float],
        annotators: Sequence[str],
        checked: Sequence[bool] | None = None,
    ) -> "Votes":
        names = sorted(set(annotators))
        number = {name: at for at, name in enumerate(names)}
        who = np.array([number[name] for name in annotators])
        known = np.zeros(len(row), bool) if checked is None else np.array(checked, bool)
        return cls(np.array(row), np.array(label, float), who, names, known)

    def answered(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.label))

    def counts(self) -> dict[str, int]:
        """What a user should know of these votes."""
        tied, unanswered = self.label == 0.5, np.isnan(self.label)
        soft = ~(tied | unanswered | np.isin(self.label, (0, 1)))
        kinds = {"ties": tied, "soft labels": soft, "votes with no answer": unanswered}
        spellings = {unicodedata.normalize("NFKC", n).casefold().rstrip(".") for n in self.names}
        return {kind: int(where.sum()) for kind, where in kinds.items()} | {
            "votes taken as checked": int(self.checked.sum()),
            "annotators who may be another, spelled otherwise": len(self.names) - len(spellings),
        }

    def by_row(self) -> "Votes":
        """One for each row: the mean of its votes, as if from one annotator."""
        count = int(self.row.max()) + 1
        if count == len(self.row):
            return self
        given = self.answered()
        total, votes, checked = (
            np.bincount(self.row[given], values, count)
            for values in (self.label[given], None, self.checked[given])
        )
        mean = total / np.where(votes, votes, np.nan)
        return Votes.of(range(count), mean.tolist(), [""] * count, (checked > 0).tolist())

    def followed_by(self, other: "Votes") -> "Votes":
        return Votes.of(
            [*self.row, *(other.row + self.row.max() + 1)],
            [*self.label, *other.label],
            [votes.names[at] for votes in (self, other) for at in votes.annotator],
            [*self.checked, *other.checked],
        )

    def corpus(
        self,
        chosen: np.ndarray,
        sides: np.ndarray,
        pairs: Callable[[np.ndarray], Segments],
        vetted: int,
        simulated: bool,
    ) -> "SoftCorpus":
        """Of the `chosen` votes. The checked ones are clean, and so are the file's first `vetted`.

        Where noise is `simulated`, all count as clean. Otherwise the noisy label of a checked pair
        is another vote on it, if there is one.
        """
        if not len(chosen):
            raise LabError("The file has no answers to learn from.")
        rows, label = self.row[chosen], self.label[chosen]
        given = np.where(label == 0.5, TIE, label > 0.5)
        checked = (chosen < vetted) | self.checked[chosen]
        clean, noisy = np.where(checked | simulated, given, NO_LABEL), given.copy()
        if checked.any() and not simulated:
            others: dict[tuple[int, int], int] = {}
            for (a, b), choice in zip(sides[rows[~checked]].tolist(), given[~checked], strict=True):
                if choice != TIE:
                    others |= {(a, b): choice, (b, a): 1 - choice}
            noisy[checked] = [others.get((a, b), NO_LABEL) for a, b in sides[rows[checked]]]
        doubt = np.minimum(label, 1 - label).astype(np.float32)
        columns = clean[:, None], noisy[:, None], self.annotator[chosen], checked, ~checked, doubt
        return SoftCorpus(pairs(rows), *map(torch.from_numpy, columns))


@dataclass(frozen=True)
class SoftCorpus(Corpus):
    doubt: Tensor  # [B]: the chance that a label leaves to the side that it does not prefer
