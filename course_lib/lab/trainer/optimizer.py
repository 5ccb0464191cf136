"""Muon for the blocks' matrices and Adam for the rest, as the one optimizer of `train_step`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from course_lib.lab.trainer.recipe import Recipe
from course_lib.lab.training import Weights

# Each weight's share of the learning rate. The blocks' gains have none, and stay at 1.
ATTENTION = {"w_q": 0.5, "w_k": 0.5, "w_v": 0.4, "w_o": 0.4}
SWIGLU = {"w_gate": 1.0, "w_up": 1.0, "w_down": 0.75}
ADAM = {"table": 0.4, "final_gain": 0.4}
BETAS = (0.85, 0.99)


def even_out(x: Tensor) -> Tensor:
    """Bring each matrix's singular values near to 1, by three rounds of Newton and Schulz's method.

    x: (N, rows, columns), with no more rows than columns. Returns the same shape.
    """
    gram = x @ x.mT
    # The rounds need singular values of at most 1. This scaling leaves them closer to 1 than
    # dividing by the norm does, so that three rounds do the work of the usual five.
    scale = gram.abs().sum(dim=-1, keepdim=True).clamp_min(1e-20).rsqrt()
    x, gram = x * scale, gram * scale * scale.mT
    for rounds_left in (2, 1, 0):
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        if rounds_left:
            gram = x @ x.mT
    return x


class Optimizer:
    """It has what `train_step` may use of a torch optimizer: zero_grad, step and param_groups.

    It is not a subclass, because making the first of those takes seconds of imports.
    """

    def __init__(self, weights: Weights, recipe: Recipe) -> None:
        self.recipe = recipe
        # Matrices of one shape are stacked, so that a few large products serve them all.
        self._stacks = {
            kind: [(block[name], name, share) for block in weights["blocks"] for name, share in of]
            for kind, of in (("attention", ATTENTION.items()), ("swiglu", SWIGLU.items()))
        }
        self._others = {name: weights[name] for name in ADAM}
        self.state: dict[str, Tensor] = {}
        for kind, stack in self._stacks.items():
            first = stack[0][0]
            self.state[f"{kind}.mean"] = first.new_zeros(len(stack), *first.shape)
        for name, weight in self._others.items():
            self.state[f"{name}.mean"] = torch.zeros_like(weight)
            self.state[f"{name}.square"] = torch.zeros_like(weight)
        matrices = [weight for stack in self._stacks.values() for weight, _, _ in stack]
        self._trained = [w.requires_grad_() for w in (*matrices, *self._others.values())]
        self.param_groups: list[dict[str, Any]] = [{"params": self._trained, "lr": recipe.rate(0)}]
        self.steps_taken = 0

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self._trained:
            weight.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        rate = self.param_groups[0]["lr"] = self.recipe.rate(self.steps_taken)
        self.steps_taken += 1
        with torch.no_grad():
            for kind, stack in self._stacks.items():
                self._muon(stack, self.state[f"{kind}.mean"], rate)
            for name, weight in self._others.items():
                self._adam(name, weight, rate * ADAM[name])
        return loss

    def _muon(self, stack: list[tuple[Any, str, float]], mean: Tensor, rate: float) -> None:
        gradients = torch.stack([w.grad.T if name == "w_down" else w.grad for w, name, _ in stack])
        mean.lerp_(gradients, 1 - self.recipe.momentum)
        changes = even_out(gradients.lerp_(mean, self.recipe.momentum))  # Nesterov's look ahead
        for (weight, name, share), change in zip(stack, changes, strict=True):
            if self.recipe.weight_decay:
                weight.mul_(1 - rate * share * self.recipe.weight_decay)
            weight.sub_(change.T if name == "w_down" else change, alpha=rate * share)

    def _adam(self, name: str, weight: Any, rate: float) -> None:
        mean = self.state[f"{name}.mean"].lerp_(weight.grad, 1 - BETAS[0])
        square = self.state[f"{name}.square"].lerp_(weight.grad.square(), 1 - BETAS[1])
        # Both averages started at zero, so at first they are too small by these factors.
        mean_share, square_share = (1 - beta**self.steps_taken for beta in BETAS)
        weight.addcdiv_(mean, (square / square_share).sqrt_().add_(1e-8), value=-rate / mean_share)
