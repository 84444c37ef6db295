"""The optimiser behind every update."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from rlhf_lab.core.state import State


class Optimiser:
    """AdamW, on PyTorch's fused kernel.

    `torch.optim` runs the same kernel, but imports the compiler first, which takes seconds, and
    spends longer around each step than a small network's step takes.

    A parameter with an attribute `own_lr`, such as a pretrained encoder's, has that rate and no
    weight decay.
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
        self.full_lr = lr  # `lr` may follow a schedule
        self.groups: dict[float | None, list[int]] = {}
        for row, parameter in enumerate(self.parameters):
            self.groups.setdefault(getattr(parameter, "own_lr", None), []).append(row)
        self.reset()

    def reset(self) -> None:
        self.steps = self.parameters[0].new_zeros(())
        self.mean = [torch.zeros_like(p) for p in self.parameters]
        self.square = [torch.zeros_like(p) for p in self.parameters]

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
        divisor = None
        if max_norm is not None:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(list(grads))))
            divisor = (norm / max_norm).clamp_(min=1)
        self.steps += 1
        for own_lr, rows in self.groups.items():
            torch._fused_adamw_(
                [self.parameters[row] for row in rows],
                [grads[row].contiguous() for row in rows],  # the kernel ignores strides
                [self.mean[row] for row in rows],
                [self.square[row] for row in rows],
                [],
                [self.steps] * len(rows),
                lr=self.lr if own_lr is None else own_lr * self.lr / self.full_lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self.weight_decay if own_lr is None else 0.0,
                eps=self.eps,
                amsgrad=False,
                maximize=False,
                grad_scale=divisor,
            )

    def state_dict(self) -> State:
        return {"moments": [self.steps, *self.mean, *self.square]}

    def load_state_dict(self, state: State) -> None:
        for own, saved in zip(self.state_dict()["moments"], state["moments"], strict=True):
            own.copy_(saved)
