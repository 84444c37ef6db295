"""SAC's two action-value networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.layers import Normaliser, orthogonal, stacked_mlp


class TwinQ(nn.Module):
    """Two independent Q-networks, evaluated together (Fujimoto et al., 2018; arXiv:1802.09477)."""

    def __init__(
        self, spec: Spec, hidden: Sequence[int], normalise: bool = False, layer_norm: bool = False
    ) -> None:
        super().__init__()
        self.actions = ActionSpace(spec)
        self.normaliser = Normaliser(spec.obs_shape[0]) if normalise else nn.Identity()
        inputs = spec.obs_shape[0] + spec.action_size
        self.mlp = stacked_mlp(2, inputs, hidden, "relu", layer_norm=layer_norm)
        orthogonal(self.mlp, gain=1.0)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        """Both values of each action, [2, B]."""
        inputs = torch.cat([self.normaliser(obs), self.actions.to_unit(action)], -1)
        return self.mlp(inputs.expand(2, -1, -1)).squeeze(-1)
