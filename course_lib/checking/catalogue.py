"""Recognising a known mistake: it must behave as the answer did on every input."""

from collections.abc import Iterable

from course_lib.checking.exceptions import headline
from course_lib.checking.exercise import Function, Mistake
from course_lib.checking.trials import Trial
from course_lib.checking.values import copy, same


def recognise(mistakes: Iterable[Mistake], trials: list[Trial]) -> Mistake | None:
    # Wrong values first: they rule out nearly every candidate in one call.
    ordered = sorted(trials, key=lambda trial: (trial.right, trial.raised))
    # Many slips crash on the same inputs. With no wrong value to go by, the errors must match too.
    by_error = ordered[0].raised
    for mistake in mistakes:
        for wrong in mistake.answers:
            if all(_behaves_alike(wrong, trial, by_error) for trial in ordered):
                return mistake
    return None


def _behaves_alike(wrong: Function, trial: Trial, by_error: bool) -> bool:
    try:
        value = wrong(*copy(trial.case.args))
    except Exception as error:
        theirs = trial.outcome.error
        return theirs is not None and (not by_error or headline(theirs) == headline(error))
    return not trial.raised and same(trial.got, value, any_dtype=trial.exercise.any_dtype)
