"""Observations to features."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.layers import ACTIVATIONS, Normaliser, orthogonal

PICTURE_SIZE = (84, 84)


def as_picture(obs: Tensor) -> Tensor:
    """[B, C, H, W] bytes to floats in [0, 1], at the size that the convolutions expect."""
    picture = obs.contiguous(memory_format=torch.channels_last).float().div_(255)
    if picture.shape[-2:] != PICTURE_SIZE:
        picture = functional.interpolate(picture, PICTURE_SIZE, mode="bilinear")
    return picture


class Encoder(nn.Module):
    """An MLP, which for pictures follows the convolutions of Mnih et al. (2015)."""

    def __init__(self, spec: Spec, hidden: Sequence[int], activation: str, normalise: bool) -> None:
        super().__init__()
        self.pixels = spec.pixels
        self.size = hidden[-1]
        inputs = spec.obs_shape[0]
        layers: list[nn.Module] = []
        if spec.pixels:
            for channels, kernel, stride in (32, 8, 4), (64, 4, 2), (64, 3, 1):
                layers += [nn.Conv2d(inputs, channels, kernel, stride), nn.ReLU(inplace=True)]
                inputs = channels
            layers.append(nn.Flatten())
            inputs *= 7 * 7
        elif normalise:
            layers.append(Normaliser(inputs))
        for size, next_size in pairwise([inputs, *hidden]):
            layers += [nn.Linear(size, next_size), ACTIVATIONS[activation]()]
        self.layers = nn.Sequential(*layers)
        orthogonal(self, math.sqrt(2))

    def forward(self, obs: Tensor) -> Tensor:
        return self.layers(as_picture(obs) if self.pixels else obs)


def linear_head(inputs: int, outputs: int, gain: float) -> nn.Linear:
    head = nn.Linear(inputs, outputs)
    orthogonal(head, gain)
    return head


def batch_limit(obs_shape: Sequence[int]) -> int:
    """How many observations to put through a network at once, so that memory stays bounded."""
    return 256 if len(obs_shape) == 3 else 8192
