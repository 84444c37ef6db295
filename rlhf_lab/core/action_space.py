"""Actions between the environment's units and a network's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.spec import Spec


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
