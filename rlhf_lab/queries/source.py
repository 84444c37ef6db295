"""Where a learned reward gets its labels."""

from abc import abstractmethod
from typing import ClassVar

from rlhf_lab.core.clock import Clock
from rlhf_lab.core.parts import Annotator, Part
from rlhf_lab.core.records import Labels
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream
from rlhf_lab.nets.ensemble import Ensemble
from rlhf_lab.queries.store import LabelStore


class LabelSource(Part):
    """Asks an annotator, stores the answers, and says which to train on when."""

    saved: ClassVar[tuple[str, ...]] = ("annotator", "store", "rng")
    budget: int | None = None
    rounds = 1
    asks_hard_pairs = False  # those that the model is least sure of
    history = 0  # how many steps it needs the replay to keep

    def __init__(self, annotator: Annotator, rng: Stream) -> None:
        self.annotator, self.rng = annotator, rng
        self.store = LabelStore(rng.device)

    @abstractmethod
    def ask(self, replay: ReplayBuffer, net: Ensemble, clock: Clock) -> None:
        """Put this iteration's questions, if any are due."""

    def recall(self) -> None:
        """Take the labels that were given before the run, once."""
        if not len(self.store):
            self.annotator.recall(self.budget)

    def first_step(self, clock: Clock) -> int:
        """When the first questions are due."""
        return 0

    def collect(self) -> Labels | None:
        """Store the answers that have come in, and return them."""
        labels = self.annotator.collect()
        if labels is not None:
            self.store.add(labels)
        self.store.withdrawn = self.annotator.withdrawn()
        return labels

    def train_sets(self, fresh: bool) -> list[Labels]:
        """What to fit in this iteration, in order. `fresh`: new answers have just come in."""
        return [self.store.all()] if fresh else []
