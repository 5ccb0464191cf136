"""Which version of an answer a check has judged. Python knows only the cells that were run."""

import re
from typing import Any, NamedTuple

from course_lib import kernel
from course_lib.errors import CourseError
from course_lib.parts.capture import definition


class Version(NamedTuple):
    shown: str = ""  # for a card to fold away
    outdated: bool = False  # a newer one was run, and did not get as far as being defined


def version_of(name: str, answer: Any) -> Version:
    """Describe an answer that was defined in this kernel's cells."""
    try:
        source = definition(answer.__name__, answer)[0]
    except CourseError:
        return Version()
    lines = source.splitlines()
    opening = re.compile(rf"(?m)^\s*(def|class)\s+{re.escape(answer.__name__)}\b")
    tries = [cell for cell in kernel.history if cell.id == name or opening.search(cell.source)]
    if not tries:
        return Version()
    summary = (
        f"It judged the version that ends `{lines[-1].strip()[:60].replace('`', '')}`. "
        "After an edit, run the exercise's cell before the check."
    )
    latest = tries[-1]
    outdated = latest.unreadable or latest.failed and f"{source}\n" not in f"{latest.source}\n"
    return Version("\n".join([summary, *(f"  {line}" for line in lines)]), outdated)
