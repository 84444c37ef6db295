"""The records that parts hand to each other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

# Values stay tensors until they are written, so that logging never waits for the device.
Metrics = dict[str, Tensor | float]
ELSEWHERE = -(2**62)  # the id of a segment that is not from this run's steps
NO_LABEL, TIE = -1, -2
_ROWS = torch.zeros(0)  # the default ids of labels: their row numbers


class Record:
    """Tensors, or other records, that share their leading dimensions."""

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(
            **{
                name: value.map(function) if isinstance(value, Record) else function(value)
                for name, value in vars(self).items()
                if value is not None
            }
        )

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda tensor: tensor[index])

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def to(self, device: torch.device) -> Self:
        return self.map(lambda tensor: tensor.to(device))


@dataclass(frozen=True)
class Transitions(Record):
    """Transitions, [time, env, ...] or [batch, ...]. They hold no reward."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor  # at an episode's end: its last observation, not the next episode's first
    logp: Tensor  # of each factor of the action, under the policy that took it
    terminated: Tensor
    truncated: Tensor
    id: Tensor  # time * num_envs + env
    repeated: Tensor | None = None  # of new steps: those that `ReplayBuffer.real` leaves out

    def flatten(self) -> "Transitions":
        return self.map(lambda tensor: tensor.flatten(0, self.id.ndim - 1))


@dataclass(frozen=True)
class Segments(Record):
    """Windows of one episode each. A batch of pairs has these shapes.

    Attributes:
        obs: [pair, 2, step, ...], encoded as the networks take them.
        action: [pair, 2, step, ...].
        mask: [pair, 2, step], False after the episode's end.
        id: [pair, 2], of each segment's first step.
        terminated: [pair, 2], whether its last step ended the episode, other than by a time
            limit. None: no segment's did.
    """

    obs: Tensor  # stacked frames are kept once each, so then there are more of them than steps
    action: Tensor
    mask: Tensor
    id: Tensor
    terminated: Tensor | None = None

    def lengths(self) -> Tensor:
        """Of each segment, in steps or, where its action is a text, in bytes."""
        text = self.action.dtype == torch.uint8
        return ((self.action != 0).flatten(self.mask.ndim - 1) if text else self.mask).sum(-1)

    def observations(self) -> Tensor:
        """One observation for each step."""
        axis = self.mask.ndim - 1
        depth = self.obs.shape[axis] - self.mask.shape[axis] + 1
        return self.obs if depth == 1 else self.obs.unfold(axis, depth, 1).movedim(-1, axis + 1)

    def padded(self, steps: int) -> "Segments":
        """Filled up to so many steps with masked ones, and with `terminated` spelled out."""
        axis, more = self.mask.ndim - 1, steps - self.mask.shape[-1]

        def pad(values: Tensor) -> Tensor:
            shape = *values.shape[:axis], more, *values.shape[axis + 1 :]
            return torch.cat([values, values.new_zeros(shape)], axis)

        ended = torch.zeros_like(self.mask[..., 0]) if self.terminated is None else self.terminated
        return Segments(pad(self.obs), pad(self.action), pad(self.mask), self.id, ended)

    def first(self, steps: int) -> "Segments":
        """Of [pair, 2] segments, no more than so many steps, without their endings."""
        kept = self.obs.shape[2] - self.mask.shape[2] + steps
        return Segments(
            self.obs[:, :, :kept], self.action[:, :, :steps], self.mask[..., :steps], self.id
        )

    def trimmed(self) -> "Segments":
        """One pair, [2, step, ...], without the padding that both sides have."""
        steps = int(self.mask.sum(-1).max())
        return replace(self[None].first(steps)[0], terminated=self.terminated)

    @staticmethod
    def join(parts: Sequence["Segments"]) -> "Segments":
        """One batch after another. If any has endings, all are padded to the longest."""
        if any(part.terminated is not None for part in parts):
            steps = max(part.mask.shape[-1] for part in parts)
            parts = [part.padded(steps) for part in parts]
        columns = [part.columns() for part in parts]
        return Segments(**{name: torch.cat([own[name] for own in columns]) for name in columns[0]})

    def columns(self) -> dict[str, Tensor]:
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass(frozen=True)
class Labels(Record):
    """Each item has P positions, and each position is a choice among K scores.

    For a preference P = 1 and K = 2, and a tie is (1/2, 1/2). A class label chooses among K
    answers to one text, and tags do so for each of its P words. A target may be soft.

    Attributes:
        items: What was judged.
        target: [label, P, K], the share of each choice.
        mask: [label, P], False where no answer was given.
        annotator: [label], who gave it.
        vetted: [label], known to be right: `checked` in `Preferences` and the audit.
        id: [label], which it keeps for the whole run.
    """

    items: Segments
    target: Tensor
    mask: Tensor
    annotator: Tensor
    vetted: Tensor
    id: Tensor = _ROWS

    def __post_init__(self) -> None:
        if self.id is _ROWS:
            rows = torch.arange(self.annotator.numel(), device=self.annotator.device)
            object.__setattr__(self, "id", rows.view_as(self.annotator))

    @property
    def tied(self) -> Tensor:
        """[B, P]: answered with a tie."""
        return self.mask & (self.target.amax(-1) == self.target.amin(-1))

    @property
    def in_doubt(self) -> Tensor:
        """[B, P]: takes a side, if only softly, and is not vetted. Only these can be noise."""
        return self.mask & ~self.tied & ~self.vetted[:, None]

    @property
    def count(self) -> int:
        """Of the items that have an answer."""
        return int(self.mask.any(-1).sum())

    @property
    def decided(self) -> Tensor:
        """[B, P]: answered with one choice, and so neither soft nor a tie."""
        return self.mask & (self.target.amax(-1) == 1)


@dataclass(frozen=True)
class Corpus(Record):
    """Items that a data set has labelled. A label is a choice's number, `NO_LABEL` or `TIE`."""

    items: Segments
    clean: Tensor  # [B, P]
    noisy: Tensor  # [B, P]
    annotator: Tensor  # [B]
    vetted: Tensor  # [B]: the learner gets the clean label
    pooled: Tensor  # [B]: the learner gets the noisy label


@dataclass(frozen=True)
class Scores(Record):
    """What a policy makes of given actions. An action has F factors; in control, one."""

    logp: Tensor  # [B, F]
    entropy: Tensor  # [B, F]
    mask: Tensor  # [B, F]
    penalty: Tensor  # [B]: the policy's own regulariser
    features: Tensor  # [B, D]: for a critic that shares the policy's encoder

    def total(self, values: Tensor) -> Tensor:
        """Sum [B, F] values over the factors that are present."""
        return (values * self.mask).sum(-1)


@dataclass(frozen=True)
class Outcome:
    """What one step did in each of the `num_envs` environments."""

    next_obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    success: np.ndarray  # NaN where the task has no such notion
    components: np.ndarray | None = None  # [env, C], where the reward is a weighted sum
    action: np.ndarray | None = None  # in a logged step: what was done, in place of the policy's


@dataclass(frozen=True)
class TensorOutcome:
    """The same, from an environment that is stepped on tensors."""

    next_obs: Tensor
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    action: Tensor | None = None  # what was done, where that may not be the policy's action
    repeated: Tensor | None = None  # which only report their last step again, while they reset


@dataclass(frozen=True)
class Episode:
    """An evaluation episode. Its steps and pictures are kept only on request."""

    true_return: float
    success: float
    terminated: bool
    obs: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)


def summarise(episodes: list[Episode]) -> dict[str, float]:
    returns = [episode.true_return for episode in episodes]
    summary = {"eval/score": float(np.mean(returns)), "eval/score_std": float(np.std(returns))}
    if not all(math.isnan(episode.success) for episode in episodes):
        summary["eval/success_rate"] = float(np.mean([e.success > 0 for e in episodes]))
    return summary
