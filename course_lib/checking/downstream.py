"""Trying an answer that is right on small inputs on those that the course will hand it later."""

import re
from dataclasses import replace

from course_lib.checking import describe
from course_lib.checking.exercise import Case, Downstream
from course_lib.checking.frames import own_line
from course_lib.checking.gradients import check_gradients
from course_lib.checking.running import Answer, OverBudget
from course_lib.checking.trials import Crash, crashed, run_trial
from course_lib.checking.verdict import Refused, Verdict, changed_input, refuse

# Lines and calls, for one call. A tidy transformer of 32 blocks takes about half of this. A case
# that an answer in loops cannot finish within it is left out, and never counts against it.
BUDGET = 8_000

_NO_MEMORY = re.compile(r"^MemoryError|can't allocate memory|not enough memory|Unable to allocate")


def check_downstream(answer: Answer, cases: list[Downstream], passed: Verdict) -> Verdict:
    """Return the first refusal, or else the verdict so far, with at most one caution added."""
    answer = replace(answer, calls=[], budget=BUDGET)
    for later in sorted(cases, key=lambda later: (later.mistake is None, not later.reminder)):
        if not (seen := _what_goes_wrong(answer, later)):
            continue
        unless = f"one that has {later.case.about}"
        if later.mistake is None:
            caution = (
                f"Caution: it passes, but it does not hold up on an input that has "
                f"{later.case.about}. {later.why} {later.look}"
            )
            message = f"{passed.message}\n{caution}"
            return replace(passed, message=message, cautioned=True, reminder=later.reminder)
        lead = f"Your function is right on small, ordinary inputs, but not on {unless}. {later.why}"
        verdict = refuse(later.mistake, lead, later.look, seen)
        return replace(verdict, flaw=f"Right on small inputs, but not on {unless}")
    return passed


def _what_goes_wrong(answer: Answer, later: Downstream) -> str:
    try:
        verdict = (later.examine or _compare)(answer, later.case)
    except OverBudget:
        return ""
    except Refused as refused:
        verdict = refused.verdict
    except Exception as error:  # a result can be any object at all
        return f"The check could not make sense of its result:\n  {describe.headline(error)}"
    if verdict is None or verdict.passed:
        return ""
    if not isinstance(verdict.evidence, Crash):
        return verdict.message
    headline = describe.headline(verdict.evidence.error)
    if _NO_MEMORY.search(headline):
        return ""
    lines = "It stopped here:", own_line(verdict.evidence.error), f"  {headline}"
    return "\n".join(filter(None, lines))


def _compare(answer: Answer, case: Case) -> Verdict | None:
    trial = run_trial(answer, case)
    if trial.outcome.error is not None:
        return crashed(case, trial.outcome.error)
    if not trial.right:
        inputs = describe.input_rows(answer.exercise, case)
        rows = describe.table(*inputs, *describe.difference_rows(trial.got, trial.want))
        return refuse("wrong-values", "This is what it was given, and what it returned:", rows)
    if trial.outcome.changed:
        return changed_input(trial.outcome.changed)
    if (verdict := check_gradients(answer, case)) and not verdict.evidence:
        # Its list of usual causes is for small inputs, so only the numbers are kept.
        numbers = [line for line in verdict.message.split("\n") if line.startswith("  ")]
        lead = "Its values are right there, but its gradient is not, and training follows that."
        return refuse(verdict.mistake, lead, *numbers)
    return verdict
