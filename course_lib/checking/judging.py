"""The order of judging: results, untouched inputs, properties, gradients."""

from dataclasses import replace
from typing import Any

from course_lib.checking import describe
from course_lib.checking.draw import Draw
from course_lib.checking.exceptions import headline
from course_lib.checking.exercise import Case, Exercise
from course_lib.checking.explaining import changed_input, explain_failure
from course_lib.checking.gradients import check_gradients, trained_inputs
from course_lib.checking.isolation import isolated
from course_lib.checking.running import Answer
from course_lib.checking.trials import run_trial, telling_matrices
from course_lib.checking.verdict import Refused, Verdict, accept, refuse


def judge_answer(exercise: Exercise, function: Any, seed: int = 0) -> Verdict:
    """Judge a function in silence. Whatever it does, only KeyboardInterrupt gets out."""
    if not callable(function):
        return refuse(
            "not-a-function",
            f"The check needs the function itself, and was given {describe.kind(function)}. Write "
            f"`{exercise.name}` with no brackets after it, and do not reuse that name for a value.",
        )
    examine = exercise.examine or compare_with_oracle
    with isolated(seed):
        cases = exercise.cases(Draw(seed))
        try:
            return examine(Answer(exercise, function), cases)
        except Refused as refused:
            return refused.verdict
        except Exception as error:
            # A result can be any object at all, with methods that raise when it is looked at.
            return refuse(
                "unreadable-result",
                "The check could not make sense of what your function returned. Call it yourself "
                "on a small input, and compare the result with what the docstring asks for.",
                f"  {headline(error)}",
            )


def compare_with_oracle(answer: Answer, cases: list[Case]) -> Verdict:
    exercise = answer.exercise
    trials = [run_trial(answer, case) for case in cases]
    if not all(trial.right for trial in trials):
        return replace(explain_failure(answer, trials), compared=telling_matrices(trials))
    for trial in trials:
        if trial.outcome.changed:
            return changed_input(trial.outcome.changed)
    for check in (*exercise.properties, check_gradients):
        for case in cases:
            if verdict := check(answer, case):
                return verdict
    trained = any(trained_inputs(exercise, case) for case in cases)
    what = "the right results and gradients" if trained else "the right results"
    return accept(f"It gave {what} on {len(cases)} different inputs, and left them unchanged.")
