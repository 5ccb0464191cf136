"""Things that are true of every right answer, whatever its numbers."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from course_lib.checking.exercise import Case, Property
from course_lib.checking.random_inputs import Draw
from course_lib.checking.running import Answer
from course_lib.checking.values import is_plain_tensor, same
from course_lib.checking.verdict import Verdict, refuse

SLACK = 5  # both sides of these comparisons carry the answer's own rounding


def holds(test: Callable[..., bool], message: str) -> Property:
    """Require test(result, *args). A break is a symptom of many slips, so its id is general."""

    def check(answer: Answer, case: Case) -> Verdict | None:
        result = answer.call(case.args).value
        return None if test(result, *case.args) else refuse("broken-property", message)

    return check


def causal(name: str) -> Property:
    """Changing the last token of the (B, T, ...) argument changes no earlier position."""
    message = (
        f"When only the last token of `{name}` was changed, your result changed at earlier "
        "positions too. A model that can see ahead learns to copy the answer, and has nothing to "
        "go on when it writes. Which step lets one position read another, and is it masked?"
    )
    return _unaffected(name, 1, (-1,), refuse("leak-from-future", message))


def separate_sequences(name: str, min_axes: int = 3) -> Property:
    """Changing one sequence changes no other, if the argument has axes enough to be a batch."""
    message = (
        f"When just one sequence in `{name}` was changed, your result changed for other "
        "sequences too. The sequences of a batch have nothing to do with each other. Look for a "
        "sum, mean, softmax or reshape that takes in axis 0."
    )
    return _unaffected(name, 0, (0, -1), refuse("leak-across-batch", message), min_axes)


def separate_rows(name: str) -> Property:
    """Changing one row of the (..., N) argument changes no other row."""
    message = (
        f"When just one row of `{name}` was changed, other rows of your result changed too. "
        "Here each row, the numbers along the last axis, should be handled on its own. Look for a "
        "step that runs over another axis, or over the whole tensor."
    )
    return _unaffected(name, -2, (0, -1), refuse("leak-across-rows", message))


def _unaffected(
    name: str, axis: int, ends: tuple[int, ...], refusal: Verdict, min_axes: int = 2
) -> Property:
    """Disturb the argument at each of these ends of the axis, and watch the rest of it."""

    def check(answer: Answer, case: Case) -> Verdict | None:
        named = answer.exercise.named(case.args)
        original = named[name]
        if original.ndim < min_axes or original.shape[axis] < 2:
            return None
        before = answer.call(case.args).value
        for end in ends:
            args = {**named, name: _disturb(original, axis, end)}
            after = answer.call(tuple(args.values())).value
            if _has_axis(before, original, axis) and _has_axis(after, original, axis):
                rest = (axis, 1 if end == 0 else 0, original.shape[axis] - 1)
                if not same(after.narrow(*rest), before.narrow(*rest), slack=SLACK * case.slack):
                    return refusal
        return None

    return check


def _disturb(tensor: Tensor, axis: int, index: int) -> Tensor:
    changed = tensor.clone()
    part = changed.select(axis, index)
    if tensor.is_floating_point():
        part += Draw(1).normal(*part.shape)
    else:
        part.copy_(part == 0)  # another valid id, whatever the vocabulary
    return changed


def _has_axis(result: Any, original: Tensor, axis: int) -> bool:
    if not is_plain_tensor(result) or result.ndim < 2:
        return False
    return result.shape[axis] == original.shape[axis]
