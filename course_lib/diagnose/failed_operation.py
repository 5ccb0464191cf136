"""Explaining a crash by the tensors that the failing operation was handed."""

import re
from numbers import Real

from torch import Tensor

from course_lib.checking import describe
from course_lib.checking.describe import headline
from course_lib.checking.exercise import Mistake
from course_lib.checking.values import same
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.operations import (
    Operation,
    Run,
    arguments_read,
    leading_to,
    tensors_in,
)

_LOOK_UPS = ("getitem", "setitem", "index_select", "gather", "embedding", "index")


def wrong_kind_of_number(inquiry: Inquiry, i: int) -> Mistake | None:
    """Find whole numbers where floats belong, or the reverse, and say where they came from."""
    run = inquiry.theirs(i)
    if not run.failed:
        return None
    op = run.failed[-1]
    made = [source.result for source in op.sources]
    if any(map(_is_one_hot, made)) and re.search("dtype|scalar type|implemented", str(op.error)):
        return Mistake(
            "one-hot-not-float",
            "Your one-hot vectors hold whole numbers, as `one_hot` gives them, or booleans. A "
            "matrix product needs floats on both sides, and `.float()` converts them.",
            (),
        )
    if op.name in _LOOK_UPS:
        for path in sorted(arguments_read(leading_to([op]))):
            if _is_the_index(inquiry, run, op, path):
                return Mistake(
                    "index-not-whole",
                    f"You use `{path}` as an index, to look things up in a table. But `{path}` "
                    "need not be whole numbers here, or start at 0, and a table has rows only for "
                    "those. Calculate with its values instead, and you need no table.",
                    (),
                )
    return None


def wrong_kind_of_argument(inquiry: Inquiry, i: int) -> Mistake | None:
    """Find a call to an earlier exercise that hands it, say, a tensor where it wants a function."""
    failed = inquiry.theirs(i).failed
    for step in inquiry.earlier:
        for op in failed:
            if op.function is inquiry.subject.helpers.get(step.name):
                wanted = step.named(step.draw_cases(0)[0].args)
                if len(op.args) + len(op.keywords) != len(wanted):
                    continue
                for name, value in (dict(zip(wanted, op.args, strict=False)) | op.keywords).items():
                    if name in wanted and (kind := _kind(wanted[name])) != _kind(value):
                        message = f"`{step.name}` wants {kind} as its `{name}`, and you hand it "
                        message += f"{_kind(value)}. Compare the call with its `def` line."
                        return Mistake("wrong-kind-of-argument", message, ())
    return None


def linear_transposes(inquiry: Inquiry, i: int) -> Mistake | None:
    for op in inquiry.theirs(i).failed[-1:]:
        shapes = [t.shape for t in tensors_in(*op.args)] if op.name == "linear" else []
        if len(shapes) > 1 and shapes[0][-1:] == shapes[1][:1] != shapes[1][-1:]:
            message = "torch's `linear` wants its weight as (out, in), and transposes it. The "
            message += "one that you hand it is (in, out), ready to stand on the right of `@`."
            return Mistake("linear-transposes", message, ())
    return None


def _kind(value: object) -> str:
    if isinstance(value, Real) or (isinstance(value, Tensor) and not value.ndim):
        return "a number"
    return "a function" if callable(value) else describe.kind(value).partition(" of ")[0]


def _is_one_hot(value: object) -> bool:
    if not isinstance(value, Tensor) or value.is_floating_point() or not value.ndim:
        return False
    return bool((value >= 0).all() and (value.sum(-1) == 1).all())


def _is_float(value: object) -> bool:
    return any(tensor.is_floating_point() for tensor in tensors_in(value))


def _is_the_index(inquiry: Inquiry, run: Run, op: Operation, path: str) -> bool:
    """Say whether the index comes from this argument alone, which holds fractions at times."""
    if len({_is_float(inquiry.given(i).get(path)) for i in range(len(inquiry.trials))}) < 2:
        return False
    index = {"embedding": op.args[:1], "index": op.args[:1], "setitem": op.args[1:2]}
    handed = list(tensors_in(*index.get(op.name, op.args[1:])))
    return any(
        same(tensor, source.result) and arguments_read(leading_to([source])) == {path}
        for tensor in handed
        for source in op.sources
    ) or (path in op.reads and any(same(t, run.given[path]) for t in handed))


def same_crash(inquiry: Inquiry, i: int) -> Mistake | None:
    """Find the one known mistake that stops at the same operation, on the same tensors."""
    if not (failed := inquiry.theirs(i).failed):
        return None
    theirs, found = failed[-1], {}
    for mistake, wrong in inquiry.lineup.suspects:
        error = inquiry.lineup.outcome(wrong, i).error
        if error and theirs.error and headline(error) == headline(theirs.error):
            for op in inquiry.run_known(wrong, i).failed[-1:]:
                handed = [[*tensors_in(*each.args), _subscripts(each)] for each in (op, theirs)]
                if op.name == theirs.name and same(*handed):
                    found[mistake.id] = mistake
    return next(iter(found.values())) if len(found) == 1 else None


def _subscripts(op: Operation) -> str:
    return str(op.args[0]) if op.name == "einsum" else ""
