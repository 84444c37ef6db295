import math

import pytest
import torch

from rlhf_lab.core import returns


def column(*values):
    return torch.tensor(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        # R2 = 3 + 30/2;  R1 = 2 + (20/2 + R2/2)/2;  R0 = 1 + (10/2 + R1/2)/2
        (False, False, [6.375, 11.5, 18]),
        (True, False, [4, 2, 18]),
        (False, True, [6.5, 12, 18]),
        (True, True, [4, 2, 18]),
    ],
)
def test_truncation_bootstraps_and_termination_does_not(terminated, truncated, expected):
    ends = column(False, terminated, False), column(False, truncated, False)
    result = returns.lambda_returns(column(1.0, 2, 3), column(10.0, 20, 30), *ends, 0.5, 0.5)
    assert result[:, 0].tolist() == expected


def test_centring_shifts_every_value_alike():
    reward, ends = column(1.0, 5, 2, 7, 3), column(False, True, False, False, True)
    centred = returns.centre_rewards(reward, ends, torch.tensor(4.0), gamma=0.9)
    before, after = (
        returns.lambda_returns(r, 0 * r, ends, ends & False, 0.9, 1.0) for r in (reward, centred)
    )
    assert torch.allclose(before - after, torch.tensor(4 / 0.1))


def test_advantage_weights_are_capped_without_overflow():
    weights = returns.advantage_weights(torch.tensor([-1.0, 0, 1, 1e30]), 0.5, 20)
    assert weights.tolist() == pytest.approx([math.exp(-2), 1, math.exp(2), 20])


def test_clipping_removes_gains_but_not_losses():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([2.0, -2, 2, -2])
    gain = returns.clipped_surrogate(ratio.log(), advantage, 0.2)
    assert gain.tolist() == pytest.approx([2.4, -3, 1, -1.6])
