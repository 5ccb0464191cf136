"""Choosing what to say about an answer that has failed: the most specific thing that is true."""

from dataclasses import replace
from itertools import chain

from course_lib.checking import diagnoses, leftovers
from course_lib.checking.arguments import argument_mistakes, ignored_argument
from course_lib.checking.catalogue import recognise, recognise_by_traces, shows_wrong_value
from course_lib.checking.exceptions import explain_exception, report
from course_lib.checking.forms import wrong_form
from course_lib.checking.repairs import one_repair
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial, first_failure
from course_lib.checking.values import same
from course_lib.checking.verdict import Verdict, refuse

# These errors name their own cause, even if some shape of input happens to escape them.
WHATEVER_THE_SHAPE = ("gather-index-axes", "loop-over-one-number")
# These say little about the cause, so a search for the faulty operation is worth its time.
VAGUE = {None, "nan", "infinite", "wrong-shape", "wrong-scale", "one-shape-only"}
VAGUE |= {"broadcast-shapes", "matmul-shapes", "part-left-at-zero", "leak-across-batch"}


def explain_failure(answer: Answer, trials: list[Trial]) -> Verdict:
    if verdict := _known_mistake(answer, trials):
        return verdict
    symptom, trial = _symptom(answer, trials), first_failure(trials)
    if symptom.mistake not in VAGUE or not (cause := one_repair(answer, trials)):
        return symptom
    if symptom.mistake is None and not trial.raised:
        return refuse(cause.mistake, cause.message, trial.example())
    # That an operation can be left out says less than what that operation did.
    mistake = symptom.mistake if cause.mistake == "step-too-many" else None
    return refuse(mistake or cause.mistake, symptom.message, cause.message)


def _symptom(answer: Answer, trials: list[Trial]) -> Verdict:
    trial = first_failure(trials)
    error = trial.outcome.error
    if error is not None:
        crash = explain_exception(answer, trial.case, error)
        observed = diagnoses.works_only_for(trials)
        if observed and crash.mistake not in WHATEVER_THE_SHAPE:
            crash = explain_exception(answer, trial.case, error, f"{observed} It stopped here:")
            return refuse("one-shape-only", crash.message)
        return crash
    if verdict := diagnoses.one_result_wrong(trials):
        return verdict
    if wrong_form(trial):
        return _explain_form(answer, trials)
    for diagnose in (
        diagnoses.not_repeatable,
        diagnoses.returns_input,
        diagnoses.not_finite,
        leftovers.constant_result,
        diagnoses.transposed_result,
        diagnoses.scaled_or_shifted,
        leftovers.scrambled,
        leftovers.part_left_undone,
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
    if mistake is None and certain and not _only_dtype_differs(trials):
        telling = next(filter(shows_wrong_value, trials))
        general = chain(
            argument_mistakes(exercise, trials),
            leftovers.extra_step_mistakes(exercise),
            exercise.suspects(answer, telling.case),
        )
        mistake = recognise(general, trials)
    mistake = mistake or recognise_by_traces(answer, trials)
    if mistake is None:
        return None
    if not certain:
        hedge = "Your function fails exactly as one known slip does, so this is the likely cause."
        mistake = replace(mistake, message=f"{hedge} {mistake.message}")
    if trial.outcome.error is None:
        return mistake.verdict(trial.example())
    return mistake.verdict("It stopped here:", report(answer, trial.case, trial.outcome.error))


def _only_dtype_differs(trials: list[Trial]) -> bool:
    return all(same(trial.got, trial.want, any_dtype=True) for trial in trials)


def _explain_form(answer: Answer, trials: list[Trial]) -> Verdict:
    """On a tiny input, a wrong shape can look like a near miss. Report the worst of them."""
    found = [form for trial in trials if not trial.raised and (form := wrong_form(trial))]
    for mistake in ("wrong-shape", "wrong-grouping", "axes-swapped"):
        for verdict in found:
            if verdict.mistake == mistake:
                return leftovers.axis_collapsed(answer, trials) or verdict
    return found[0]


def _broken_property(answer: Answer, trials: list[Trial]) -> Verdict | None:
    failed = [trial for trial in trials if not (trial.right or trial.raised or wrong_form(trial))]
    for check in answer.exercise.properties:
        for trial in failed:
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
