"""An answer's outcome on each case, beside the oracle's."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from course_lib.checking import describe
from course_lib.checking.exercise import Case, Exercise
from course_lib.checking.running import Answer, Outcome
from course_lib.checking.values import agrees, copy, is_plain_tensor, same
from course_lib.checking.verdict import Verdict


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
    want = exercise.right(*copy(case.args))
    outcome = answer.call(case.args)
    right = outcome.error is None and same(
        outcome.value, want, any_dtype=exercise.any_dtype, slack=case.slack
    )
    return Trial(exercise, case, outcome, want, right)


@dataclass(frozen=True)
class Crash:
    case: Case
    error: BaseException


def crashed(
    case: Case, error: BaseException, lead: str = "Your function stopped with an error."
) -> Verdict:
    return Verdict(False, lead, evidence=Crash(case, error))


def first_failure(trials: list[Trial]) -> Trial:
    return next(trial for trial in trials if not trial.right)


def telling_matrices(trials: list[Trial]) -> tuple[Tensor, Tensor, Tensor] | None:
    """Find the first wrong matrix in a result of the right shape: (got, wanted, where wrong)."""
    for trial in trials:
        got, want = trial.got, trial.want
        if not (is_plain_tensor(got) and isinstance(want, Tensor)) or got.is_complex():
            continue
        if got.shape == want.shape and want.ndim > 1:
            wrong = ~agrees(got, want, trial.case.slack)
            if wrong.any():
                index = tuple(wrong.nonzero()[0, :-2].tolist())
                return got.detach()[index], want.detach()[index], wrong[index]
    return None
