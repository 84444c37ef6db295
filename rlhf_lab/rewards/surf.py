"""SURF (Park et al., ICLR 2022): cropped segments, and pseudo-labels for unlabelled pairs."""

import math
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Needs
from rlhf_lab.core.records import Labels, Metrics, Segments
from rlhf_lab.core.replay import ReplayBuffer
from rlhf_lab.core.rng import Stream
from rlhf_lab.core.settings import BelowOne, Count, NonNegative, Probability
from rlhf_lab.core.spec import NUMERIC, Spec
from rlhf_lab.core.table import Table
from rlhf_lab.nets.ensemble import RewardEnsemble
from rlhf_lab.queries.feedback import Feedback
from rlhf_lab.rewards.augmentation import Augmentation


def crop(pairs: Segments, start: Tensor, length: Tensor) -> Segments:
    """Mask all but `length` steps from `start` on, both [..., 2] or broadcastable to that."""
    time = torch.arange(pairs.mask.shape[-1], device=start.device) - start[..., None]
    return replace(pairs, mask=pairs.mask & (time >= 0) & (time < length[..., None]))


class Surf(Augmentation):
    """SURF (Park et al., 2022): cropped segments, and pseudo-labels for unlabelled pairs."""

    needs: ClassVar[Needs] = {NUMERIC: "Use reward_model=rime."}
    saved = ("wide", "rng")
    capturable = False

    def __init__(
        self,
        spec: Spec,
        rng: Stream,
        labels: Feedback,
        net: RewardEnsemble,
        crop_share: BelowOne = 0.1,
        unlabelled_ratio: Count = 10,
        unlabelled_batch_size: Count = 128,
        confidence: Probability = 0.99,
        unlabelled_weight: NonNegative = 1.0,
    ) -> None:
        self.rng, self.net, self.history = rng, net, labels.history
        self.length = spec.segment_steps
        self.slack = math.ceil(crop_share * self.length - 1e-9)  # the steps kept on either side
        self.ratio, self.batch_size = unlabelled_ratio, unlabelled_batch_size
        self.confidence, self.weight = confidence, unlabelled_weight
        self.wide = Table(rng.device)  # the labelled pairs with their slack, in the store's order

    def receive(self, labels: Labels, replay: ReplayBuffer) -> None:
        self.replay = replay
        items = labels.items if labels.items.terminated is None else labels.items.first(self.length)
        self.wide.append(self._with_slack(items).columns())
        starts = replay.segment_starts(self.length, self.history)
        self.unlabelled = starts[self.rng.integers(len(starts), self.ratio * len(self.wide), 2)]
        self.pseudo_labelled = torch.zeros(2, device=self.rng.device)

    def examples(self, items: Segments, rows: Tensor) -> Segments:
        crops = self._augment(Segments(**self.wide.view())[rows])
        if items.terminated is None:
            return crops
        # A crop could cut off the ending that decided a label, so those pairs stay whole.
        steps = max(crops.mask.shape[-1], items.mask.shape[-1])
        crops, shown = crops.padded(steps), items[rows].padded(steps)
        whole = items.terminated[rows].any(-1)
        for name, values in crops.columns().items():
            values[whole] = getattr(shown, name)[whole]
        return crops

    def extra_loss(self) -> Tensor:
        """Each member learns from its own confident predictions."""
        drawn = self.rng.integers(len(self.unlabelled), self.net.members, self.batch_size)
        starts = self.unlabelled[drawn]
        with torch.no_grad():
            logits = self.net.logits(self.replay.segments(starts, self.length))
            confidence, choice = logits.softmax(-1).max(-1)
        sure = confidence >= self.confidence
        self.pseudo_labelled += torch.stack([sure.float().mean(), sure.new_ones(())])
        logp = self.net.logits(self._augment(self._widen(starts))).log_softmax(-1)
        losses = -logp.gather(-1, choice[..., None])[..., 0] * sure
        return self.weight * losses.mean((1, 2)).sum()

    def metrics(self) -> Metrics:
        return {"reward/pseudo_labelled": self.pseudo_labelled[0] / self.pseudo_labelled[1]}

    def _with_slack(self, items: Segments) -> Segments:
        """Segments that the replay does not hold, such as a file's, get masked steps instead."""
        held = self.replay.ids(len(self.replay))
        starts = items.id.clamp(held.min(), held.max())
        shown, wide = self.replay.segments(starts, self.length), self._widen(starts)
        if shown.obs.shape != items.obs.shape:
            steps = items.mask.shape[2]
            raise LabError(f"SURF needs segments like the run's: set env.segment_steps={steps}.")
        foreign = (starts != items.id) | (shown.obs != items.obs).flatten(2).any(-1)
        for name in "obs", "action", "mask":
            own = getattr(items, name)[foreign]
            padding = own.new_zeros(len(own), 2 * self.slack, *own.shape[2:])
            getattr(wide, name)[foreign] = torch.cat([own, padding], 1)
        return wide

    def _widen(self, starts: Tensor) -> Segments:
        earlier = self.replay.rewind(starts, self.slack)
        return self.replay.segments(earlier, self.length + 2 * self.slack)

    def _augment(self, wide: Segments) -> Segments:
        """One length for a pair, and a start for each segment, as far as the episodes reach."""
        room = wide.mask.sum(-1).clamp(min=self.length)
        drawn = self.rng.integers(2 * self.slack + 1, *room.shape[:-1], 1)
        length = (self.length - self.slack + drawn).clamp(min=1).minimum(room.amin(-1, True))
        return crop(wide, (self.rng.uniform(*room.shape) * (room - length + 1)).long(), length)
