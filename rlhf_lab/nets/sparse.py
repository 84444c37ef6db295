"""A reward network that, under strong weight decay, falls back on a simple function of few inputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlhf_lab.nets.layers import stacked_mlp

SIZE_MEAN, SIZE_STD = 0.8, 0.6  # of the absolute value of a standard normal
SHARPNESS = (
    20.0  # regularisation keeps parameters small, so the gates need a steep function of theirs
)


class SparseMlp(nn.Module):
    """An MLP beside a linear path, on standardised inputs and their absolute values.

    Decay fades the deep path first. The inputs' gates have a fixed mean square, so that opening
    those of the inputs that matter closes the rest.
    """

    def __init__(self, members: int, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.attention = nn.Parameter(torch.zeros(members, 1, 2 * inputs))
        self.direct = nn.Parameter(torch.zeros(members, 2 * inputs, 1))
        self.deep = stacked_mlp(members, 2 * inputs, hidden, "leaky_relu")

    def forward(self, inputs: Tensor) -> Tensor:
        features = torch.cat([inputs, (inputs.abs() - SIZE_MEAN) / SIZE_STD], -1)
        gates = ((SHARPNESS * self.attention).log_softmax(-1) / 2).exp() * features.shape[-1] ** 0.5
        # Gating the weights is the same as gating the features, and far less work.
        first, *rest = self.deep
        values = torch.baddbmm(first.bias, features, gates.mT * first.weight)
        for layer in rest:
            values = layer(values)
        return torch.baddbmm(values, features, gates.mT * self.direct)
