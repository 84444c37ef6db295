"""Functions of release 0.1 whose successors are called differently."""

import inspect
from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rlhf_lab.compat.names import ARGUMENTS, SAMPLERS, TRAINER_DEFAULTS
from rlhf_lab.core.records import Segments
from rlhf_lab.core.spec import Spec
from rlhf_lab.queries import samplers
from rlhf_lab.rewards.trainer import RewardTrainer

Sampler = Literal[*SAMPLERS]  # type: ignore[valid-type]
disagreement, entropy = samplers.Disagreement().score, samplers.Entropy().score
RULES = {
    "disagreement": (disagreement, False),
    "entropy": (entropy, False),
    "kcenter": (None, True),
    "kcenter_disagreement": (disagreement, True),
    "kcenter_entropy": (entropy, True),
}
_VECTORS = Spec((1,))


class Trainer(RewardTrainer):
    """With the defaults that it had."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs = {ARGUMENTS.get(key, key): value for key, value in kwargs.items()}
        given = inspect.signature(super().__init__).bind(*args, **kwargs).arguments
        super().__init__(**TRAINER_DEFAULTS | given)


def sampler_named(name: str, spec: Spec = _VECTORS) -> samplers.QuerySampler:
    own, shortlist = SAMPLERS[name]
    if own == "KCenter":
        return samplers.KCenter(spec, getattr(samplers, shortlist)() if shortlist else None)
    return samplers.Promising(spec) if own == "Promising" else getattr(samplers, own)()


def choose(
    sampler: str, count: int, candidates: Segments, labelled: Segments, net: Any
) -> Segments:
    return candidates[sampler_named(sampler).select(count, candidates, labelled, net)]


def promising(count: int, candidates: Segments, labelled: Segments, net: Any) -> Tensor:
    return sampler_named("promising").select(count, candidates, labelled, net)


@torch.enable_grad()
def lower(self: Any, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """Of `TwinQ`: the lower of the two values, and its gradient in the action."""
    action = action.detach().requires_grad_()
    value = self(obs, action).amin(0)
    return value.detach(), torch.autograd.grad(value.sum(), action)[0]


def compile_layers(networks: Iterable[nn.Module]) -> None:
    """In place, so that checkpoints are the same with and without."""
    for network in networks:
        for module in network.modules():
            if isinstance(module, nn.Sequential):
                module.compile(dynamic=True)
