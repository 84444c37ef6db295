"""Epochs over a few clean labels and many noisy ones (Hedderich et al., EMNLP 2020)."""

from typing import Literal

import torch

from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import Annotator
from rlhf_lab.core.records import Labels
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import Count
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.queries.source import LabelSource


class Epochs(LabelSource):
    """Epochs over a few clean labels and many noisy ones, as in Hedderich et al. (2020).

    The first is clean. Each later one has a fresh noisy subsample, and then the clean set.

    Args:
        together: Put both into one set in every epoch instead.
    """

    def __init__(
        self,
        annotator: Annotator,
        rng: Stream,
        budget: Count | None = None,
        subsample: Count | Literal["all"] | None = None,
        together: bool = False,
    ) -> None:
        super().__init__(annotator, rng)
        self.budget, self.subsample, self.together = budget, subsample, together

    def ask(self, replay: ReplayBuffer, net: Ensemble, clock: Clock) -> None:
        self.recall()

    def train_sets(self, fresh: bool) -> list[Labels]:
        labels = self.store.all()
        clean, pool = labels[labels.vetted], (~labels.vetted).nonzero()[:, 0]
        if fresh and len(clean) and not self.together:
            return [clean]
        count = len(pool) if self.subsample == "all" else self.subsample or len(clean) or len(pool)
        drawn = pool[self.rng.permutation(len(pool))[:count]]
        if self.together:
            return [labels[torch.cat([drawn, labels.vetted.nonzero()[:, 0]])]]
        return [train_set for train_set in (labels[drawn], clean) if len(train_set)]
