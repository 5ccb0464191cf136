"""Explaining a result of the wrong type, shape or dtype."""

from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from course_lib.checking import describe
from course_lib.checking.trials import Trial
from course_lib.checking.values import is_plain_tensor, paired, same
from course_lib.checking.verdict import Verdict, refuse


def wrong_form(trial: Trial) -> Verdict | None:
    got, want = trial.got, trial.want
    if got is None:
        return refuse(
            "no-return",
            "Your function returned nothing, which Python shows as `None`. Working a value out, "
            "or printing it, does not hand it back. Does every path reach a `return`?",
        )
    return _compare(trial, got, want, "result")


def _compare(trial: Trial, got: Any, want: Any, path: str) -> Verdict | None:
    if pieces := paired(got, want, path):
        return next(filter(None, (_compare(trial, *piece) for piece in pieces)), None)
    if not _right_type(got, want):
        verdict = _wrong_type(got, want)
    elif isinstance(want, Tensor) and got.shape != want.shape:
        verdict = _wrong_shape(trial, got, want)
    elif isinstance(want, Tensor) and got.dtype != want.dtype and not trial.exercise.any_dtype:
        verdict = _wrong_dtype(got, want)
    else:
        return None
    return refuse(verdict.mistake, f"This is about `{path}`." * (path != "result"), verdict.message)


def _right_type(got: Any, want: Any) -> bool:
    if isinstance(want, Tensor):
        return is_plain_tensor(got)
    if isinstance(want, tuple | dict):  # and they could not be paired
        return same(got, want)
    if isinstance(want, list):
        return isinstance(got, list) and all(type(a) is type(b) for a in got for b in want[:1])
    return type(got) is type(want)


def _wrong_type(got: Any, want: Any) -> Verdict:
    if isinstance(got, dict) and isinstance(want, dict):
        rows = describe.table(("yours", describe.show([*got])), ("wanted", describe.show([*want])))
        return refuse(
            "wrong-keys", "Your dict's keys are not those that the docstring names.", rows
        )
    wanted = describe.kind(want) + (f" ({len(want)} of them)" if isinstance(want, tuple) else "")
    if isinstance(want, tuple) and isinstance(got, tuple):
        advice = f"Yours has {len(got)}. Is one missing, or are some in brackets of their own?"
    elif callable(got):
        advice = "Was a function or method named, but not called with brackets?"
    elif isinstance(want, Tensor) and isinstance(got, list):
        advice = (
            "Make one tensor of the list: `torch.tensor` does that for plain numbers, and "
            "`torch.stack` for tensors."
        )
    elif isinstance(want, Tensor) and isinstance(got, tuple):
        advice = "The next step needs one tensor. Look at what follows `return`."
    elif isinstance(want, Tensor):
        advice = (
            "Training needs a tensor, because only a tensor remembers how it was computed. "
            "`.item()`, `float`, NumPy and the functions of `math` all give back something else."
        )
    elif isinstance(want, int) and isinstance(got, float):
        advice = "In Python `/` always gives a float; `//` gives an int."
    else:
        advice = "The code that calls it relies on that type."
    return refuse(
        "wrong-type",
        f"Your function should return {wanted}, and it returned {describe.kind(got)}. {advice}",
        describe.table(("yours", describe.show(got)), ("wanted", describe.show(want))),
    )


def _wrong_shape(trial: Trial, got: Tensor, want: Tensor) -> Verdict:
    exercise = trial.exercise
    rows = describe.table(
        *describe.input_rows(exercise, trial.case, numbers=False),
        ("yours", f"shape {describe.shape(got)}"),
        ("wanted", f"shape {describe.with_axes(exercise, 'return', want)}"),
    )
    if same(got.squeeze(), want.squeeze()):
        return refuse(
            "extra-axis" if got.ndim > want.ndim else "missing-axis",
            "Your numbers are right, but the shape differs by an axis of size 1, which later "
            "steps would broadcast in the wrong way. Look at each `keepdim`, `squeeze` and "
            "`unsqueeze`. With no argument, `squeeze` removes every axis of size 1.",
            rows,
        )
    if axes := swapped_axes(got, want):
        return refuse(
            "axes-swapped",
            f"Your numbers are right, but axes {axes[0]} and {axes[1]} have changed places. Is "
            "there a transpose too many or too few, a product the wrong way round, or a `stack` "
            "along the wrong `dim`?",
            rows,
        )
    if same(got.flatten(), want.flatten()):
        return refuse(
            "wrong-grouping",
            "Your numbers are right and in the right order, but they are grouped into the wrong "
            "axes. If you flattened or reshaped along the way, do you restore the shape?",
            rows,
        )
    return refuse(
        "wrong-shape",
        "Your result has the wrong shape. Print the shape after each step, and find the first "
        "one that you did not expect.",
        rows,
    )


def swapped_axes(got: Tensor, want: Tensor) -> tuple[int, int] | None:
    pairs = combinations(range(got.ndim), 2)
    return next((pair for pair in pairs if same(got.transpose(*pair), want)), None)


def _wrong_dtype(got: Tensor, want: Tensor) -> Verdict:
    if want.dtype == torch.bool:
        return refuse(
            "wrong-dtype",
            f"Your result holds `{got.dtype}`, and a mask should hold True and False. `torch.ones` "
            "makes numbers, and so does joining numbers to booleans; `.bool()` converts them.",
        )
    return refuse(
        "wrong-dtype",
        f"Your result holds `{got.dtype}`, and the steps after it need `{want.dtype}`. Work in "
        "any dtype that you like inside, and look at where the result's own comes from: a new "
        "tensor's `dtype=`, or a conversion such as `.double()` or `.long()`.",
    )
