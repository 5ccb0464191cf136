"""Noticing a right answer whose Python loops would make a lesson crawl."""

import functools
from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode

from course_lib.checking import Draw
from course_lib.checking.isolation import isolated
from course_lib.exercises import EXERCISES
from course_lib.learner.linker import build_alone

# These run once or twice in a lesson, or are not made of tensor operations.
LOOPS_ARE_FINE = {"count_table", "halves_to_pairs", "head_score", "count_parameters"}


class _Counter(TorchFunctionMode):
    operations = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operations += 1
        return func(*args, **(kwargs or {}))


@functools.cache
def loops_over_entries(name: str, source: str) -> bool:
    """Say whether a passing part, by itself, takes ever more tensor operations as its input grows.

    Operations are counted, not timed, so the result is the same on every machine.
    """
    exercise = EXERCISES[name]
    if name in LOOPS_ARE_FINE or exercise.examine:
        return False

    def operations(f: Callable[..., Any]) -> list[int]:
        counts = []
        for case in exercise.cases(Draw(0)):
            with _Counter() as counter:
                f(*case.args)
            counts.append(counter.operations)
        return counts

    with isolated(0):
        pairs = zip(operations(build_alone(name, source)), operations(exercise.oracle), strict=True)
        extra = [theirs - needed for theirs, needed in pairs]
    return max(extra) - min(extra) > 20
