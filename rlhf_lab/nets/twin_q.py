"""SAC's two action-value networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlhf_lab.core.action_space import ActionSpace
from rlhf_lab.core.spec import Spec
from rlhf_lab.nets.layers import Normaliser, StackedLinear, orthogonal, stacked_mlp

TARGET_STD = 0.75  # of the Gaussian around a target, in bins


class TwinQ(nn.Module):
    """Two independent Q-networks, evaluated together (Fujimoto et al., 2018; arXiv:1802.09477)."""

    def __init__(
        self,
        spec: Spec,
        hidden: Sequence[int],
        normalise: bool = False,
        layer_norm: bool = False,
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.actions = ActionSpace(spec)
        self.normaliser = Normaliser(spec.obs_shape[0]) if normalise else nn.Identity()
        inputs = spec.obs_shape[0] + spec.action_size
        self.mlp = stacked_mlp(2, inputs, hidden, "relu", outputs, layer_norm)
        orthogonal(self.mlp, gain=1.0)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        """Both values of each action, [2, B]."""
        return self._outputs(obs, action).squeeze(-1)

    def loss(self, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
        return 2 * functional.mse_loss(self(obs, action), target.expand(2, -1))

    @torch.no_grad()
    def normalise_weights(self) -> None:
        """Scales each hidden layer to a mean norm of 1 for each unit.

        LayerNorm hides that scale, which otherwise grows until steps no longer change the layer
        (Lyle et al., 2024; arXiv:2407.01800).
        """
        for layer in list(self.mlp)[:-1]:
            if isinstance(layer, StackedLinear):
                scale = layer.weight.shape[-1] ** 0.5 / layer.weight.norm(dim=(1, 2), keepdim=True)
                layer.weight.mul_(scale)
                layer.bias.mul_(scale)

    def _outputs(self, obs: Tensor, action: Tensor) -> Tensor:
        inputs = torch.cat([self.normaliser(obs), self.actions.to_unit(action)], -1)
        return self.mlp(inputs.expand(2, -1, -1))


class CategoricalTwinQ(TwinQ):
    """A value is the mean of a histogram from -`limit` to `limit`, fitted by cross-entropy to a
    Gaussian around its target: HL-Gauss (Farebrother et al., 2024; arXiv:2403.03950)."""

    edges: Tensor
    centres: Tensor

    def __init__(
        self,
        spec: Spec,
        hidden: Sequence[int],
        normalise: bool,
        layer_norm: bool,
        bins: int,
        limit: float,
    ) -> None:
        super().__init__(spec, hidden, normalise, layer_norm, outputs=bins)
        orthogonal(self.mlp[-1], gain=0.1)
        edges = torch.linspace(-limit, limit, bins + 1)
        self.register_buffer("edges", edges)
        self.register_buffer("centres", (edges[1:] + edges[:-1]) / 2)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return (self._outputs(obs, action).softmax(-1) * self.centres).sum(-1)

    def loss(self, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
        return -(self.histogram(target) * self._outputs(obs, action).log_softmax(-1)).sum(-1).mean()

    def histogram(self, target: Tensor) -> Tensor:
        """[B] to [B, bins]."""
        edges = self.edges
        std = TARGET_STD * (edges[1] - edges[0])
        below = torch.erf((edges - target.clamp(edges[0], edges[-1])[:, None]) / (std * 2**0.5))
        return (below[:, 1:] - below[:, :-1]) / (below[:, -1:] - below[:, :1])
