"""A reward network that, under a strong penalty, falls back on a simple function of few inputs."""

from collections.abc import Sequence
from itertools import islice
from typing import cast

import torch
from torch import Tensor, nn

from rlhf_lab.nets.layers import StackedLinear, on_columns, stacked_mlp

SIZE_MEAN, SIZE_STD = 0.8, 0.6  # of the absolute value of a standard normal
SHARPNESS = 20.0  # a penalty keeps parameters small, so a gate must be steep in its own
LASSO = 0.1  # beside half the squared weights


def with_sizes(standard: Tensor, axis: int) -> Tensor:
    """Standardised values, and then their absolute values on the same scale."""
    return torch.cat([standard, (standard.abs() - SIZE_MEAN) / SIZE_STD], axis)


class SparseMlp(nn.Module):
    """An MLP beside a linear path, on standardised inputs and their absolute values.

    A penalty fades the deep path first. The inputs' gates have a fixed mean square, so that opening
    those of the inputs that matter closes the rest.
    """

    def __init__(self, members: int, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.attention = nn.Parameter(torch.zeros(members, 1, 2 * inputs))
        self.direct = nn.Parameter(torch.zeros(members, 2 * inputs, 1))
        self.deep = stacked_mlp(members, 2 * inputs, hidden, "leaky_relu")

    @property
    def first(self) -> StackedLinear:
        return cast(StackedLinear, self.deep[0])

    def forward(self, inputs: Tensor) -> Tensor:
        features = with_sizes(inputs.mT.contiguous(), 1)
        gates = ((SHARPNESS * self.attention).log_softmax(-1) / 2).exp() * features.shape[1] ** 0.5
        # Gating the weights is the same as gating the features, and far less work.
        values = torch.baddbmm(self.first.bias.mT, gates * self.first.weight.mT, features)
        values = on_columns(islice(self.deep, 1, None), values)
        return torch.baddbmm(values, gates * self.direct.mT, features).mT

    def lasso(self) -> Tensor:
        """The group lasso of Yuan and Lin (2006), over all the weights that leave each feature."""
        leaving = torch.cat([self.direct, self.first.weight], -1)
        return LASSO * (leaving.square().sum(-1) + 1e-8).sqrt().sum()
