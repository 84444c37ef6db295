"""The optimiser behind every update."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rlhf_lab.core.state import State

BETA1, BETA2 = 0.9, 0.999
RATES = "lr", "weight_decay"


class Optimiser:
    """AdamW (Loshchilov and Hutter, 2019; arXiv:1711.05101), with one call for each step.

    It calls the fused kernel of `torch.optim.AdamW`. That class imports PyTorch's compiler, which
    takes 1.5 s, and on a small network its own Python takes longer than the kernel.

    Example:
        >>> layer = nn.Linear(3, 1)
        >>> optimiser = Optimiser(layer.parameters(), lr=1e-3)
        >>> loss = optimiser.minimise(layer(torch.ones(3)).square().sum(), max_grad_norm=1.0)

    Args:
        parameters: Frozen ones are skipped. One with an attribute `own_lr`, such as a pretrained
            encoder's, has that learning rate and no weight decay.
        lr: The learning rate. To follow a schedule, set the attribute `lr`.
        weight_decay: Decoupled from the gradient.
        eps: Adam's epsilon.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        self.parameters: list[Tensor] = [p for p in parameters if p.requires_grad]
        # A compiled step reads the rates from the device, so that a schedule needs no new program.
        self.rates = self.parameters[0].new_zeros(2)
        self.lr, self.weight_decay, self.eps, self.full_lr = lr, weight_decay, eps, lr
        self.groups: dict[float | None, list[int]] = {}
        for row, parameter in enumerate(self.parameters):
            self.groups.setdefault(getattr(parameter, "own_lr", None), []).append(row)
        self.steps = self.parameters[0].new_zeros(len(self.parameters))
        self.step_of = self.steps.unbind()  # a view for each parameter
        self.mean = [torch.zeros_like(p) for p in self.parameters]
        self.square = [torch.zeros_like(p) for p in self.parameters]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in RATES and value != vars(self).get(name):
            self.rates[RATES.index(name)].fill_(value)
        super().__setattr__(name, value)

    def reset(self) -> None:
        """Forget Adam's moments."""
        for moment in self.state_dict()["moments"]:
            moment.zero_()

    def tensors(self) -> list[Tensor]:
        """All that a step reads or writes, but for the gradients."""
        return [*self.parameters, *self.state_dict()["moments"], self.rates]

    def minimise(
        self, loss: Tensor, max_grad_norm: float | None = None, max_grad_value: float | None = None
    ) -> Tensor:
        """One step. Gradients are computed for this optimiser's parameters alone."""
        grads = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        if max_grad_value is not None:
            grads = tuple(grad.clamp(-max_grad_value, max_grad_value) for grad in grads)
        self.descend(grads, max_grad_norm)
        return loss.detach()

    @torch.no_grad()
    def descend(self, grads: Sequence[Tensor], max_norm: float | None = None) -> None:
        """One step, given the gradient of each parameter."""
        self.steps += 1
        divisor, compiling = None, torch.compiler.is_compiling()
        if max_norm is not None:
            # Inductor has no C++ for the norms of a whole list.
            norm = nn.utils.get_total_norm(grads, foreach=False if compiling else None)
            divisor = (norm / max_norm).clamp(min=1)
        if compiling:
            self._descend_traceably(grads if divisor is None else [g / divisor for g in grads])
            return
        for own_lr, rows in self.groups.items():
            torch._fused_adamw_(
                [self.parameters[row] for row in rows],
                [grads[row].contiguous() for row in rows],  # the kernel ignores strides
                [self.mean[row] for row in rows],
                [self.square[row] for row in rows],
                [],
                [self.step_of[row] for row in rows],
                grad_scale=divisor,
                lr=self.lr if own_lr is None else own_lr * self.lr / self.full_lr,
                beta1=BETA1,
                beta2=BETA2,
                weight_decay=self.weight_decay if own_lr is None else 0.0,
                eps=self.eps,
                amsgrad=False,
                maximize=False,
            )

    def _descend_traceably(self, grads: Sequence[Tensor]) -> None:
        """The same step in plain operations, which a compiler can fuse with the backward pass."""
        first, second = (-(self.steps[0] * math.log(beta)).expm1() for beta in (BETA1, BETA2))
        for own_lr, rows in self.groups.items():
            lr, decay = self.rates
            if own_lr is not None:
                lr, decay = lr * own_lr / self.full_lr, torch.zeros_like(decay)
            for row in rows:
                mean = self.mean[row].mul_(BETA1).add_((1 - BETA1) * grads[row])
                square = self.square[row].mul_(BETA2).add_((1 - BETA2) * grads[row].square())
                step = lr / first * mean / ((square * (1 / second)).sqrt() + self.eps)
                self.parameters[row].mul_(1 - lr * decay).sub_(step)

    def state_dict(self) -> State:
        return {"moments": [self.steps, *self.mean, *self.square]}

    def load_state_dict(self, state: State) -> None:
        for own, saved in zip(self.state_dict()["moments"], state["moments"], strict=True):
            own.copy_(saved)  # a single step count is broadcast
