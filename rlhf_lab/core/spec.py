"""What an environment looks like to the learner."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Spec:
    """Plain values only, so that a saved policy loads where its environment is absent."""

    obs_shape: tuple[int, ...]  # (features,) in float32, or (channels, height, width) in bytes
    choices: int = 0  # the number of discrete actions; 0 where actions are continuous
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    episode_steps: int = 1000  # the time limit
    segment_steps: int = 10  # how much an annotator is shown
    stacked_frames: bool = False  # the channels are the latest frames, oldest first
    score_rows: tuple[tuple[int, int], ...] | None = ()  # where pictures show the score, if known
    spaces: dict[str, Any] = field(default_factory=dict)  # how raw values map to tensors

    @property
    def pixels(self) -> bool:
        return len(self.obs_shape) == 3

    @property
    def action_size(self) -> int:
        return self.choices or len(self.low)

    @property
    def traits(self) -> set[str]:
        """What a part can name in its `needs`."""
        bounded = not self.choices and all(map(math.isfinite, self.low + self.high))
        return {
            "pixel observations" if self.pixels else "vector observations",
            "discrete actions" if self.choices else "continuous actions",
            *(["bounded continuous actions"] if bounded else []),
        }


class ActionSpace(nn.Module):
    """Actions are stored in the environment's units; networks work in [-1, 1]."""

    low: Tensor
    high: Tensor
    bounded: Tensor
    centre: Tensor
    radius: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.choices = spec.choices
        low, high = torch.tensor(spec.low), torch.tensor(spec.high)
        bounded = (high - low).isfinite() & (high > low)
        centre = torch.where(bounded, (high + low) / 2, 0.0)
        radius = torch.where(bounded, (high - low) / 2, 1.0)
        values = {"low": low, "high": high, "bounded": bounded, "centre": centre, "radius": radius}
        for name, value in values.items():
            self.register_buffer(name, value, persistent=False)

    def from_unit(self, unit: Tensor) -> Tensor:
        return torch.addcmul(self.centre, unit, self.radius)

    def to_unit(self, action: Tensor) -> Tensor:
        return (action - self.centre) / self.radius

    def clip(self, action: Tensor) -> Tensor:
        """The action as the environment carried it out."""
        return action if self.choices else action.clamp(self.low, self.high)

    def features(self, action: Tensor) -> Tensor:
        """The action as a network's input, [..., spec.action_size]."""
        if self.choices:
            return functional.one_hot(action, self.choices).float()
        return self.to_unit(self.clip(action))
