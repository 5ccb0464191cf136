"""Cutting what a learner types down to what a picture can hold."""

from collections.abc import Sequence
from typing import TypeVar

from torch import Tensor

from course_lib.errors import CourseError

Pieces = TypeVar("Pieces", bound=Sequence | Tensor)


def first(pieces: Pieces, most: int, unit: str) -> tuple[Pieces, str]:
    """Return the first few characters, words or tokens, and a note if any were left out."""
    if not len(pieces):
        raise CourseError("Type some text in the box.")
    note = f"Only the first {most} {unit} are shown." if len(pieces) > most else ""
    return pieces[:most], note  # type: ignore[return-value]


def last(pieces: Pieces, most: int, unit: str) -> tuple[Pieces, str]:
    """Do the same for the end of a prompt, which is what the next token follows."""
    note = f"The model is given only the last {most} {unit}." if len(pieces) > most else ""
    return first(pieces[-most:], most, unit)[0], note  # type: ignore[return-value]
