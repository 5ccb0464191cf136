"""Judging a function against an exercise. Nothing here displays, reads or writes anything."""

from course_lib.checking.draw import Draw
from course_lib.checking.exercise import Case, Exercise, Mistake, case
from course_lib.checking.judging import judge_answer
from course_lib.checking.verdict import Verdict

__all__ = ["Case", "Draw", "Exercise", "Mistake", "Verdict", "case", "judge_answer"]
