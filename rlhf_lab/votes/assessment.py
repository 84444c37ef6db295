"""What a reward model makes of the labels that it was trained on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from rlhf_lab.votes import words

if TYPE_CHECKING:  # a method that makes no estimate need not wait for SciPy
    from rlhf_lab.votes.estimate import NoiseEstimate


@dataclass(frozen=True)
class Assessment:
    """A `NoiseEstimate` where the method makes one, and otherwise its model's plain doubt.

    Attributes:
        p_wrong: [label, position]; 0 for a vetted label, and NaN for one that is not judged.
        rate: The share of wrong labels or, with no estimate, of those that the model disputes.
        held_out: Whether the predictions came from models that were not fitted to those labels.
    """

    p_wrong: Tensor
    rate: float | None = None
    held_out: bool = False
    estimate: "NoiseEstimate | None" = None

    def __str__(self) -> str:
        if self.estimate is None:
            return "" if self.rate is None else words.disagreement(self.rate, self.held_out)
        return words.headline(self.estimate) + ("" if self.held_out else f" {words.FITTED}")
