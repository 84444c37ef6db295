"""Fits rewards of any scale and offset to a categorical critic, whose bins are fixed."""

import torch
from torch import Tensor, nn

STDS_BELOW, STDS_ABOVE = 2.0, 3.0  # the range ends there at most; a policy improves upwards
RATE = 0.1  # the weight of the latest batch in the range


class RewardRange(nn.Module):
    """Maps the usual range of rewards to that from -1 to 1, and so values to within ±1/(1 - γ).

    A termination counts as a state that pays (1 - γ) times the last reward for ever. So the map
    does not change which policy is best, and the range takes in what an ending is worth.
    """

    bounds: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bounds", torch.full((2,), torch.nan))

    def forward(self, reward: Tensor, terminated: Tensor, gamma: float) -> Tensor:
        """Each step's reward; for one that terminated, that of each step from then on."""
        rate = torch.where(terminated, (1 - gamma) * reward, reward)
        latest = _usual_range(rate, terminated)
        self.bounds.copy_(torch.where(self.bounds.isnan(), latest, self.bounds.lerp(latest, RATE)))
        low, high = self.bounds
        middle = (low + high) / 2
        # The floor keeps rounding errors in a constant reward from being blown up into a signal.
        return (rate - middle) / ((high - low) / 2 + 1e-4 * middle.abs() + 1e-12)

    def forget(self) -> None:
        self.bounds.fill_(torch.nan)


def _usual_range(rate: Tensor, terminated: Tensor) -> Tensor:
    """That of the steps that go on, less outliers, widened to the mean bad and good endings."""
    counted = ~terminated | terminated.all()  # in a task of one step, every step is an ending
    steps = torch.where(counted, rate, torch.nan)
    mean = steps.nanmean()
    std = (steps - mean).square().nanmean().sqrt()
    least, most = torch.where(counted, rate, mean).aminmax()
    low, high = least.maximum(mean - STDS_BELOW * std), most.minimum(mean + STDS_ABOVE * std)
    bad, good = (
        torch.where(terminated & side, rate, torch.nan).nanmean()  # NaN if none, which fmin skips
        for side in (rate < mean, rate > mean)
    )
    return torch.stack([low.fmin(bad), high.fmax(good)])
