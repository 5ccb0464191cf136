"""Every exercise's inputs, properties, known mistakes, hints and points: one file a lesson."""

from functools import partial
from importlib import import_module
from typing import Any

from course_lib.checking import Exercise, Verdict, judge_answer
from course_lib.exercises.inner_steps import inner_mistakes
from course_lib.syllabus import LESSON_OF, require_exercise

__all__ = ["EXERCISES", "judge"]

# The exercise `rope` of the lesson 07_rope is ROPE in lesson_07_rope.py.
EXERCISES: dict[str, Exercise] = {
    name: getattr(import_module(f"{__name__}.lesson_{lesson.name}"), name.upper())
    for name, lesson in LESSON_OF.items()
}
for _exercise in EXERCISES.values():
    _exercise.suspects = partial(inner_mistakes, EXERCISES)


def judge(name: str, fn: Any, *, seed: int = 0) -> Verdict:
    """Judge fn as the answer to an exercise: no display, no files, no exception for a bad fn."""
    return judge_answer(EXERCISES[require_exercise(name)], fn, seed)
