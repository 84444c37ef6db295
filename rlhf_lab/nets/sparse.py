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


class GatedMlp(nn.Module):
    """An MLP whose inputs have gates of a fixed mean square, so that opening those of the inputs
    that matter closes the rest."""

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness
        self.attention = nn.Parameter(torch.zeros(members, 1, inputs))
        self.deep = stacked_mlp(members, inputs, hidden, "leaky_relu")

    @property
    def first(self) -> StackedLinear:
        return cast(StackedLinear, self.deep[0])

    def gated(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """[E, inputs, B] to the gates, [E, 1, inputs], and the MLP's output, [E, 1, B]."""
        shares = (self.sharpness * self.attention).log_softmax(-1)
        gates = (shares / 2).exp() * columns.shape[1] ** 0.5
        # Gating the weights is the same as gating the features, and far less work.
        values = torch.baddbmm(self.first.bias.mT, gates * self.first.weight.mT, columns)
        return gates, on_columns(islice(self.deep, 1, None), values)


class SparseMlp(GatedMlp):
    """An MLP beside a linear path, on standardised inputs and their absolute values.

    A penalty fades the deep path first.
    """

    def __init__(self, members: int, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__(members, 2 * inputs, hidden, SHARPNESS)
        self.direct = nn.Parameter(torch.zeros(members, 2 * inputs, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        features = with_sizes(inputs.mT.contiguous(), 1)
        gates, values = self.gated(features)
        return torch.baddbmm(values, gates * self.direct.mT, features).mT

    def lasso(self) -> Tensor:
        """The group lasso of Yuan and Lin (2006), over all the weights that leave each feature."""
        leaving = torch.cat([self.direct, self.first.weight], -1)
        return LASSO * (leaving.square().sum(-1) + 1e-8).sqrt().sum()
