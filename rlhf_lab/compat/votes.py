"""Release 0.1's record of a preference file, which is no relation of today's `Preferences`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from rlhf_lab.core.records import Corpus, Segments
from rlhf_lab.data.preferences.votes import Votes


@dataclass(frozen=True)
class Preferences:
    votes: Votes
    sides: np.ndarray
    sided: bool
    without: Callable[[Collection[int]], bytes]

    def answered(self) -> np.ndarray:
        return self.votes.answered()

    def corpus(
        self,
        chosen: np.ndarray,
        pairs: Callable[[np.ndarray], Segments],
        vetted: int,
        simulated: bool,
    ) -> Corpus:
        return self.votes.corpus(chosen, self.sides, pairs, vetted, simulated)
