"""Making a wrong answer out of the reference, by exchanging one of the functions that it calls.

A learner may write out an earlier step again instead of calling it, and slip there. So a slip is
catalogued once, with the exercise that it belongs to, and later exercises inherit it.
"""

import sys
from dataclasses import replace
from functools import cache

from course_lib import reference
from course_lib.checking import Exercise
from course_lib.checking.exercise import Function
from course_lib.linker import link


def using(outer: Function, **parts: Function) -> Function:
    """Return the right answer `outer`, with these parts in use however deep the call."""

    @cache
    def linked() -> Function:
        answers = {
            name: value
            for module in (reference, sys.modules[outer.__module__])
            for name, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        }
        return link(answers, [outer.__name__], swaps=parts)[0][outer.__name__]

    # A function is linked on first use: there are hundreds, and most are never run.
    return linked() if isinstance(outer, type) else lambda *args: linked()(*args)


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
        outer.mistakes.append(replace(mistake.inherited_from(inner.name), answers=linked))
