"""Telling the learner's lines of code from those of Python, torch and the course."""

import linecache
from functools import lru_cache
from pathlib import Path
from types import TracebackType

import torch

_LIBRARIES = (
    Path(linecache.__file__).parent,
    Path(torch.__file__).parent.parent,
    Path(__file__).parent.parent,
)


@lru_cache(maxsize=1024)
def is_learners(filename: str) -> bool:
    if filename.startswith("<frozen"):
        return False
    return not any(Path(filename).is_relative_to(library) for library in _LIBRARIES)


def steps(error: BaseException) -> list[TracebackType]:
    """List the traceback, outermost call first."""
    found = []
    step = error.__traceback__
    while step is not None:
        found.append(step)
        step = step.tb_next
    return found


def own_line(error: BaseException) -> str:
    """Quote the innermost line of the learner's that was running, as an example line."""
    for step in reversed(steps(error)):
        code = step.tb_frame.f_code
        if is_learners(code.co_filename) and step.tb_lineno:
            text = linecache.getline(code.co_filename, step.tb_lineno).strip()
            return f"  in {code.co_name}, line {step.tb_lineno}" + (f":  {text}" if text else "")
    return ""
