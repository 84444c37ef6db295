"""What a trainer may learn from besides the labelled pairs as they were shown."""

from torch import Tensor

from rlhf_lab.core.parts import Part
from rlhf_lab.core.records import Labels, Metrics, Segments
from rlhf_lab.core.replay import ReplayBuffer


class Augmentation(Part):
    """Adds nothing."""

    capturable = True  # False if `extra_loss` counts or draws, which `compile=true` cannot capture

    def receive(self, labels: Labels, replay: ReplayBuffer) -> None:
        """Told of new labels before each round of fitting."""

    def examples(self, items: Segments, rows: Tensor) -> Segments:
        """The pairs to train on, for [E, B] rows of the store."""
        return items[rows]

    def extra_loss(self) -> Tensor | float:
        return 0.0

    def metrics(self) -> Metrics:
        return {}
