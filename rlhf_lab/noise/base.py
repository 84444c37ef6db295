"""How a scripted annotator goes wrong. To add a teacher, subclass `Noise`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.errors import LabError
from rlhf_lab.core.parts import Needs, Part
from rlhf_lab.core.records import Labels
from rlhf_lab.core.rng import CPU, Stream
from rlhf_lab.core.settings import Probability
from rlhf_lab.core.spec import Spec
from rlhf_lab.core.state import State

UNINFORMED = "Labels from files or people take noise_model=flip, matrix or crowd."


@dataclass(frozen=True)
class Truth:
    """What the annotator knows about a batch of pairs. Of labels from files or people it knows
    nothing more, and the tensors are empty."""

    rewards: Tensor  # [B, 2, step], 0 after an episode's end
    scores: Tensor  # [B, 2]: what it judges by; the true returns, unless `perceive` changes them
    typical_return: float  # of a segment of the recent episodes; NaN before one has ended

    @property
    def returns(self) -> Tensor:
        return self.rewards.sum(-1)


class Noise(Part):
    """Makes no mistakes. Override `__call__` to corrupt labels, or `perceive` to distort returns.

    Example:
        ```python
        class Contrary(Noise):
            def __call__(self, labels, truth):
                return flip(labels, self.happens(0.1, labels))
        ```
    """

    saved: ClassVar[tuple[str, ...]] = ("rng",)
    redraws = False  # whether it answers afresh, ignoring the labels it is given
    informed = False  # whether it needs the true rewards

    def __init__(self, rng: Stream) -> None:
        self.rng = rng.child("mistakes", CPU)

    @property
    def errs(self) -> bool:
        return type(self) is not Noise

    def check_uninformed(self) -> None:
        if self.informed:
            raise LabError(f"This noise_model needs annotator=scripted. {UNINFORMED}")

    def corrupt(self, labels: Labels) -> Labels:
        """Labels from files or people, of whose items nothing more is known."""
        nothing = labels.target.new_zeros(len(labels), 0, 0)
        return self(labels, Truth(nothing, nothing.sum(-1), math.nan))

    def perceive(self, truth: Truth) -> Truth:
        """Distort the scores before the labels are decided."""
        return truth

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        """Corrupt the decided labels."""
        return labels

    def happens(self, chance: Tensor | float, labels: Labels) -> Tensor:
        """[B] events. One draw a label on the CPU, so that all methods and devices get the same."""
        return self.rng.uniform(len(labels)).to(labels.target.device) < chance

    def err(self, labels: Labels, chance: Tensor | float) -> Labels:
        """Each position goes wrong with this chance, [B, 1], to any other choice alike."""
        *shape, choices = labels.target.shape
        device = labels.target.device
        wrong = self.rng.uniform(*shape).to(device) < chance
        shift = 1 + self.rng.integers(choices - 1, *shape, 1).to(device) if choices > 2 else 1
        moved = (torch.arange(choices, device=device) + shift * wrong[..., None]) % choices
        return replace(labels, target=labels.target.gather(-1, moved))


class Informed(Noise):
    """Its mistakes depend on the true rewards."""

    needs: ClassVar[Needs] = {"episodes": UNINFORMED}
    informed = True


class Chain(Noise):
    """Applies noise models in turn. One that answers afresh goes first, or it would undo others."""

    takes_any_parts = True

    def __init__(self, **stages: Noise) -> None:
        self.stages = dict(sorted(stages.items(), key=lambda item: not item[1].redraws))
        self.informed = any(stage.informed for stage in stages.values())

    @property
    def errs(self) -> bool:
        return any(stage.errs for stage in self.stages.values())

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
    """Gives another answer at a fixed rate: the "mistake" teacher of B-Pref (Lee et al., 2021)."""

    def __init__(self, rng: Stream, rate: Probability = 0.2) -> None:
        super().__init__(rng)
        self.rate = rate

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        return self.err(labels, self.rate)


class Matrix(Noise):
    """Answers j for a true i with probability matrix[i][j].

    Without a matrix, each choice is mistaken for the next one at `rate`.
    """

    def __init__(
        self,
        spec: Spec,
        rng: Stream,
        matrix: Sequence[Sequence[Probability]] | None = None,
        rate: Probability = 0.2,
    ) -> None:
        super().__init__(rng)
        names = spec.label_names
        same = torch.eye(len(names))
        chances = (1 - rate) * same + rate * same.roll(1, 1)
        if matrix is not None:
            self.idle_settings = ("rate",)
            if {len(matrix), *map(len, matrix)} != {len(names)}:
                raise LabError(
                    f"noise_model.matrix needs a row and a column for each of {', '.join(names)}."
                )
            chances = torch.tensor(matrix, dtype=torch.float32)
            if ((chances.sum(1) - 1).abs() > 0.011).any():
                raise LabError("Each row of noise_model.matrix must add up to 1.")
        self.bounds = (chances / chances.sum(1, True)).cumsum(1)[:, :-1].to(rng.device)

    def __call__(self, labels: Labels, truth: Truth) -> Labels:
        draw = self.rng.uniform(*labels.mask.shape, 1).to(self.bounds.device)
        given = (draw >= self.bounds[labels.target.argmax(-1)]).sum(-1)
        target = functional.one_hot(given, len(self.bounds)).to(labels.target.dtype)
        return replace(labels, target=torch.where(labels.decided[..., None], target, labels.target))


def flip(labels: Labels, where: Tensor) -> Labels:
    """Reverse the preferences marked in `where`, [B]; a class becomes the next. A tie stays."""
    target = torch.where(where[:, None, None], labels.target.roll(1, -1), labels.target)
    return replace(labels, target=target)


def prefer_higher(scores: Tensor) -> Tensor:
    """[B, 2] scores to a [B, 1, 2] target. Equal scores are a tie."""
    best = (scores == scores.amax(-1, keepdim=True)).float()
    return (best / best.sum(-1, keepdim=True))[:, None]
