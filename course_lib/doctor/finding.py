"""What a check found, and the words to put it in."""

import sys
from dataclasses import dataclass
from typing import Literal

from course_lib.wording import pasteable


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "FAULT"]  # a note does not stop the course
    seen: str
    mend: str = ""


def command(module: str, *arguments: str) -> str:
    """Write a command for this very Python, ready to paste: its environment may not be active."""
    return "  " + pasteable(sys.executable, "-m", module, *arguments)


def first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]
