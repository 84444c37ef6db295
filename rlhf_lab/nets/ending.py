"""What it is worth that an episode ends."""

import torch
from torch import Tensor, nn

from rlhf_lab.core.returns import horizon
from rlhf_lab.nets.layers import StackedLinear
from rlhf_lab.nets.sparse import with_sizes

WAVES = 32
MOST_LOGIT = 3.0


class AbsorbingState(nn.Module):
    """The reward of the state that follows a termination (after Kostrikov et al., ICLR 2019).

    It depends on the last step, so a goal and a pit differ. A label weighs it against at most one
    segment of going on, so it is paid for that many steps, `span`, wherever the segment ends. It
    is 0, and the network is unused, until the labels show an ending.

    It is linear in the inputs, their sizes and random Fourier features (Rahimi and Recht, 2007).
    A penalty would flatten a hidden layer before it could tell a goal from the pits on both sides.
    """

    frequencies: Tensor
    phases: Tensor

    def __init__(self, members: int, inputs: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(members, inputs, WAVES) * 2 / inputs**0.5)
        self.register_buffer("phases", torch.rand(members, 1, WAVES) * 2 * torch.pi)
        self.output = StackedLinear(members, 2 * inputs + WAVES, 1)
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        self.span = 0
        self.outlasted = False  # whether some labelled segment went on for all of the span
        self.step_reward = 0.0  # the mean, in such segments

    def measure(self, mask: Tensor, terminated: Tensor) -> None:
        self.span, self.outlasted = mask.shape[-1], bool((mask[..., -1] & ~terminated).any())

    def forward(self, inputs: Tensor) -> Tensor:
        """[E, B, inputs] to [E, B]."""
        waves = torch.baddbmm(self.phases, inputs, self.frequencies).cos()
        features = torch.cat([with_sizes(inputs, -1), waves], -1)
        return self.span * self.output(features).squeeze(-1)

    def lasso(self) -> Tensor:
        """Without it, a policy seeks the endings that the noise happens to favour."""
        return (self.output.weight.square() + 1e-8).sqrt().sum()

    def for_horizon(self, worth: Tensor, gamma: float) -> Tensor:
        """What a learner must get for an ending, to choose between it and going on as labels do.

        Beyond the span, the state goes on paying. Short of it, the ending is charged for the steps
        that the learner does not see. Where every episode ends within one, labels priced it all.
        """
        if not self.outlasted:
            return worth
        if (steps := horizon(gamma)) >= self.span:
            return worth * (steps / self.span)
        return worth - (self.span - steps) * max(self.step_reward, 0)

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.span, self.outlasted, self.step_reward])

    def set_extra_state(self, state: Tensor) -> None:
        span, outlasted, self.step_reward = state.tolist()
        self.span, self.outlasted = int(span), bool(outlasted)


def bounded_scores(returns: Tensor, rewards: Tensor) -> Tensor:
    """Scores, [..., 2], that differ by MOST_LOGIT·d / (1 + |d| + Σ|r|), for a lead of d in return.

    Unbounded, a pair with an ending is a very sure bet. Its wrong labels would then shrink the
    ending's worth until it decides no more often than they are right, and a denoiser that has met
    only the pit would discard the labels that praise the goal. Σ|r|, over both segments'
    `rewards`, keeps an offset from explaining such pairs merely by growing.
    """
    lead = returns - returns.flip(-1)
    return MOST_LOGIT / 2 * lead / (1 + lead.abs() + rewards.abs().sum((-2, -1))[..., None])
