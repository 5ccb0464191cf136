"""Cutting what a learner types down to what a picture can hold."""

from collections.abc import Sequence
from typing import TypeVar

from course_lib.errors import CourseError

Pieces = TypeVar("Pieces", bound=Sequence)


def first(pieces: Pieces, most: int, unit: str) -> tuple[Pieces, str]:
    """Return the first few characters, words or tokens, and a note if any were left out."""
    if not len(pieces):
        raise CourseError("Type some text in the box.")
    note = f"Only the first {most} {unit} are shown." if len(pieces) > most else ""
    return pieces[:most], note  # type: ignore[return-value]


def last(text: str, most: int) -> str:
    """Return the end of a prompt, which is what the next token follows."""
    return first(text[-most:], most, "characters")[0]
