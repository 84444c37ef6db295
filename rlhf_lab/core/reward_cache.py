"""The rewards of a whole replay buffer, computed once for each version of the reward model."""

from collections.abc import Hashable, Iterator

import torch
from torch import Tensor

from rlhf_lab.core.parts import RewardModel
from rlhf_lab.core.replay import ReplayBuffer

BLOCK = 1024  # the most steps that are rewarded together


class RewardCache:
    """Holds nothing that a checkpoint needs.

    A matrix product rounds differently at different batch sizes. So steps are always rewarded in
    the same blocks of ids, and a resumed run gets the same bits as an unbroken one.
    """

    def __init__(self) -> None:
        self.version: Hashable = None
        self.blocks: dict[range, Tensor] = {}  # by their ids

    @torch.no_grad()
    def read(self, replay: ReplayBuffer, reward: RewardModel, ids: range) -> Tensor:
        """The reward of each of `ids`, which run up to the latest step."""
        known = self.blocks if reward.version == self.version else {}
        blocks = {}
        for block in _blocks(ids):
            if block in known:
                blocks[block] = known[block]
            else:
                own = torch.arange(block.start, block.stop, device=replay.device)
                blocks[block] = reward(replay[own.clamp(min=ids.start)])
        self.version, self.blocks = reward.version, blocks
        return torch.cat(list(blocks.values()))[ids.start % BLOCK :]


def _blocks(ids: range) -> Iterator[range]:
    """Full ones, and then halves, quarters and so on, so that one new step redoes few others."""
    start, size = ids.start - ids.start % BLOCK, BLOCK
    while start < ids.stop:
        while start + size > ids.stop:
            size //= 2
        yield range(start, start + size)
        start += size
