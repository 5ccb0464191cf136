"""Things that are true of every right answer, whatever its numbers."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from course_lib.checking.draw import Draw
from course_lib.checking.exercise import Case, Property
from course_lib.checking.running import Answer
from course_lib.checking.values import is_plain_tensor, same
from course_lib.checking.verdict import Verdict, refuse

SLACK = 5  # both sides of these comparisons carry the answer's own rounding


def holds(test: Callable[..., bool], message: str) -> Property:
    """Require test(result, *args). A break is a symptom of many slips, so it names none."""

    def check(answer: Answer, case: Case) -> Verdict | None:
        result = answer.call(case.args).value
        return None if test(result, *case.args) else refuse(None, message)

    return check


def causal(name: str) -> Property:
    """Changing the last token of the (B, T, ...) argument changes no earlier position."""
    return _unaffected(
        name,
        1,
        "leak-from-future",
        f"When only the last token of `{name}` was changed, your result changed at earlier "
        "positions too. A model that can see ahead learns to copy the answer, and has nothing to "
        "go on when it writes. Which step lets one position read another, and is it masked?",
    )


def separate_sequences(name: str) -> Property:
    """Changing the last sequence of a batch changes no other sequence."""
    return _unaffected(
        name,
        0,
        "leak-across-batch",
        f"When only the last sequence in `{name}` was changed, your result changed for other "
        "sequences too. The sequences of a batch have nothing to do with each other. Look for a "
        "sum, mean, softmax or reshape that takes in axis 0.",
        min_axes=3 if name != "ids" else 2,
    )


def separate_rows(name: str) -> Property:
    """Changing the last row of the (..., N) argument changes no other row."""
    return _unaffected(
        name,
        -2,
        "leak-across-rows",
        f"When only the last row of `{name}` was changed, other rows of your result changed too. "
        "Here each row, the numbers along the last axis, should be handled on its own. Look for a "
        "step that runs over another axis, or over the whole tensor.",
    )


def _unaffected(name: str, axis: int, mistake: str, message: str, min_axes: int = 2) -> Property:
    def check(answer: Answer, case: Case) -> Verdict | None:
        named = answer.exercise.named(case.args)
        original = named[name]
        if original.ndim < min_axes or original.shape[axis] < 2:
            return None
        before = answer.call(case.args).value
        after = answer.call(tuple({**named, name: _disturb(original, axis)}.values())).value
        if not (_has_axis(before, original, axis) and _has_axis(after, original, axis)):
            return None
        others = original.shape[axis] - 1
        if same(after.narrow(axis, 0, others), before.narrow(axis, 0, others), slack=SLACK):
            return None
        return refuse(mistake, message)

    return check


def _disturb(tensor: Tensor, axis: int) -> Tensor:
    changed = tensor.clone()
    last = changed.select(axis, -1)
    if tensor.is_floating_point():
        last += Draw(1).normal(*last.shape)
    else:
        last.copy_(last == 0)  # another valid id, whatever the vocabulary
    return changed


def _has_axis(result: Any, original: Tensor, axis: int) -> bool:
    return (
        is_plain_tensor(result) and result.ndim >= 2 and result.shape[axis] == original.shape[axis]
    )
