import pytest
import torch

from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.twin_q import TwinQ


@pytest.mark.parametrize("hidden", [(8,), (8, 1), (16, 8, 4)])
@pytest.mark.parametrize("rows", [1, 50])
def test_the_lower_values_gradient_is_autograds(hidden, rows):
    torch.manual_seed(0)
    twins = TwinQ(Spec((3,), low=(-2.0, 0.0), high=(2.0, 0.5)), hidden)
    obs, action = torch.randn(rows, 3), torch.rand(rows, 2, requires_grad=True)
    lower = twins(obs, action).min(0).values
    value, slope = twins.lower(obs, action)
    torch.testing.assert_close(value, lower)
    torch.testing.assert_close(slope, torch.autograd.grad(lower.sum(), action)[0])
