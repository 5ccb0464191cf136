"""From an answer to its verdict. `check`, `submit`, `grade` and the exports all come this way."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from course_lib.checking import Verdict, decide
from course_lib.checking.isolation import isolated
from course_lib.checking.running import Answer
from course_lib.course import Course, open_course
from course_lib.diagnose import explain, judge_answer
from course_lib.linker import Part, build
from course_lib.parts.capture import capture, first_function, part_meant


def judge(name: str, fn: Any, *, seed: int = 0) -> Verdict:
    """Judge fn as the answer to an exercise: no display, no files, no exception for a bad fn."""
    course = open_course()
    exercise = course.exercise(name)
    return judge_answer(exercise, fn, seed, course.earlier(exercise.name))


def judge_fairly(course: Course, name: str, answer: Any, seed: int = 0) -> tuple[Verdict, bool]:
    """Judge an answer without blaming it for a fault in an earlier exercise that it calls.

    Also say whether the course's versions of those had to stand in.
    """
    exercise, earlier = course.exercises[name], course.originals(before=name)
    if (verdict := decide(exercise, answer, seed)).passed:
        return verdict, False
    scope = getattr(first_function(answer), "__globals__", {})
    lesson = course.lesson_of[name]
    lent = {n: earlier[n] for n in earlier if n not in scope and course.lesson_of[n] is lesson}
    for variable, value in scope.items():
        if (part := part_meant(variable, value, earlier)) and value is not earlier[part]:
            lent[variable] = earlier[part]
    differs = any(scope.get(part, original) is not original for part, original in earlier.items())
    with patch.dict(scope, lent):
        verdict = decide(exercise, answer, seed) if lent else verdict
        # A base class or a default argument was bound when the answer was defined.
        if differs and verdict.status in ("not yet", "other convention"):
            with suppress(Exception, SystemExit):
                for source in sources(course, name, answer):
                    if (again := decide(exercise, alone(course, name, source), seed)).passed:
                        return again, True
        return explain(verdict, Answer(exercise, answer), seed, course.earlier(name)), bool(lent)


def sources(course: Course, name: str, answer: Part) -> Iterator[str]:
    """Yield the answer's source. If a helper has an exercise's name, then yield it without."""
    earlier = course.originals(before=name)
    yield (whole := capture(name, answer, earlier))
    if (bare := capture(name, answer, earlier, by_name=True)) != whole:
        yield bare


def alone(course: Course, name: str, source: str) -> Part:
    """Make one part on top of the course's other parts, so that any fault in it is its own."""
    with isolated(0):
        return build(name, source, course.originals(before=name))
