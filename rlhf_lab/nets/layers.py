"""Small layers shared by all networks."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "leaky_relu": lambda: nn.LeakyReLU(inplace=True),
    "tanh": nn.Tanh,
}


class Moments(nn.Module):
    """The exact mean and population variance of all batches seen (Chan et al., 1979)."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.long))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    @property
    def std(self) -> Tensor:
        return (self.variance + 1e-8).sqrt()

    def update(self, batch: Tensor) -> None:
        self.count += len(batch)
        share = len(batch) / self.count
        variance, mean = torch.var_mean(batch, 0, correction=0)
        shift = mean - self.mean
        self.variance.lerp_(variance, share).add_(share * (1 - share) * shift**2)
        self.mean += share * shift


class Normaliser(Moments):
    """Standardises its input. It is clipped, since a feature may hardly have varied so far."""

    scale: Tensor
    limit = 10.0

    def __init__(self, size: int, min_std: float = 0.0) -> None:
        super().__init__(size)
        self.min_std = min_std
        self.register_buffer("scale", torch.ones(size))

    def update(self, batch: Tensor) -> None:
        super().update(batch)
        self.scale.copy_(1 / self.std.clamp(min=self.min_std))  # a CUDA graph holds its address

    def use_exact_scale(self) -> None:
        """Until the next update, drop the floor for features that vary by more than rounding."""
        std = self.variance.sqrt()
        self.scale.copy_(torch.where(std > 1e-5 * self.mean.abs(), 1 / std, self.scale))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).mul_(self.scale).clamp_(-self.limit, self.limit)


def observe(obs: Tensor, *networks: nn.Module) -> None:
    """Update the statistics of every `Normaliser` in these networks."""
    for network in networks:
        for module in network.modules():
            if isinstance(module, Normaliser):
                module.update(obs)


class StackedLinear(nn.Module):
    """A linear layer for each member, [E, B, in] to [E, B, out], started like `nn.Linear`."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.weight.shape[-1] == 1:  # a matrix product this thin is slow
            return (inputs * self.weight.mT).sum(-1, keepdim=True) + self.bias
        return torch.bmm(inputs, self.weight).add_(self.bias)

    def on_columns(self, inputs: Tensor) -> Tensor:
        """[E, in, B] to [E, out, B]."""
        return torch.baddbmm(self.bias.mT, self.weight.mT, inputs)


def on_columns(layers: Iterable[nn.Module], values: Tensor) -> Tensor:
    """[E, in, B] to [E, out, B]. Narrow layers are faster with a column for each input."""
    for layer in layers:
        values = layer.on_columns(values) if isinstance(layer, StackedLinear) else layer(values)
    return values


def stacked_mlp(
    members: int,
    inputs: int,
    hidden: Sequence[int],
    activation: str,
    outputs: int = 1,
    layer_norm: bool = False,
) -> nn.Sequential:
    """Independent networks, evaluated together."""
    layers: list[nn.Module] = []
    sizes = [inputs, *hidden]
    for size, next_size in pairwise(sizes):
        layers.append(StackedLinear(members, size, next_size))
        if layer_norm:  # with no weights of its own, which the members would share
            layers.append(nn.LayerNorm(next_size, elementwise_affine=False))
        layers.append(ACTIVATIONS[activation]())
    return nn.Sequential(*layers, StackedLinear(members, sizes[-1], outputs))


def orthogonal(network: nn.Module, gain: float) -> None:
    """Start every layer with orthogonal weights and zero biases."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | StackedLinear):
            weights = layer.weight.data
            for weight in weights if isinstance(layer, StackedLinear) else [weights]:
                nn.init.orthogonal_(weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
