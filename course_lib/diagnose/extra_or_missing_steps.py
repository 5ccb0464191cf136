"""Wrong results that still contain the right one: a step too many, or a part left undone."""

from collections.abc import Callable, Iterator
from itertools import permutations
from operator import itemgetter

import torch
from torch import Tensor

from course_lib.checking.exercise import Exercise, Function, Mistake
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial, first_failure
from course_lib.checking.values import agrees, is_plain_tensor, same
from course_lib.checking.verdict import Verdict, refuse

# The id, the step in words, and the step.
_STEPS: tuple[tuple[str, str, Callable[[Tensor], Tensor]], ...] = (
    ("relu", "a ReLU", torch.relu),
    ("abs", "taking absolute values", torch.abs),
    ("square", "squaring", torch.square),
    ("root", "a square root", torch.sqrt),
    ("reciprocal", "1 / x", torch.reciprocal),
    ("exp", "`exp`", torch.exp),
    ("log", "`log`", torch.log),
    ("tanh", "`tanh`", torch.tanh),
    ("sigmoid", "a sigmoid", torch.sigmoid),
    ("softmax", "a softmax", lambda x: x.softmax(-1)),
    ("unit-length", "scaling each row to length 1", lambda x: x / x.norm(dim=-1, keepdim=True)),
    ("reversal", "reversing the last axis", lambda x: x.flip(-1)),
    ("rounding", "rounding", torch.round),
    ("rounding", "rounding", lambda x: x.round(decimals=2)),
    ("rounding", "rounding", lambda x: x.round(decimals=3)),
)


def extra_step_mistakes(exercise: Exercise, want: object) -> Iterator[Mistake]:
    """Yield the oracle with one step too many, after it or before it."""
    oracle, first = exercise.right, next(iter(exercise.parameters), "")

    def after(step: Function) -> Function:
        return lambda *args: step(oracle(*args))

    def before(step: Function) -> Function:
        return lambda x, *rest: oracle(step(x), *rest)

    is_a_mask = isinstance(want, Tensor) and want.dtype == torch.bool  # its own square, as 0 and 1
    for id, words, step in () if is_a_mask else _STEPS:
        yield Mistake(
            f"extra-{id}",
            f"Your result is the wanted one put through one more step: {words}. Compare the end "
            "of your function with what the docstring says that it returns.",
            (after(step),),
        )
    for id, words, step in _STEPS[:3]:
        yield Mistake(
            f"extra-{id}-on-input",
            f"Your result is what comes of putting `{first}` through one more step first: "
            f"{words}. Is `{first}` given a new value while the old one is still needed?",
            (before(step),),
        )
    yield Mistake(
        "applied-twice",
        "Your result is what comes of doing the whole job twice, the second time on the result "
        "of the first.",
        (lambda x, *rest: oracle(oracle(x, *rest), *rest),),
    )
    yield Mistake(
        "input-added",
        f"Your result is the wanted one plus `{first}` itself. Look for an addition too many.",
        (lambda x, *rest: x + oracle(x, *rest),),
    )
    count = len(want) if isinstance(want, tuple) else 0
    yield Mistake(
        "results-in-wrong-order",
        "Each of your results is right, but you return them in the wrong order. Compare your "
        "`return` with the docstring.",
        tuple(after(itemgetter(*order)) for order in permutations(range(count)) if 1 < count < 6),
    )


def _failed_tensors(trials: list[Trial]) -> list[Trial]:
    """The failures that returned a tensor, or none at all if some returned anything else."""
    failed = [trial for trial in trials if not trial.right and not trial.raised]
    tensors = all(is_plain_tensor(t.got) and isinstance(t.want, Tensor) for t in failed)
    return failed if tensors else []


def axis_collapsed(answer: Answer, trials: list[Trial]) -> Verdict | None:
    failed = _failed_tensors(trials)
    if not failed or not failed[0].want.is_floating_point():
        return None
    ways: tuple[tuple[str, str, Function], ...] = (
        ("axis-summed", "summed along", torch.sum),
        ("axis-averaged", "averaged along", torch.mean),
        ("first-entry-only", "cut down to the first entry of", lambda x, axis: x.select(axis, 0)),
        ("last-entry-only", "cut down to the last entry of", lambda x, axis: x.select(axis, -1)),
    )
    for axis in (-1, -2, 0, 1):
        able = [trial for trial in failed if -trial.want.ndim <= axis < trial.want.ndim]
        for id, words, collapse in ways if len(able) > 1 else ():
            if all(same(t.got.squeeze(), collapse(t.want, axis).squeeze()) for t in able):
                return refuse(
                    id,
                    f"Your result is the wanted one, {words} axis {axis}. That axis should stay "
                    "whole. Compare the end of your function with the shape in the docstring.",
                    first_failure(trials).example(),
                )
    return None


def constant_result(answer: Answer, trials: list[Trial]) -> Verdict | None:
    if not all(is_plain_tensor(trial.got) for trial in trials):
        return None
    values = torch.cat([trial.got.detach().flatten() for trial in trials])
    if not len(values) or not (values == values[0]).all():
        return None
    return refuse(
        "constant-result",
        f"Every entry of your result is {values[0].item()}, whatever the input. If you start from "
        "a blank tensor, is anything written into it, and is it the one that you return?",
        first_failure(trials).example(),
    )


def part_left_undone(answer: Answer, trials: list[Trial]) -> Verdict | None:
    failed = _failed_tensors(trials)
    if len(failed) < 2 or any(trial.got.shape != trial.want.shape for trial in failed):
        return None
    if any(trial.got[~agrees(trial.got, trial.want)].any() for trial in failed):
        return None
    return refuse(
        "part-left-at-zero",
        "Some entries of your result are right, and all the others are 0. If you fill it in with "
        "a loop, does the loop cover every index, and does `return` wait until it has ended?",
        failed[0].example(),
    )


def scrambled(answer: Answer, trials: list[Trial]) -> Verdict | None:
    failed = _failed_tensors(trials)
    # Whole numbers and booleans repeat so often that the same ones prove nothing.
    if not failed or not failed[0].want.is_floating_point():
        return None
    if not all(same(t.got.flatten().sort().values, t.want.flatten().sort().values) for t in failed):
        return None
    return refuse(
        "scrambled",
        "Your result has all the right numbers, but in the wrong places. Look at each reshape, "
        "stack and transpose: a reshape regroups the numbers, and never changes their order.",
        failed[0].example(),
    )
