"""Recognising a known mistake: it must behave as the answer did on every input."""

from collections.abc import Iterable

import torch

from course_lib.checking.describe import headline
from course_lib.checking.exercise import Function, Mistake
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial
from course_lib.checking.values import agrees, is_plain_tensor, same
from course_lib.diagnose.tensors_made import Sightings

# A slip can magnify rounding, so a result that is far from right need not match so closely.
FAR, LOOSE = 1000.0, 30.0  # as multiples of the usual tolerance


def shows_wrong_value(trial: Trial) -> bool:
    """A wrong value is a slip's fingerprint. A crash or a NaN is not: many slips end in those."""
    if trial.right or trial.raised:
        return False
    got, want = trial.got, trial.want
    if is_plain_tensor(got) and is_plain_tensor(want) and got.shape == want.shape:
        return not (got.isnan().any() and (agrees(got, want) | got.isnan()).all())
    return True


def recognise(mistakes: Iterable[Mistake], trials: list[Trial]) -> Mistake | None:
    """Return the first mistake that matches the wrong values closely.

    On weaker evidence (a loose match, or only NaNs and errors), just one mistake may fit.
    """
    # Wrong values first: they rule out nearly every candidate in one call.
    ordered = sorted(trials, key=lambda trial: (not shows_wrong_value(trial), trial.right))
    by_value = shows_wrong_value(ordered[0])
    close = [trial.case.slack for trial in ordered]
    loose = [
        trial.case.slack if same(trial.got, trial.want, slack=FAR) else LOOSE for trial in ordered
    ]

    def fits(mistake: Mistake, slacks: list[float]) -> bool:
        pairs = list(zip(ordered, slacks, strict=True))
        return any(
            all(_behaves_alike(wrong, *pair, any_error=by_value) for pair in pairs)
            for wrong in mistake.answers
        )

    suspects = []
    with torch.inference_mode():
        for mistake in mistakes:
            if fits(mistake, loose):
                if by_value and fits(mistake, close):
                    return mistake
                suspects.append(mistake)
    return suspects[0] if len(suspects) == 1 else None


def recognise_by_traces(answer: Answer, trials: list[Trial]) -> Mistake | None:
    """Name a crash by a tensor made on the way to it: the error's text depends on the style."""
    for mistake in answer.exercise.mistakes:
        if mistake.traces is None:
            continue
        telling = [
            (trial.case.args, traces)
            for trial in trials
            if trial.raised and (traces := mistake.traces(*trial.case.args))
        ]
        if telling and all(
            any(map(Sightings(answer, args).made_exactly, traces)) for args, traces in telling
        ):
            return mistake
    return None


def _behaves_alike(wrong: Function, trial: Trial, slack: float, *, any_error: bool) -> bool:
    try:
        # No copy: a catalogued answer never alters its input.
        value = trial.exercise.runnable(wrong)(*trial.case.args)
    except Exception as error:
        theirs = trial.outcome.error
        return theirs is not None and (any_error or headline(theirs) == headline(error))
    if trial.raised:
        # An empty tensor comes through `stack` unharmed, and stops an answer that assigns it.
        return any_error and is_plain_tensor(value) and not value.numel()
    return same(trial.got, value, any_dtype=trial.exercise.any_dtype, slack=slack)
