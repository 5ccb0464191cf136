"""Finding a slip that no catalogue lists, by changing one torch operation as the answer runs.

If one such change makes the answer right on every input, then that operation is where to look.
The message gives the line and the kind of change, and never the change itself.
"""

import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from course_lib.checking.exercise import Function
from course_lib.checking.frames import is_learners, quote
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial
from course_lib.checking.values import copy, same
from course_lib.checking.verdict import Refused, Verdict, refuse

# Both count calls to torch, so that the verdict does not depend on the machine's speed.
BUDGET = 4000
LONGEST_ANSWER = 80  # a longer one would spend the budget on its first few lines

_KINDS = {
    "wrong-operator": "one operator on this line is exchanged for another. Compare each `+`, `-`, "
    "`*`, `/`, `@` and `**` with the formula.",
    "wrong-axis": "one operation on this line works along another axis. Print the shape of what "
    "it is given: which axis holds what you mean?",
    "operands-swapped": "the two sides of one operation on this line change places. Which belongs "
    "on the left?",
    "step-too-many": "one operation on this line is left out. Does the formula have it, and has "
    "an earlier step done it already?",
    "wrong-variable": "one operation on this line is given another of your variables. Does each "
    "name there hold what you think it does?",
}
_OPERATORS = {
    "add": (operator.sub, operator.mul),
    "sub": (operator.add, operator.truediv),
    "mul": (operator.add, operator.truediv, operator.matmul, operator.pow),
    "div": (operator.mul, operator.sub),
    "floordiv": (operator.truediv,),
    "pow": (operator.mul,),
    "matmul": (operator.mul,),
}
_ALONG_AN_AXIS = {"sum", "mean", "var", "std", "max", "amax", "softmax", "log_softmax", "logsumexp"}
_ALONG_AN_AXIS |= {"gather", "unsqueeze", "squeeze", "cat", "stack", "flatten", "transpose"}

Site = tuple[CodeType, int]


@dataclass(frozen=True)
class Repair:
    kind: str
    site: Site
    line: int
    redo: Function  # redo(the operation, its arguments, its keywords, the answer's variables)


class _Operations(TorchFunctionMode):
    """Makes one repair. Given none, it collects those that the answer's operations allow."""

    def __init__(self, repair: Repair | None = None) -> None:
        super().__init__()
        self.repair = repair
        self.possible: dict[Site, list[Repair]] = {}
        self.count = 0

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self.count += 1
        kwargs = kwargs or {}
        frame = _caller(sys._getframe(1))
        site = (frame.f_code, frame.f_lasti)
        if self.repair is None:
            if site not in self.possible and is_learners(frame):
                name = getattr(func, "__name__", "").strip("_")
                found = _changes(name, args, kwargs, frame.f_locals)
                self.possible[site] = [Repair(k, site, frame.f_lineno, redo) for k, redo in found]
        elif site == self.repair.site:
            return self.repair.redo(func, args, kwargs, frame.f_locals)
        return func(*args, **kwargs)


def _caller(frame: FrameType) -> FrameType:
    """Step out of torch's own wrappers, and out of the watch for built-ins."""
    while frame.f_back and (
        frame.f_globals.get("__name__", "").partition(".")[0] == "torch"
        or frame.f_code.co_name == "__torch_function__"
    ):
        frame = frame.f_back
    return frame


def _changes(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], variables: dict[str, Any]
) -> Iterator[tuple[str, Function]]:
    def put(i: int, new: Function) -> Function:
        return lambda f, a, k, held: f(*a[:i], new(held), *a[i + 1 :], **k)

    if name == "get":  # an attribute, such as .shape
        return
    for other in _OPERATORS.get(name, ()):
        yield "wrong-operator", lambda f, a, k, held, other=other: other(*a)
    for axis in (-1, -2, 0, 1, 2) if name in _ALONG_AN_AXIS else ():
        if "dim" in kwargs:
            yield "wrong-axis", lambda f, a, k, held, axis=axis: f(*a, **k | {"dim": axis})
        elif len(args) > 1:
            yield "wrong-axis", put(1, lambda held, axis=axis: axis)
    if name in ("sub", "div", "pow", "matmul"):
        yield "operands-swapped", lambda f, a, k, held: f(*a[::-1], **k)
    if args and isinstance(args[0], Tensor):
        yield "step-too-many", lambda f, a, k, held: a[0]
    for i, arg in enumerate(args):
        for variable, value in variables.items():
            if value is not arg and _could_replace(value, arg):
                yield "wrong-variable", put(i, operator.itemgetter(variable))


def _could_replace(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype == b.dtype and a.shape[-1:] == b.shape[-1:]
    return type(a) is type(b) and type(a) in (int, float)


def one_repair(answer: Answer, trials: list[Trial]) -> Verdict | None:
    """Return the line and the kind of slip, if one change puts every trial right."""
    ordered = sorted(trials, key=lambda trial: trial.right)
    given = copy(ordered[0].case.args)
    with _Operations() as survey:
        answer.call_on(given)
    if survey.count > LONGEST_ANSWER:
        return None
    spent = 0

    def mends(repair: Repair, trial: Trial) -> bool:
        nonlocal spent
        args = copy(trial.case.args)
        try:
            with _Operations(repair) as operations:
                got = answer.call_on(args).value
        except Refused:  # the change made a loop endless: that is no fault of the answer's
            spent = BUDGET
            return False
        spent += operations.count
        return same(got, trial.want, any_dtype=trial.exercise.any_dtype, slack=trial.case.slack)

    repairs = [repair for found in survey.possible.values() for repair in found]
    for repair in sorted(repairs, key=lambda repair: list(_KINDS).index(repair.kind)):
        if spent >= BUDGET:
            break
        if all(mends(repair, trial) for trial in ordered):
            return _explain(repair)
    return None


def _explain(repair: Repair) -> Verdict:
    return refuse(
        repair.kind,
        f"Your function becomes right on every input when {_KINDS[repair.kind]}",
        quote(repair.site[0], repair.line),
    )
