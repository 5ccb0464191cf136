"""Telling the learner's lines of code from those of Python, torch and the course."""

import inspect
import linecache
import sys
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import Any

import torch

_LIBRARIES = (Path(linecache.__file__).parent, Path(torch.__file__).parent.parent)


def is_learners(frame: FrameType) -> bool:
    """An outside folder's lessons are imported as modules of the course, and so are told apart."""
    in_course = str(frame.f_globals.get("__name__")).startswith("course_lib.")
    return not in_course and not _is_library(frame.f_code.co_filename)


@lru_cache(maxsize=1024)
def _is_library(filename: str) -> bool:
    return filename.startswith("<frozen") or any(map(Path(filename).is_relative_to, _LIBRARIES))


def name_of(code: CodeType) -> str:
    """Name a function, or a method with its class."""
    return code.co_qualname.rpartition("<locals>.")[2]


def quote(code: CodeType, line: int) -> str:
    """Quote a line of code, as an example line."""
    text = linecache.getline(code.co_filename, line).strip()
    return f"  in {name_of(code)}, line {line}" + (f":  {text}" if text else "")


def steps(error: BaseException) -> list[TracebackType]:
    """List the traceback, outermost call first."""
    found = []
    step = error.__traceback__
    while step is not None:
        found.append(step)
        step = step.tb_next
    return found


def own_line(error: BaseException) -> str:
    """Quote the innermost line of the learner's that was running."""
    for step in reversed(steps(error)):
        if is_learners(step.tb_frame) and step.tb_lineno:
            return quote(step.tb_frame.f_code, step.tb_lineno)
    return ""


def signature(function: Any) -> inspect.Signature:
    """From Python 3.14, a misspelt annotation is no error until it is read. So read it as text."""
    as_text: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        as_text["annotation_format"] = Format.STRING
    return inspect.signature(function, **as_text)
