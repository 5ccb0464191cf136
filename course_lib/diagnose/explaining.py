"""Choosing what to say about an answer that has failed: the most specific thing that is true."""

import inspect
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from course_lib.checking.deciding import decide, guarded
from course_lib.checking.exercise import Exercise
from course_lib.checking.isolation import isolated
from course_lib.checking.running import Answer
from course_lib.checking.trials import Crash, Trial, first_failure
from course_lib.checking.values import same
from course_lib.checking.verdict import Verdict, changed_input, refuse
from course_lib.diagnose import extra_or_missing_steps as steps
from course_lib.diagnose import value_patterns as patterns
from course_lib.diagnose.crashes import explain_exception, report
from course_lib.diagnose.inner_steps import inner_mistakes
from course_lib.diagnose.known_mistakes import recognise, recognise_by_traces, shows_wrong_value
from course_lib.diagnose.mixed_up_arguments import argument_mistakes, ignored_argument
from course_lib.diagnose.one_repair import one_repair
from course_lib.diagnose.wrong_form import wrong_form

# These errors name their own cause, even if some shape of input happens to escape them.
WHATEVER_THE_SHAPE = ("gather-index-axes", "loop-over-one-number")
# These say little about the cause, so a search for the faulty operation is worth its time.
VAGUE = {None, "nan", "infinite", "wrong-shape", "wrong-scale", "one-shape-only"}
VAGUE |= {"broadcast-shapes", "matmul-shapes", "part-left-at-zero", "leak-across-batch"}


def judge_answer(
    exercise: Exercise, answer: Any, seed: int = 0, earlier: Sequence[Exercise] = ()
) -> Verdict:
    """Decide on an answer as it stands, and say why if it fails."""
    return explain(decide(exercise, answer, seed), Answer(exercise, answer), seed, earlier)


def explain(verdict: Verdict, answer: Answer, seed: int, earlier: Sequence[Exercise]) -> Verdict:
    """Give a verdict the cause that its evidence shows. The slip may be in an `earlier` step."""

    def search() -> Verdict:
        if isinstance(crash := verdict.evidence, Crash):
            return explain_exception(answer, crash.case, crash.error, verdict.message)
        return _explain_results(answer, verdict.evidence, earlier)

    with isolated(seed + 1):  # an answer that draws random numbers must not draw the same again
        cause = guarded(search) if verdict.evidence else verdict
    message = cause.message
    if inspect.isclass(answer.exercise.oracle):
        message = re.sub(r"\b([Yy]our) function\b", r"\1 code", message)
    if answer.exercise.use and verdict.evidence:
        lines = textwrap.dedent(inspect.getsource(answer.exercise.use)).splitlines()
        message += "\n".join(
            ["\nThe check works your class like this:", *(f"  {x}" for x in lines)]
        )
    return replace(
        verdict, message=message, mistake=cause.mistake, status=cause.status, evidence=None
    )


def _explain_results(answer: Answer, trials: list[Trial], earlier: Sequence[Exercise]) -> Verdict:
    if verdict := _known_mistake(answer, trials, earlier):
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
        observed = patterns.works_only_for(trials)
        if observed and crash.mistake not in WHATEVER_THE_SHAPE:
            crash = explain_exception(answer, trial.case, error, f"{observed} It stopped here:")
            return refuse("one-shape-only", crash.message)
        return crash
    if verdict := patterns.one_result_wrong(trials):
        return verdict
    if wrong_form(trial):
        return _explain_form(answer, trials)
    for diagnose in (
        patterns.not_repeatable,
        patterns.returns_input,
        patterns.not_finite,
        steps.constant_result,
        patterns.transposed_result,
        patterns.scaled_or_shifted,
        steps.scrambled,
        steps.part_left_undone,
        ignored_argument,
        patterns.one_shape_only,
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


def _known_mistake(
    answer: Answer, trials: list[Trial], earlier: Sequence[Exercise]
) -> Verdict | None:
    exercise, trial = answer.exercise, first_failure(trials)
    certain = any(map(shows_wrong_value, trials))
    mistake = recognise(exercise.mistakes, trials)
    if mistake is None and certain and not _only_dtype_differs(trials):
        telling = next(filter(shows_wrong_value, trials))
        general = chain(
            argument_mistakes(exercise, trials),
            steps.extra_step_mistakes(exercise, trial.want),
            inner_mistakes(earlier, answer, telling.case),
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
                return steps.axis_collapsed(answer, trials) or verdict
    return found[0]


def _broken_property(answer: Answer, trials: list[Trial]) -> Verdict | None:
    failed = [trial for trial in trials if not (trial.right or trial.raised or wrong_form(trial))]
    for check in answer.exercise.properties:
        for trial in failed:
            if verdict := check(answer, trial.case):
                return refuse(verdict.mistake, verdict.message, trial.example())
    return None
