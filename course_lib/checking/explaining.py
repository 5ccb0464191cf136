"""Choosing what to say about an answer that has failed: the most specific thing that is true."""

from dataclasses import replace

from course_lib.checking import diagnoses
from course_lib.checking.arguments import argument_mistakes, ignored_argument
from course_lib.checking.catalogue import recognise, shows_wrong_value
from course_lib.checking.exceptions import explain_exception, report
from course_lib.checking.forms import wrong_form
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial, first_failure
from course_lib.checking.verdict import Verdict, refuse


def explain_failure(answer: Answer, trials: list[Trial]) -> Verdict:
    trial = first_failure(trials)
    error = trial.outcome.error
    if verdict := _known_mistake(answer, trials):
        return verdict
    if error is not None:
        if message := diagnoses.works_only_for(trials):
            verdict = explain_exception(answer, trial.case, error, message)
            return refuse("one-shape-only", verdict.message)
        return explain_exception(answer, trial.case, error)
    if verdict := wrong_form(trial):
        return verdict
    for diagnose in (
        diagnoses.not_repeatable,
        diagnoses.returns_input,
        diagnoses.not_finite,
        diagnoses.transposed_result,
        diagnoses.scaled_or_shifted,
        ignored_argument,
        diagnoses.one_shape_only,
        _broken_property,
    ):
        if verdict := diagnose(answer, trials):
            return verdict
    if trial.outcome.changed:
        return refuse(
            "changes-input", changed_input(trial.outcome.changed).message, trial.example()
        )
    return refuse(
        None,
        "Your result has the right form, but not the right values, and no single slip that the "
        "check knows explains them. There may be more than one. Work the example through by "
        "hand, print each of your steps, and find the first that differs.",
        trial.example(),
    )


def _known_mistake(answer: Answer, trials: list[Trial]) -> Verdict | None:
    exercise, trial = answer.exercise, first_failure(trials)
    certain = any(map(shows_wrong_value, trials))
    mistake = recognise(exercise.mistakes, trials)
    if mistake is None and certain:
        mistake = recognise(argument_mistakes(exercise, trials), trials)
    if mistake is None:
        return None
    if not certain:
        hedge = "Your function fails exactly as one known slip does, so this is the likely cause."
        mistake = replace(mistake, message=f"{hedge} {mistake.message}")
    if trial.outcome.error is None:
        return mistake.verdict(trial.example())
    return mistake.verdict("It stopped here:", report(answer, trial.case, trial.outcome.error))


def _broken_property(answer: Answer, trials: list[Trial]) -> Verdict | None:
    for trial in trials:
        if trial.right or trial.raised or wrong_form(trial):
            continue
        for check in answer.exercise.properties:
            if verdict := check(answer, trial.case):
                return refuse(verdict.mistake, verdict.message, trial.example())
    return None


def changed_input(name: str) -> Verdict:
    return refuse(
        "changes-input",
        f"Your function changed `{name}` itself, and the caller still needs the original. "
        "Operations such as `+=`, assigning to an index, `.pop` and torch methods that end in `_` "
        "all overwrite what they are given: build a new value, or work on a copy.",
    )
