"""SAC's two action-value networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.layers import StackedLinear, orthogonal, stacked_mlp


class TwinQ(nn.Module):
    def __init__(self, spec: Spec, hidden: Sequence[int]) -> None:
        super().__init__()
        self.actions = ActionSpace(spec)
        self.mlp = stacked_mlp(2, spec.obs_shape[0] + spec.action_size, hidden, "relu")
        orthogonal(self.mlp, gain=1.0)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        """[2, B]."""
        return self.mlp(self._inputs(obs, action)).squeeze(-1)

    @torch.no_grad()
    def lower(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The lower of the two values, [B], and its gradient in the action.

        Each row goes back through its own network alone, which is half of autograd's work.
        """
        values, weights, hidden = self._inputs(obs, action), [], []
        for layer in self.mlp:
            values = layer(values)
            if isinstance(layer, StackedLinear):
                weights.append(layer.weight.data)
            else:
                hidden.append(values)
        value, which = values.squeeze(-1).min(0)
        weights[0] = weights[0][:, obs.shape[1] :]
        slope = torch.empty_like(action)
        for twin in range(2):
            rows, back = (which == twin).nonzero()[:, 0], weights[-1][twin].T
            for weight, units in zip(weights[-2::-1], hidden[::-1], strict=True):
                # After a ReLU, a unit's sign is its derivative.
                back = units[twin].index_select(0, rows).sign_().mul_(back) @ weight[twin].T
            slope[rows] = back
        return value, slope / self.actions.radius

    def _inputs(self, obs: Tensor, action: Tensor) -> Tensor:
        return torch.cat([obs, self.actions.to_unit(action)], -1).expand(2, -1, -1)
