"""A reward network for tasks with dozens of inputs, of which the policy will exploit any it can."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlhf_lab.nets.sparse import GatedMlp

KNOTS = -1.0, 0.0, 1.0  # where an input's soft steps are, in standard deviations from its mean
STEEPNESS = 2.0  # of those steps
STEP_SLOPES = 0.48, 0.73, 0.48  # of the line that fits each step best, for a normal input
LINE_GAIN = 1.4  # so that a line costs the penalty less than a bend does
SHARPNESS = 60.0  # a penalty keeps parameters small, so a gate must be steep in its own
LASSO = 0.2  # beside half the squared weights
GOAL_SIZE = 4  # the dimensions of the space in which the distance is measured


def soft_step(x: Tensor) -> Tensor:
    """tanh(STEEPNESS * x), by way of the sigmoid, which some CPUs compute seven times as fast."""
    return 2 * (2 * STEEPNESS * x).sigmoid() - 1


class Distance(nn.Module):
    """‖Wx + b‖ for each member: how far some combinations of the inputs are from a goal.

    A hand's offset from an object is such a combination. Neither position matters alone, so a
    penalised MLP drops both before it finds their difference.
    """

    def __init__(self, members: int, inputs: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, size, inputs) * 0.1 / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, size, 1))

    def forward(self, columns: Tensor) -> Tensor:
        """[E, inputs, B] to [E, 1, B]. The constant keeps the gradient finite at the goal."""
        offset = torch.baddbmm(self.bias, self.weight, columns)
        return (offset.square().sum(1, keepdim=True) + 1e-4).sqrt()


class AdditiveMlp(GatedMlp):
    """A curve for each standardised input, less a distance, plus an MLP for what is left.

    A curve is a line and three bends, so it can level off where more of an input is no better.
    A bend is a soft step less its own slope. A penalty would otherwise spread a line's weight over
    the steps, and flatten it just where the policy has yet to go. It fades the MLP first.
    """

    def __init__(self, members: int, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__(members, inputs, hidden, SHARPNESS)
        self.curves = nn.Parameter(torch.zeros(members, 1 + len(KNOTS), inputs))
        self.distance = Distance(members, inputs, GOAL_SIZE)

    def forward(self, inputs: Tensor) -> Tensor:
        columns = inputs.mT.contiguous()
        gates, deep = self.gated(columns)
        reward = deep - self.distance(columns)
        line, *bends = (gates * self.curves).split(1, 1)
        line = LINE_GAIN * line
        for bend, knot, slope in zip(bends, KNOTS, STEP_SLOPES, strict=True):
            reward = torch.baddbmm(reward, bend, soft_step(columns - knot))
            line = line - slope * bend
        return torch.baddbmm(reward, line, columns).mT

    def lasso(self) -> Tensor:
        """The group lasso of Yuan and Lin (2006), over each input's weights in each path."""
        paths = torch.cat([self.curves, self.first.weight.mT], 1), self.distance.weight
        return LASSO * torch.stack([(p.square().sum(1) + 1e-8).sqrt() for p in paths]).sum()
