"""Deciding whether an answer is right. Nothing here displays, reads or writes anything."""

from course_lib.checking.deciding import decide
from course_lib.checking.exercise import Case, Downstream, Exercise, Mistake, case
from course_lib.checking.random_inputs import Draw
from course_lib.checking.verdict import Verdict

__all__ = ["Case", "Downstream", "Draw", "Exercise", "Mistake", "Verdict", "case", "decide"]
