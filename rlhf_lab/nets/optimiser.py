"""The optimiser behind every update."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rlhf_lab.core.state import State


class Optimiser:
    """AdamW, on PyTorch's fused kernel.

    `torch.optim` runs the same kernel, but imports the compiler first, which takes seconds, and
    spends longer around each step than a small network's step takes.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        self.parameters: list[Tensor] = [p for p in parameters if p.requires_grad]
        self.lr, self.weight_decay, self.eps = lr, weight_decay, eps
        self.reset()

    def reset(self) -> None:
        self.steps = self.parameters[0].new_zeros(())
        self.mean = [torch.zeros_like(p) for p in self.parameters]
        self.square = [torch.zeros_like(p) for p in self.parameters]

    def minimise(self, loss: Tensor, max_grad_norm: float | None = None) -> Tensor:
        """One step. Gradients are computed for this optimiser's parameters alone."""
        grads = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            divisor = None
            if max_grad_norm is not None:
                norm = torch.stack(torch._foreach_norm(grads)).norm()
                divisor = (norm / max_grad_norm).clamp(min=1)
            self.steps += 1
            torch._fused_adamw_(
                self.parameters,
                [grad.contiguous() for grad in grads],  # the kernel ignores strides
                self.mean,
                self.square,
                [],
                [self.steps] * len(grads),
                lr=self.lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self.weight_decay,
                eps=self.eps,
                amsgrad=False,
                maximize=False,
                grad_scale=divisor,
            )
        return loss.detach()

    def state_dict(self) -> State:
        return {"moments": [self.steps, *self.mean, *self.square]}

    def load_state_dict(self, state: State) -> None:
        for own, saved in zip(self.state_dict()["moments"], state["moments"], strict=True):
            own.copy_(saved)
