"""Making a wrong answer out of the reference, by exchanging one of the functions that it calls.

A learner may write out an earlier step again instead of calling it, and slip there. So a slip is
catalogued once, with the exercise that it belongs to, and later exercises inherit it.
"""

from dataclasses import replace
from functools import cache
from types import FunctionType
from typing import Any

from course_lib import reference
from course_lib.checking import Exercise
from course_lib.checking.exercise import Function, Mistake


def reference_namespace() -> dict[str, Any]:
    """Copy the reference's functions, so that they find one another in the returned dict."""
    namespace = dict(vars(reference))
    for name, value in namespace.items():
        if isinstance(value, FunctionType):
            namespace[name] = FunctionType(value.__code__, namespace, name, value.__defaults__)
    return namespace


def using(outer: Function, **parts: Function) -> Function:
    """Return the reference function `outer`, with these parts in use however deep the call."""

    @cache
    def linked() -> Function:
        namespace = reference_namespace()
        function = namespace[outer.__name__]
        namespace.update(parts)
        return function

    def wrong(*args: Any) -> Any:
        return linked()(*args)

    return wrong


def inherit(
    outer: Exercise, inner: Exercise, *, only: str = "", skip: str = "", answers: int | None = None
) -> None:
    """Give outer the mistakes of an exercise that it calls. only and skip are spaced-out ids.

    Skip those that make no difference in outer, or that only make it crash. An id that outer has
    already keeps its own explanation. Where outer is slow to run, limit the answers kept for each.
    """
    chosen = [inner.known(id) for id in only.split()] or inner.mistakes
    left_out = {inner.known(id).id for id in skip.split()} | {known.id for known in outer.mistakes}
    for mistake in chosen:
        if mistake.id in left_out:
            continue
        linked = tuple(using(outer.oracle, **{inner.name: w}) for w in mistake.answers[:answers])
        outer.mistakes.append(replace(inherited(mistake, inner), answers=linked))


def inherited(mistake: Mistake, inner: Exercise) -> Mistake:
    """Word a mistake of inner for a later exercise."""
    if mistake.origin is not None:
        return mistake
    note = f"(This is the step that `{inner.name}` does, and you may call that.)"
    return replace(mistake, message=f"{mistake.message} {note}", origin=inner.name)
