"""Following a NaN or an empty tensor back to the operation that first made one."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from course_lib.checking.exercise import Mistake
from course_lib.checking.values import is_plain_tensor
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.operations import Operation, Run, leading_to, tensors_in

Sign = Callable[[Tensor], object]


def first_trouble(inquiry: Inquiry, i: int) -> Mistake | None:
    run = inquiry.theirs(i)
    # Elsewhere it may be harmless, as the start of a `cat` is.
    stopped = [*run.failed, *filter(None, [_origin(run, _has_nan)])]
    ends_empty = _shows(_is_empty, run.outcome.value, *(op.args for op in stopped))
    expected = _shows(_is_empty, *run.given.values(), inquiry.trials[i].want)
    if ends_empty and not expected and (op := _origin(run, _is_empty)):
        shape = tuple(next(t for t in _tensors(op.result) if _is_empty(t)).shape)
        return Mistake(
            "empty-tensor",
            f"This line makes a tensor of shape {shape}, with nothing in it, and you go on to use "
            "it. A slice that starts past the end gives one, and so does a size or a count of 0. "
            f"Print the numbers that go into it: where does each come from?\n{op.line}",
            (),
        )
    if _shows(_has_nan, run.outcome.value) and (op := _origin(run, _has_nan)):
        if _shows(_has_plus_infinity, *op.args):
            op = _origin(run, _has_plus_infinity) or op
        return Mistake("nan", f"Your result has NaN (not a number). {_why(op)}\n{op.line}", ())
    return None


def same_source_of_nan(inquiry: Inquiry, mistake: Mistake) -> bool:
    """All NaNs look alike. So say whether the answer's first comes about as the mistake's does."""

    def why(run: Run) -> str | None:
        made = (op for op in run.operations if op.is_torch and _shows(_has_nan, op.result))
        return next(map(_why, made), None)

    theirs = why(inquiry.theirs(0))
    return not theirs or theirs in (why(inquiry.run_known(wrong, 0)) for wrong in mistake.answers)


def _why(op: Operation) -> str:
    handed = list(_tensors(*op.args))
    if not _shows(_has_nan, op.result):
        if op.name == "exp":
            return "It starts with this `exp`, which overflows. What keeps its input small?"
        if op.name in ("div", "rdiv", "rsqrt", "reciprocal"):
            return "It starts with a division by 0 on this line. What should keep that above 0?"
        return "It starts with a plus infinity, made on this line. Should that be minus infinity?"
    if op.name in ("sqrt", "rsqrt", "pow", "log") and (handed[0] < 0).any():
        return (
            f"It starts on this line, where `{op.name}` is given a negative number. That quantity "
            "should never be negative, so is it the one that you think it is?"
        )
    if op.name == "mul":
        return "It starts on this line, which multiplies an infinity by 0."
    if _shows(_has_blocked_row, *handed):
        return (
            "It starts on this line, with a row in which every score is blocked, so that there is "
            "nothing to share out. Does your mask hide a position from itself, or is it the wrong "
            "way round?"
        )
    if op.name == "div" and len(handed) == 2 and (handed[1] == 0).any():
        return "It starts with 0 / 0 on this line. How did what you divide by come to be 0?"
    return f"The first is made by `{op.name}` on this line. Print what that is given."


def _origin(run: Run, sign: Sign) -> Operation | None:
    """Find the first of the operations that matter whose result shows the sign."""
    live = leading_to(run.ends)
    found = (op for op in run.operations if op.own and op in live and _shows(sign, op.result))
    return next(found, None)


def _tensors(*values: object) -> Iterator[Tensor]:
    return (t for t in tensors_in(*values) if is_plain_tensor(t) and not t.is_complex())


def _shows(sign: Sign, *values: object) -> bool:
    return any(map(sign, _tensors(*values)))


def _is_empty(tensor: Tensor) -> bool:
    return not tensor.numel()


def _has_nan(tensor: Tensor) -> Tensor:
    return tensor.isnan().any()


def _has_plus_infinity(tensor: Tensor) -> Tensor:
    return tensor.isposinf().any()


def _has_blocked_row(tensor: Tensor) -> Tensor:
    blocked = ~tensor if tensor.dtype == torch.bool else tensor.isneginf()
    return blocked.all(-1).any()
