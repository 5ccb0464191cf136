"""Choosing what to say about an answer that has failed."""

from course_lib.checking.catalogue import recognise
from course_lib.checking.exceptions import explain_exception, report
from course_lib.checking.running import Answer
from course_lib.checking.trials import Trial, first_failure
from course_lib.checking.verdict import Verdict, refuse


def explain_failure(answer: Answer, trials: list[Trial]) -> Verdict:
    trial = first_failure(trials)
    error = trial.outcome.error
    if mistake := recognise(answer.exercise.mistakes, trials):
        return mistake.verdict(
            trial.example() if error is None else report(answer, trial.case, error)
        )
    if error is not None:
        return explain_exception(answer, trial.case, error)
    return refuse(None, "Your result is not the wanted one.", trial.example())


def changed_input(name: str) -> Verdict:
    return refuse(
        "changes-input",
        f"Your function changed `{name}` itself. The caller still needs the original, and so do "
        "the gradients. Operations such as `+=`, assigning to an index, `.pop` and torch methods "
        "that end in `_` all overwrite what they are given: build a new value, or work on a copy.",
    )
