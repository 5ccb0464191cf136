"""Saying what a failure looks like from outside: its error, its form, a pattern in its values."""

from functools import partial

from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial, first_failure
from course_lib.checking.verdict import Verdict, changed_input, refuse
from course_lib.diagnose import extra_or_missing_steps as steps
from course_lib.diagnose import value_patterns as patterns
from course_lib.diagnose.crashes import explain_exception
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.mixed_up_arguments import ignored_argument
from course_lib.diagnose.operations import arguments_read, leading_to, tensors_in
from course_lib.diagnose.wrong_form import wrong_form

# These errors name their own cause, even if some shape of input happens to escape them.
WHATEVER_THE_SHAPE = ("gather-index-axes", "loop-over-one-number")
GENERAL = {"wrong-values", "other-error", "broken-property"}
# These say little about the cause, so the searches for one are worth their time.
_VAGUE = GENERAL | {"nan", "infinite", "wrong-shape", "wrong-scale", "one-shape-only"}
_VAGUE |= {"broadcast-shapes", "matmul-shapes", "join-shapes", "reshape-size", "mixed-dtypes"}
_VAGUE |= {"tensor-as-number"}
_VAGUE |= {"index-out-of-range", "part-left-at-zero", "scrambled", "leak-across-batch"}


def is_vague(symptom: Verdict) -> bool:
    return symptom.mistake in _VAGUE


def is_an_effect(symptom: Verdict) -> bool:
    """Say whether it is worth telling, and yet may have a cause that can be found."""
    id = symptom.mistake or ""
    return id in ("leak-from-future", "leak-across-rows") or id.endswith(("-ignored", "-wrong"))


def symptom_of(inquiry: Inquiry, trials: list[Trial]) -> Verdict:
    answer, trial = inquiry.answer, first_failure(trials)
    error = trial.outcome.error
    if error is not None:
        crash = explain_exception(answer, trial.case, error)
        observed = patterns.works_only_for(trials)
        if observed and crash.mistake not in WHATEVER_THE_SHAPE:
            crash = explain_exception(answer, trial.case, error, f"{observed} It stopped here:")
            return refuse("one-shape-only", crash.message, patterns.EVERY_SHAPE)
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
        partial(ignored_argument, used=arguments_read(leading_to(inquiry.theirs(0).ends))),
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
        "wrong-values",
        "Your result has the right form, but not the right values, and no slip that the check "
        "knows explains them. Work the example through by hand, print each of your steps, and "
        "find the first that differs.",
        trial.example(),
    )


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
    # A NaN breaks every property, and says nothing about any of them.
    failed = [trial for trial in failed if not any(t.isnan().any() for t in tensors_in(trial.got))]
    for check in answer.exercise.properties:
        for trial in failed:
            if verdict := check(answer, trial.case):
                return refuse(verdict.mistake, verdict.message, trial.example())
    return None
