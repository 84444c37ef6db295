"""A file's votes, gathered by the pair that they compare, in whichever order it was shown."""

import re

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rlhf_lab.auditing.poll import NO_SIDE, Grouped, Poll, distinct
from rlhf_lab.data.mapping import SPELLINGS
from rlhf_lab.data.preferences.base import Preferences


class Comparisons(Grouped):
    """An item is a pair, and choice 0 is its side with the lower number."""

    noun, answer_column = "pair", "winner"

    def __init__(self, file: Preferences) -> None:
        votes = file.votes
        shown = file.sides[votes.row]
        self.identical = shown[:, 0] == shown[:, 1]
        self.mirrored = shown[:, 0] > shown[:, 1]
        first, pair = distinct(*np.sort(shown, 1).T)
        self.sides = np.sort(shown[first], 1)  # [pairs, 2]
        lead = np.nan_to_num(2 * votes.label - 1) * ~self.identical
        choice = np.where(lead == 0, NO_SIDE, (lead > 0) ^ self.mirrored)
        super().__init__(votes.row, pair, choice, votes.annotator, votes.checked, 2)
        self.sign = np.where(self.decided, 2 * choice - 1, 0)
        self.ballots = Poll(
            pair[self.counted],
            choice[self.counted],
            votes.annotator[self.counted],
            len(self.sides),
            len(votes.names),
            lead=np.abs(lead[self.counted]),
            shown_first=self.mirrored[self.counted].astype(int) if file.sided else None,
            called_a_tie=pair[votes.label == 0.5].tolist(),
        )

    def choice_in(self, row: int, answer: str) -> int | None:
        plain, mirrored = answer.casefold().replace("_", " "), self.mirrored[self.first_vote[row]]
        meanings = {0.0: int(mirrored), 1.0: int(not mirrored), 0.5: NO_SIDE}
        fitting = (to for label, to in meanings.items() if re.fullmatch(SPELLINGS[label], plain))
        return next(fitting, None)

    def answer(self, row: int, choice: int) -> str:
        return "tie" if choice == NO_SIDE else "ab"[choice ^ self.mirrored[self.first_vote[row]]]

    def answers(self) -> str:
        return "a, b or tie"

    def cycles(self) -> tuple[int, np.ndarray]:
        """How many triples go round by majority, and which pairs lie on a cycle of any length."""
        lead = self.tally[1] - self.tally[0]
        winner, loser = np.where(lead > 0, self.sides.T[::-1], self.sides.T)
        size = self.sides.max() + 1

        def graph(edges: np.ndarray) -> sparse.csr_array:
            ones = np.ones(edges.sum(), np.int64)
            return sparse.csr_array((ones, (winner[edges], loser[edges])), (size, size))

        _, group = connected_components(graph(lead != 0), connection="strong")
        on_cycle = (lead != 0) & (group[winner] == group[loser])
        beats, piece = graph(on_cycle), 1024  # in pieces, since the whole product can be dense
        closed = (
            (beats[at : at + piece] @ beats).multiply(beats[:, at : at + piece].T).sum()
            for at in range(0, size, piece)
        )
        return int(sum(closed)) // 3, on_cycle
