"""Recognising a known mistake by the tensors that it makes on the way, whatever comes of them."""

from typing import Any

from course_lib.checking.exercise import Mistake
from course_lib.checking.values import same
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.known_mistakes import is_rich
from course_lib.diagnose.operations import arguments_read, leading_to


def by_traces(inquiry: Inquiry, only_crashes: bool, once: bool = False) -> Mistake | None:
    def made(mistake: Mistake, i: int, traces: list[Any]) -> bool:
        ops = [op for op in inquiry.theirs(i).operations if op.own or not op.place]
        found = [op for op in ops if any(same(op.result, t, any_dtype=True) for t in traces)]
        if not (found and mistake.meets):
            return bool(found)
        before = arguments_read(leading_to(found[:1]))
        later = (steps for op in ops if (steps := leading_to([op])).intersection(found))
        added = (arguments_read(steps) - before for steps in later)
        return any(len(more) == 1 and more.issubset(mistake.meets) for more in added)

    for mistake in inquiry.exercise.mistakes:
        telling = [
            (i, traces)
            for i, trial in enumerate(inquiry.trials)
            if mistake.traces and (trial.raised if only_crashes else not trial.right)
            if (traces := mistake.traces(*trial.case.args))
        ]
        # Another slip may hide the traces at times, so once is enough if it cannot be by chance.
        enough = any if once and is_rich([t for _, t in telling]) else all
        if telling and enough(made(mistake, *pair) for pair in telling):
            return mistake
    return None
