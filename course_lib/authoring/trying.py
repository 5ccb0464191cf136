"""Trying out an exercise, so that its author meets its faults before a learner does."""

from course_lib.checking import Exercise
from course_lib.checking.describe import headline
from course_lib.checking.isolation import isolated
from course_lib.checking.values import copy
from course_lib.errors import CourseError


def try_out(exercise: Exercise) -> None:
    name, doing = exercise.name, "drawing its cases"
    if len(exercise.hints) != 3 or not isinstance(exercise.points, int) or exercise.points < 0:
        raise CourseError(f"{name} needs three hints, and a whole number of points, from 0 up.")
    try:
        with isolated(0):
            cases = exercise.draw_cases(0)
            for number, case in enumerate([] if exercise.examine else cases, start=1):
                doing = f"running your own answer on case {number}"
                exercise.right(*copy(case.args))
    except Exception as error:
        raise CourseError(f"{name}: {doing} raised {headline(error)}") from None
    if not cases:
        raise CourseError(f"{name} has no cases, so any answer would pass.")
