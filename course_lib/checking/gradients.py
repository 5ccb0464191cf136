"""Checking that training could flow back through an answer whose values are right."""

from typing import Any

import torch
from torch import Tensor

from course_lib.checking import describe
from course_lib.checking.exercise import Case, Exercise
from course_lib.checking.random_inputs import Draw
from course_lib.checking.running import Answer
from course_lib.checking.trials import crashed
from course_lib.checking.values import ABSOLUTE, leaves, map_leaves, same
from course_lib.checking.verdict import Verdict, refuse

SLACK = 20  # a gradient is a longer calculation than its value, with more cancelling

_USUAL_CAUSES = (
    "Look for `.detach()`, `.data`, `.item()`, `float(...)`, `math` or NumPy, or a "
    "`torch.tensor(...)` around something that you computed: each keeps the numbers and forgets "
    "where they came from."
)


def trained_inputs(exercise: Exercise, case: Case) -> list[str]:
    return [
        path
        for path, leaf in leaves(exercise.named(case.args))
        if isinstance(leaf, Tensor)
        and leaf.is_floating_point()
        and leaf.numel()
        and case.gradient
        and path not in (*exercise.no_gradient, *case.frozen)
    ]


def check_gradients(answer: Answer, case: Case) -> Verdict | None:
    """Follow each tensor of the result on its own, so that none can cover for another."""
    exercise = answer.exercise
    paths = trained_inputs(exercise, case)
    if not paths:
        return None
    args, inputs = _tracked(exercise, case, paths)
    wanted = _gradients(exercise.right(*args), inputs)
    args, inputs = _tracked(exercise, case, paths)
    outcome = answer.call_on(args)
    lead = "Your values are right, but asking for their gradients, as training will, failed."
    if outcome.error is not None:
        return crashed(case, outcome.error, lead)
    try:
        found = _gradients(outcome.value, inputs)
    except RuntimeError as error:
        return crashed(case, error, lead)
    for result, wants in wanted.items():
        # A gradient that cancels to nothing is all rounding, so it is measured against the others.
        noise = ABSOLUTE * max(1.0, *(float(want.abs().max()) for want in wants))
        for path, got, want in zip(paths, found[result], wants, strict=True):
            if not (same(got, want, slack=SLACK) or (got - want).abs().max() < noise):
                return _explain(f"`{path}`" + f" from `{result}`" * (result != "result"), got, want)
    return None


def _tracked(
    exercise: Exercise, case: Case, paths: list[str]
) -> tuple[tuple[Any, ...], list[Tensor]]:
    def track(path: str, leaf: Any) -> Any:
        return leaf.clone().requires_grad_(path in paths) if isinstance(leaf, Tensor) else leaf

    named = map_leaves(exercise.named(case.args), track)
    return tuple(named.values()), [leaf for path, leaf in leaves(named) if path in paths]


def _gradients(results: Any, inputs: list[Tensor]) -> dict[str, list[Tensor]]:
    def of(result: Tensor) -> list[Tensor]:
        if not result.requires_grad:
            return [torch.zeros_like(tensor) for tensor in inputs]
        # Uneven weights, because the plain sum of a softmax has no gradient at all.
        loss = (result * Draw(0).normal(*result.shape)).sum()
        return list(torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True))

    return {path: of(leaf) for path, leaf in leaves(results, "result") if isinstance(leaf, Tensor)}


def _explain(path: str, got: Tensor, want: Tensor) -> Verdict:
    if not got.any():
        return refuse(
            "broken-gradient",
            f"Your values are right, but no gradient flows back to {path}, so training could "
            f"never improve it or anything before it. {_USUAL_CAUSES}",
        )
    if not want.any() and got.isfinite().all():
        return refuse(
            "unwanted-gradient",
            f"Your values are right, but a gradient flows back to {path}, where none should. "
            "Which step does the docstring say is held fixed?",
        )
    rows = describe.table(*describe.difference_rows(got, want, "gradient"))
    if not got.isfinite().all():
        return refuse(
            "nan-gradient",
            f"Your values are right, but the gradient for {path} is not a finite number "
            "everywhere, and one such step ruins a model. Does some step along the way make an "
            "inf or a NaN that you then hide, for instance with `torch.where`?",
            rows,
        )
    return refuse(
        "broken-gradient",
        f"Your values are right, but the gradient for {path} is not, so training would push "
        f"the weights the wrong way. Part of the calculation may be cut off. {_USUAL_CAUSES}",
        rows,
    )
