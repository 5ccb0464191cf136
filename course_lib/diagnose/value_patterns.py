"""Patterns in wrong values that need no catalogue. Each must hold on every input that it can."""

from typing import Any

import torch
from torch import Tensor

from course_lib.checking import describe
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial, first_failure
from course_lib.checking.values import is_plain_tensor, same
from course_lib.checking.verdict import Verdict, refuse
from course_lib.diagnose.wrong_form import swapped_axes

EVERY_SHAPE = (
    "Is every size read from a `.shape`, and is every axis counted from the end, with -1 for the "
    "last?"
)


def not_finite(answer: Answer, trials: list[Trial]) -> Verdict | None:
    trial = first_failure(trials)
    if not isinstance(trial.got, Tensor) or trial.got.isfinite().all():
        return None
    bad = ~trial.got.isfinite()
    if bad.all():
        where = "in every entry"
    else:
        where = (
            f"in {int(bad.sum())} of {bad.numel()} entries, first at {bad.nonzero()[0].tolist()}"
        )
    is_nan = bool(trial.got.isnan().any())
    return refuse(
        "nan" if is_nan else "infinite",
        f"Your result has {'NaN (not a number)' if is_nan else 'an infinity'} {where}, and it "
        "would spread to everything computed from it. The usual sources are the `exp` of a large "
        "number, a division by 0, the root or log of a negative number, and inf - inf or 0 * inf. "
        "Print each step to find the first that has one.",
        trial.example(),
    )


def not_repeatable(answer: Answer, trials: list[Trial]) -> Verdict | None:
    trial = first_failure(trials)
    if same(answer.call(trial.case.args).value, trial.got):
        return None
    return refuse(
        "not-repeatable",
        "Called twice on the same input, your function gave two different results. It should "
        "depend on its arguments alone. Does it draw random numbers, make new weights, or keep "
        "something from one call to the next?",
    )


def returns_input(answer: Answer, trials: list[Trial]) -> Verdict | None:
    given = [answer.exercise.named(trial.case.args) for trial in trials]
    for name in given[0]:
        if all(same(t.got, args.get(name)) for t, args in zip(trials, given, strict=True)):
            return refuse(
                "returns-input",
                f"Your function returns `{name}` just as it came in. Is the result of your work "
                "kept under a name, and is that the name which you return?",
                first_failure(trials).example(),
            )
    return None


def one_result_wrong(trials: list[Trial]) -> Verdict | None:
    """Of three or more results, find the only one that is ever wrong."""
    count = len(trials[0].want) if isinstance(trials[0].want, tuple) else 0
    if count < 3 or not all(isinstance(t.got, tuple) and len(t.got) == count for t in trials):
        return None
    wrong = [i for i in range(count) if not all(same(t.got[i], t.want[i]) for t in trials)]
    if len(wrong) != 1 or wrong == [0]:  # the first is the real work, and has better diagnoses
        return None
    return refuse(
        "returns-wrong-variable",
        f"Of your {count} results, only number {wrong[0] + 1} is wrong. Look at what stands in "
        "that place after `return`: is it the name that you meant, and does it still hold what "
        "the docstring asks for?",
        first_failure(trials).example(),
    )


def transposed_result(answer: Answer, trials: list[Trial]) -> Verdict | None:
    failed = [trial for trial in trials if not trial.right]
    if not all(is_plain_tensor(t.got) and swapped_axes(t.got, t.want) for t in failed):
        return None
    return refuse(
        "axes-swapped",
        "Your numbers are right, but two axes have changed places, as rows and columns do in a "
        "transpose. Which index is which?",
        failed[0].example(),
    )


def scaled_or_shifted(answer: Answer, trials: list[Trial]) -> Verdict | None:
    pairs = [(_numbers(trial.got), _numbers(trial.want)) for trial in trials]
    if any(got is None or want is None or got.shape != want.shape for got, want in pairs):
        return None
    found = [(got, want) for got, want in pairs if got is not None and want is not None]
    got, want = next(pair for pair, trial in zip(found, trials, strict=True) if not trial.right)
    factor, offset = _factor(got, want), float((got - want).mean())
    example = first_failure(trials).example()
    if all(same(got, -want) for got, want in found):
        return refuse(
            "wrong-sign",
            "Every number has the right size and the wrong sign. Look for a minus too many or "
            "too few, or a subtraction the wrong way round.",
            example,
        )
    if abs(factor) > 1e-9 and all(same(got, factor * want) for got, want in found):
        return refuse(
            "constant-factor",
            f"On every input, your result is {factor:.4g} times the wanted one. So the structure "
            "is right: look for a constant that multiplies or divides, or a term counted twice.",
            example,
        )
    if all(same(got, want + offset) for got, want in found):
        return refuse(
            "constant-offset",
            f"On every input, your numbers are {abs(offset):.4g} too "
            f"{'high' if offset > 0 else 'low'}. Look for a constant that is added or taken away, "
            "or for counting that starts in the wrong place.",
            example,
        )
    if (
        want.numel() > 2
        and abs(factor) > 1e-9
        and all(same(a, _factor(a, b) * b) for a, b in found)
    ):
        return refuse(
            "wrong-scale",
            f"Your result is the wanted one times a single number, here {factor:.4g}, which "
            "changes from input to input. Do you divide or multiply by a size where you should "
            "not, or take a mean where a sum belongs?",
            example,
        )
    return None


def _numbers(value: Any) -> Tensor | None:
    if is_plain_tensor(value):
        return None if value.dtype == torch.bool else value.detach().double()
    items = value if isinstance(value, list) else [value]
    return torch.tensor(items).double() if all(type(item) is int for item in items) else None


def _factor(got: Tensor, want: Tensor) -> float:
    return float((got * want).sum() / (want * want).sum().clamp(min=1e-30))


def works_only_for(trials: list[Trial]) -> str | None:
    """If one shape separates the inputs that passed from those that failed, say which."""
    exercise = trials[0].exercise
    passes = sum(trial.right for trial in trials)
    if not passes or len(trials) - passes < 2:
        return None

    def only_among_the_right(measures: list[int | None]) -> int | None:
        right = {size for size, trial in zip(measures, trials, strict=True) if trial.right}
        size = right.pop()
        return size if not right and measures.count(size) == passes else None

    name = next(iter(exercise.parameters), "")
    if "..." in exercise.axes.get(name, ""):
        count = only_among_the_right([trial.case.args[0].ndim for trial in trials])
        if count is not None:
            axes = "1 axis" if count == 1 else f"{count} axes"
            return f"Your function was right when `{name}` had {axes}, and not otherwise."
    sizes = [describe.axis_sizes(exercise, exercise.named(trial.case.args)) for trial in trials]
    for axis in filter(str.isalnum, sizes[0]):
        size = only_among_the_right([found.get(axis) for found in sizes])
        # A success at size 1 is no clue: there, most slips make no difference.
        if size is not None and size > 1 and passes > 1:
            return f"Your function was right when {axis} was {size}, and not otherwise."
    return None


def one_shape_only(answer: Answer, trials: list[Trial]) -> Verdict | None:
    observed = works_only_for(trials)
    if not observed or sum(trial.right for trial in trials) < 2:  # one success may be luck
        return None
    return refuse(
        "one-shape-only",
        f"{observed} {EVERY_SHAPE}",
        first_failure(trials).example(),
    )
