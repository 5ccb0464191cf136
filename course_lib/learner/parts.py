"""The saved parts: one file for each exercise passed, in parts/ beside the notebooks."""

import functools
from collections.abc import Callable
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from course_lib.checking.isolation import isolated
from course_lib.errors import CourseError
from course_lib.exercises import judge
from course_lib.files import write_atomically
from course_lib.learner.capture import capture
from course_lib.learner.linker import build_alone
from course_lib.syllabus import LESSON_OF

HEADER = "# Saved by check(), in part format 1. load() supplies any other part that this calls.\n"


def part_path(folder: Path, name: str) -> Path:
    return folder / "parts" / f"{name}.py"


def save_part(folder: Path, name: str, function: Callable[..., Any]) -> str:
    """Save a function's source, and return it, provided that it passes again on its own."""
    source = HEADER + capture(name, function)
    if fault := _fault(name, source):
        raise CourseError(
            "It passes here, but not on its own, so it leans on something else in this notebook. "
            f"Move what it needs inside the function. On its own:\n{fault}"
        )
    write_atomically(part_path(folder, name), source)
    return source


def read_part(folder: Path, name: str) -> str | None:
    """Return a part's source, or None if there is none. One that no longer passes is an error."""
    path = part_path(folder, name)
    if not path.exists():
        return None
    try:
        source = decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        fault: str | None = f"It cannot be read as UTF-8 text: {error}"
    else:
        fault = _fault(name, source)
    if fault:
        raise CourseError(
            f"Your saved parts/{name}.py no longer passes its check.\n{fault}\n"
            f"To mend it, run check({name}) again in {LESSON_OF[name].name}.ipynb. "
            "Or delete the file, and the course's version will stand in."
        )
    return source


@functools.cache
def _fault(name: str, source: str) -> str | None:
    try:
        with isolated(0):
            function = build_alone(name, source)
    except (Exception, SystemExit) as error:
        if isinstance(error, KeyError) and error.args == (name,):
            return f"It does not define `{name}`."
        return f"Running it raised {type(error).__name__}: {error}"
    verdict = judge(name, function)
    return None if verdict.passed else verdict.message
