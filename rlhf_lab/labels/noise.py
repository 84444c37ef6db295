"""How a scripted annotator goes wrong. To add a teacher, subclass `Noise`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from rlhf_lab.core.parts import Part
from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Probability
from rlhf_lab.core.state import State


@dataclass(frozen=True)
class Truth:
    """What the annotator knows about a batch of pairs."""

    rewards: Tensor  # [B, 2, step], 0 after an episode's end
    scores: Tensor  # [B, 2]: what it judges by; the true returns, unless `perceive` changes them
    typical_return: float  # of a segment of the recent episodes; NaN before one has ended

    @property
    def returns(self) -> Tensor:
        return self.rewards.sum(-1)


class Noise(Part):
    """Makes no mistakes."""

    saved: ClassVar[tuple[str, ...]] = ("rng",)
    redraws = False  # whether it answers afresh, ignoring the labels it is given

    def __init__(self, rng: Stream) -> None:
        self.rng = rng.child("mistakes", CPU)

    def perceive(self, truth: Truth) -> Truth:
        """Distort the scores before the labels are decided."""
        return truth

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        """Corrupt the decided labels."""
        return labels

    def happens(self, chance: Tensor | float, labels: Labels) -> Tensor:
        """[B] events. One draw a label on the CPU, so that all methods and devices get the same."""
        return self.rng.uniform(len(labels)).to(labels.target.device) < chance


class Chain(Noise):
    """Applies noise models in turn. One that answers afresh goes first, or it would undo others."""

    def __init__(self, **stages: Noise) -> None:
        self.stages = dict(sorted(stages.items(), key=lambda item: not item[1].redraws))

    def perceive(self, truth: Truth) -> Truth:
        for stage in self.stages.values():
            truth = stage.perceive(truth)
        return truth

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        for stage in self.stages.values():
            labels = stage(labels, truth)
        return labels

    def state_dict(self) -> State:
        return {name: stage.state_dict() for name, stage in self.stages.items()}

    def load_state_dict(self, state: State) -> None:
        for name, stage in self.stages.items():
            stage.load_state_dict(state[name])

    def networks(self) -> Iterator[nn.Module]:
        for stage in self.stages.values():
            yield from stage.networks()


class Flip(Noise):
    """Gives the opposite answer at a fixed rate: B-Pref's "mistake" teacher."""

    def __init__(self, rng: Stream, rate: Probability = 0.2) -> None:
        super().__init__(rng)
        self.rate = rate

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        return flip(labels, self.happens(self.rate, labels))


def flip(labels: Labels, where: Tensor) -> Labels:
    """Reverse the preferences marked in `where`, [B]. A tie stays a tie."""
    target = torch.where(where[:, None, None], labels.target.flip(-1), labels.target)
    return replace(labels, target=target)


def prefer_higher(scores: Tensor) -> Tensor:
    """[B, 2] scores to a [B, 1, 2] target. Equal scores are a tie."""
    best = (scores == scores.amax(-1, keepdim=True)).float()
    return (best / best.sum(-1, keepdim=True))[:, None]
