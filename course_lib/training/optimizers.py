"""The course's optimizers: what a training step may use of torch's, without torch's class.

Making the first `torch.optim` object imports torch's compiler, which takes two seconds.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Optimizer:
    """A subclass says how to `move` the weights, once they have their gradients."""

    def __init__(self, weights: list[Tensor], learning_rate: float) -> None:
        self.weights = weights
        self.param_groups: list[dict[str, Any]] = [{"params": weights, "lr": learning_rate}]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self.weights:
            if set_to_none:
                weight.grad = None
            elif weight.grad is not None:
                weight.grad.zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            self.move(self.param_groups[0]["lr"])
        return loss

    def move(self, rate: float) -> None:
        raise NotImplementedError


class AdamW(Optimizer):
    def __init__(
        self, weights: list[Tensor], learning_rate: float, beta1: float = 0.9, decay: float = 0.01
    ) -> None:
        super().__init__(weights, learning_rate)
        self.settings = {"beta1": beta1, "beta2": 0.99, "eps": 1e-8, "weight_decay": decay}
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.counts = [torch.zeros((), device=weight.device) for weight in weights]

    def move(self, rate: float) -> None:
        rows = zip(self.weights, self.means, self.squares, self.counts, strict=True)
        # A weight that the model never uses has no gradient, and stays as it is.
        if used := [(w, w.grad, *state) for w, *state in rows if w.grad is not None]:
            weights, grads, means, squares, counts = map(list, zip(*used, strict=True))
            how: dict[str, Any] = self.settings | {"amsgrad": False, "maximize": False}
            adamw(weights, grads, means, squares, [], counts, lr=rate, fused=True, **how)
