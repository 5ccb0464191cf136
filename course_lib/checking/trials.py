"""An answer's outcome on each case, beside the oracle's."""

from dataclasses import dataclass
from typing import Any

from course_lib.checking import describe
from course_lib.checking.exercise import Case, Exercise
from course_lib.checking.running import Answer, Outcome
from course_lib.checking.values import copy, same


@dataclass(frozen=True)
class Trial:
    exercise: Exercise
    case: Case
    outcome: Outcome
    want: Any
    right: bool

    @property
    def got(self) -> Any:
        return self.outcome.value

    @property
    def raised(self) -> bool:
        return self.outcome.error is not None

    def example(self) -> str:
        return describe.example(self.exercise, self.case, self.got, self.want)


def run_trial(answer: Answer, case: Case) -> Trial:
    exercise = answer.exercise
    want = exercise.oracle(*copy(case.args))
    outcome = answer.call(case.args)
    right = outcome.error is None and same(
        outcome.value, want, any_dtype=exercise.any_dtype, slack=case.slack
    )
    return Trial(exercise, case, outcome, want, right)


def first_failure(trials: list[Trial]) -> Trial:
    return next(trial for trial in trials if not trial.right)
