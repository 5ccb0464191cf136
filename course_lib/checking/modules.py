"""An nn.Module as an answer: the weights that it makes, and running it on the check's own."""

from typing import Any

import torch
from torch import Tensor

from course_lib.checking.values import same
from course_lib.checking.verdict import Verdict, refuse


def weights_of(module: Any, init: dict[str, Any]) -> dict[str, Tensor]:
    return dict(module(**init).named_parameters())


def run_module(module: Any, *args: Any) -> Any:
    """The arguments are those of `forward`, then a dict for `__init__`, then the weights."""
    *inputs, init, weights = args
    return torch.func.functional_call(module(**init).eval(), weights, tuple(inputs))


def compare_weights(mine: dict[str, Tensor], oracle: Any, init: dict[str, Any]) -> Verdict | None:
    """Hold a new module's weights to the oracle's: names, shapes, what trains, how they start."""
    wanted, again = weights_of(oracle, init), weights_of(oracle, init)
    made = f"In `{oracle.__name__}({', '.join(f'{k}={v!r}' for k, v in init.items())})`"
    if mine.keys() != wanted.keys():
        return refuse(
            "wrong-weights",
            f"{made}, the weights are not those that the docstring names. Compare the lists "
            "below. A layer's `bias` is a weight too. A tensor counts as one "
            "only if it is an `nn.Parameter` that is kept on `self`, and layers in a list "
            "count only if that is an `nn.ModuleList`.",
            f"  yours   {', '.join(mine) or 'none'}",
            f"  wanted  {', '.join(wanted) or 'none'}",
        )
    for name, want in wanted.items():
        got, lead = mine[name], f"{made}, `self.{name}`"
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            have, need = (f"{tuple(t.shape)} of {t.dtype}" for t in (got, want))
            return refuse("weight-shape", f"{lead} has the shape {have}, and should have {need}.")
        if got.requires_grad != want.requires_grad:
            should = "be trained" if want.requires_grad else "stay as it is in training"
            return refuse("weight-frozen", f"{lead} should {should}. Look at its `requires_grad`.")
        if torch.equal(want, again[name]):
            if not same(got, want):
                return refuse("weight-start", f"{lead} does not start as the docstring says.")
        elif got.unique().numel() < min(2, got.numel()) or not got.isfinite().all():
            return refuse("weight-start", f"{lead} should start at random, and it does not.")
    return None
