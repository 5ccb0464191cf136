"""Recognising a known mistake: it must behave as the answer did on every input."""

from collections.abc import Iterable
from itertools import islice

import torch

from course_lib.checking.exceptions import headline
from course_lib.checking.exercise import Function, Mistake
from course_lib.checking.trials import Trial
from course_lib.checking.values import agrees, is_plain_tensor, same


def shows_wrong_value(trial: Trial) -> bool:
    """A wrong value is a slip's fingerprint. A crash or a NaN is not: many slips end in those."""
    if trial.right or trial.raised:
        return False
    got, want = trial.got, trial.want
    if is_plain_tensor(got) and is_plain_tensor(want) and got.shape == want.shape:
        return not (got.isnan().any() and (agrees(got, want) | got.isnan()).all())
    return True


def recognise(mistakes: Iterable[Mistake], trials: list[Trial]) -> Mistake | None:
    """With no wrong value to go by, the errors must match too, and only one mistake may fit."""
    # Wrong values first: they rule out nearly every candidate in one call.
    ordered = sorted(trials, key=lambda trial: (not shows_wrong_value(trial), trial.right))
    certain = shows_wrong_value(ordered[0])

    def fits(wrong: Function) -> bool:
        return all(_behaves_alike(wrong, trial, any_error=certain) for trial in ordered)

    with torch.inference_mode():
        matches = (mistake for mistake in mistakes if any(map(fits, mistake.answers)))
        found = list(islice(matches, 1 if certain else 2))
    return found[0] if len(found) == 1 else None


def _behaves_alike(wrong: Function, trial: Trial, *, any_error: bool) -> bool:
    try:
        value = wrong(*trial.case.args)  # no copy: a catalogued answer never alters its input
    except Exception as error:
        theirs = trial.outcome.error
        return theirs is not None and (any_error or headline(theirs) == headline(error))
    return not trial.raised and same(trial.got, value, any_dtype=trial.exercise.any_dtype)
