"""The optimizer of the lessons: torch's AdamW arithmetic, without its class.

Making the first `torch.optim` object imports torch's compiler, which would cost each lesson two
seconds.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """It has what `train_step` may use of a torch optimizer: zero_grad, step and param_groups."""

    def __init__(self, weights: list[Tensor], learning_rate: float) -> None:
        self._weights = weights
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._counts = [torch.zeros((), device=weight.device) for weight in weights]
        self.param_groups: list[dict[str, Any]] = [{"params": weights, "lr": learning_rate}]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self._weights:
            if set_to_none:
                weight.grad = None
            elif weight.grad is not None:
                weight.grad.zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        rows = zip(self._weights, self._means, self._squares, self._counts, strict=True)
        # A weight that the model never uses has no gradient, and stays as it is.
        if used := [(w, w.grad, *state) for w, *state in rows if w.grad is not None]:
            weights, gradients, means, squares, counts = map(list, zip(*used, strict=True))
            with torch.no_grad():
                adamw(
                    *(weights, gradients, means, squares, [], counts),
                    lr=self.param_groups[0]["lr"],
                    beta1=0.9,
                    beta2=0.99,
                    eps=1e-8,
                    weight_decay=0.01,
                    amsgrad=False,
                    maximize=False,
                    fused=True,
                )
        return loss
