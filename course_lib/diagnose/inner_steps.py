"""Finding a slip in one inner step of an answer, whether it calls that step or writes it out.

The reference is run, and each call that it makes to an earlier exercise is noted. A call is suspect
if the answer held its inputs and never held its result. Each way to get that call wrong is tried on
the call alone, which is cheap. Those whose result the answer did hold become mistakes, and like any
other they are named only if they match on every input.
"""

import inspect
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from types import FrameType
from typing import Any

from torch import Tensor

from course_lib.checking import Case, Exercise
from course_lib.checking.exercise import Function, Mistake
from course_lib.diagnose.operations import Tensors
from course_lib.linker import stand_in

Site = tuple[int, ...]  # the chain of instructions that leads to a call; the same on every input
Slot = tuple[Site, int]  # one argument of a call, or its result
RESULT = -1


@dataclass(frozen=True)
class Call:
    step: Exercise
    site: Site
    args: tuple[Any, ...]
    result: Any


class Run:
    """The right answer, with every call that it makes to an earlier function passing through."""

    def __init__(self, earlier: Sequence[Exercise], outer: Exercise) -> None:
        parts: dict[str, Function] = {}
        for step in earlier:
            part = stand_in(step.oracle, parts)
            parts[step.name] = part if inspect.isclass(part) else self._watched(step, part)
        self.outer = outer.runnable(stand_in(outer.oracle, parts))
        self.calls: list[Call] = []
        self.held: dict[Slot, Any] = {}
        self.exchange: Function = lambda step, site: None

    def __call__(self, args: tuple[Any, ...], exchange: Function = lambda step, site: None) -> Any:
        """exchange(step, site) gives the function to call there, or None for the right one."""
        self.calls, self.held, self.exchange = [], {}, exchange
        return self.outer(*args)

    def _watched(self, step: Exercise, right: Function) -> Function:
        def call(*args: Any, **keywords: Any) -> Any:
            if keywords:
                bound = inspect.signature(right).bind(*args, **keywords)
                args, keywords = bound.args, bound.kwargs
            site = tuple(_callers(sys._getframe(1)))
            result = (self.exchange(step, site) or right)(*args, **keywords)
            self.calls.append(Call(step, site, args, result))
            self.held |= {(site, i): value for i, value in (*enumerate(args), (RESULT, result))}
            return result

        return call


def _callers(frame: FrameType | None) -> Iterator[int]:
    while frame is not None and frame.f_code is not Run.__call__.__code__:
        if frame.f_globals is not globals():
            yield frame.f_lasti
        frame = frame.f_back


def inner_mistakes(
    steps: Sequence[Exercise], outer: Exercise, case: Case, seen: Tensors
) -> Iterator[Mistake]:
    """Yield the slips in inner steps of which the tensors seen on this case are a sign."""
    run = Run(steps, outer)
    run(case.args)
    calls = run.calls
    for place, call in _suspect_calls(calls, seen):
        earlier = {
            (done.site, i): value
            for done in calls[:place]
            for i, value in (*enumerate(done.args), (RESULT, done.result))
        }
        known = (
            own.inherited_from(call.step.name) for own in call.step.mistakes if own.origin is None
        )
        for mistake in (*_misuses(call), *known, *_wrong_variables(call, earlier, run)):
            for wrong in mistake.answers:
                run.held = dict(earlier)
                if _attempt(wrong, call.args) in seen:
                    yield replace(mistake, answers=_here_or_everywhere(run, call, wrong))


def _suspect_calls(calls: list[Call], seen: Tensors) -> list[tuple[int, Call]]:
    """Return them with their places, outermost first: an outer step's wording is more exact."""
    reached = [call.result for call in calls if _is_float(call.result) and call.result in seen]
    suspects = [
        (place, call)
        for place, call in enumerate(calls)
        # The last result that was right may have gone through a step too many.
        if call.result not in seen or (reached and call.result is reached[-1])
        # Masks and positions are left out: an answer may well hold them in another form.
        if all(arg in seen for arg in call.args if _is_float(arg) and arg.numel() > 1)
    ]
    return sorted(suspects, key=lambda suspect: len(suspect[1].site))


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _attempt(wrong: Function, args: tuple[Any, ...]) -> Any:
    try:
        return wrong(*args)
    except Exception:  # many slips only crash
        return None


def _here_or_everywhere(run: Run, call: Call, wrong: Function) -> tuple[Function, Function]:
    return (
        lambda *args: run(args, lambda step, site: wrong if site == call.site else None),
        lambda *args: run(args, lambda step, site: wrong if step is call.step else None),
    )


def _misuses(call: Call) -> Iterator[Mistake]:
    """Yield the step left out, done twice, and given two arguments in the wrong order."""
    name, right, names = call.step.name, call.step.oracle, call.step.parameters
    yield Mistake(
        f"{name}-left-out",
        f"Your result is what comes of leaving out the step that `{name}` does, in at least one "
        "place. If the step is there, does it come at the right point, and is its outcome used?",
        (lambda x, *rest: x,),
    )
    yield Mistake(
        f"{name}-done-twice",
        f"Your result is what comes of doing the step that `{name}` does twice over. Does a "
        "function that you call do it already?",
        (lambda x, *rest: right(right(x, *rest), *rest),),
    )
    for i, j in combinations(range(len(call.args)), 2):
        if _alike(call.args[i], call.args[j]):
            yield Mistake(
                f"{names[i]}-and-{names[j]}-swapped",
                f"In the step that `{name}` does, `{names[i]}` and `{names[j]}` have changed "
                f"places. The order of its arguments is `{name}({', '.join(names)})`.",
                (lambda *args, i=i, j=j: right(*_with(args, {i: args[j], j: args[i]})),),
            )


def _wrong_variables(call: Call, earlier: dict[Slot, Any], run: Run) -> Iterator[Mistake]:
    """Yield the step given an earlier tensor of the same shape in place of one of its own."""
    name, right = call.step.name, call.step.oracle
    distinct = {id(value): slot for slot, value in earlier.items() if isinstance(value, Tensor)}
    for i, (parameter, arg) in enumerate(zip(call.step.parameters, call.args, strict=False)):
        yield Mistake(
            f"{name}-given-wrong-{parameter}",
            f"The step that `{name}` does is given the wrong tensor as its `{parameter}`: an "
            "earlier one of the same shape. Check each name on that line. Was it copied from "
            "another, and not quite edited?",
            tuple(
                lambda *args, i=i, slot=slot: right(*_with(args, {i: run.held[slot]}))
                for slot in distinct.values()
                if earlier[slot] is not arg and _alike(earlier[slot], arg)
            ),
        )


def _alike(a: Any, b: Any) -> bool:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.shape == b.shape and a.dtype == b.dtype
    return type(a) is type(b)


def _with(args: tuple[Any, ...], new: dict[int, Any]) -> list[Any]:
    return [new.get(i, arg) for i, arg in enumerate(args)]
