"""Errors that are messages to a person: they are shown without a traceback."""


class CourseError(Exception):
    """Something that the learner can put right. The message says what, and how."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of the traceback."""
        return [str(self)]


class NotNumbers(CourseError):
    """A model gave inf or NaN. Its weights may be the cause, and so may one of its parts."""


class CheckFailed(CourseError, AssertionError):
    """An exercise did not pass."""

    def _render_traceback_(self) -> list[str]:
        # The card just above already holds the rest.
        return [str(self).partition("\n")[0]]
