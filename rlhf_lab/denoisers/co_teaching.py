"""Co-teaching (Han et al., NeurIPS 2018; arXiv:1804.06872)."""

from typing import ClassVar

from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Needs
from rlhf_lab.core.records import Labels
from rlhf_lab.core.settings import BelowOne, Count
from rlhf_lab.core.spec import ENSEMBLE
from rlhf_lab.denoisers.base import Denoiser, MovingAverage, Verdict, cross_entropy
from rlhf_lab.denoisers.robust_losses import smallest


class CoTeaching(Denoiser):
    """Each member trains on the labels on which the member before it has the smallest losses.

    The paper picks within each batch. This picks before each epoch, among all the labels.

    Example:
        `python train.py reward_model=co_teaching reward_model.denoiser.max_drop_rate=0.2`

    Args:
        max_drop_rate: The share of labels that a member goes without in the end.
        ramp_epochs: The epochs over which the share grows to that from 0.
        momentum: Of each label's moving loss. With 0 it is the current loss, as in the paper.
    """

    needs: ClassVar[Needs] = {ENSEMBLE: "Use reward_model=adaptive."}
    saved = ("epochs", "losses")

    def __init__(
        self, max_drop_rate: BelowOne = 0.3, ramp_epochs: Count = 60, momentum: BelowOne = 0.0
    ) -> None:
        self.max_drop_rate, self.ramp_epochs, self.epochs = max_drop_rate, ramp_epochs, 0
        self.losses = MovingAverage(momentum)

    def review_members(self, logp: Tensor, labels: Labels) -> Verdict:
        if len(logp) < 2:
            raise LabError("Co-teaching needs two members or more: set reward_model.net.members.")
        share = self.max_drop_rate * min(1, self.epochs / self.ramp_epochs)
        self.epochs += 1
        current = cross_entropy(logp, labels.target).transpose(0, 1)
        peers = self.losses.update(labels.id, current).transpose(0, 1).roll(1, 0)
        kept = smallest(peers, labels.mask.expand_as(peers), 1 - share)
        return Verdict(labels.target, kept.to(labels.target.dtype))
