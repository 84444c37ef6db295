import copy

import pytest
import torch

from rlhf_lab.core.rng import Stream
from rlhf_lab.nets.optimiser import Optimiser


@pytest.mark.parametrize("max_norm", [None, 0.05, 1e6])
def test_it_takes_the_same_steps_as_torch_adamw(max_norm):
    rng = Stream(0)
    with rng.initialising():
        ours = torch.nn.Conv2d(3, 4, 2)
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser(ours.parameters(), 0.01, weight_decay=2.0, eps=0.01)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=2.0, eps=0.01)
    for _ in range(5):
        batch = rng.normal(2, 3, 5, 5).contiguous(memory_format=torch.channels_last)
        optimiser.minimise(ours(batch).square().mean(), max_norm)
        reference.zero_grad()
        theirs(batch).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or torch.inf)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
