"""Finding the cause of a failure. Nothing here can change whether an answer passes."""

from course_lib.diagnose.explaining import explain, judge_answer

__all__ = ["explain", "judge_answer"]
