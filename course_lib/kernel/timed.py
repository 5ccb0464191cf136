"""Keeping the text of `%%time` cells, which IPython does not, so that an answer can be read."""

import linecache
from types import CodeType, FunctionType
from typing import Any

TIMED = "<timed exec>"  # the file name that IPython gives them all


def keep_text(shell: Any, cell: str) -> None:
    magic, _, body = cell.lstrip().partition("\n")
    if magic.split()[:1] == ["%%time"]:
        lines = shell.transform_cell(body).splitlines(keepends=True)
        linecache.cache[TIMED] = (0, None, lines, TIMED)


def file_away(namespace: dict[str, Any], number: int) -> None:
    """Give what a timed cell has defined a file name of its own, before the next one runs."""
    if (entry := linecache.cache.pop(TIMED, None)) is None:
        return
    linecache.cache[name := f"<timed cell {number}>"] = entry
    for value in list(namespace.values()):
        for member in vars(value).values() if isinstance(value, type) else [value]:
            while isinstance(member, FunctionType):
                if member.__code__.co_filename == TIMED:
                    member.__code__ = _renamed(member.__code__, name)
                member = getattr(member, "__wrapped__", None)


def _renamed(code: CodeType, name: str) -> CodeType:
    inner = (_renamed(c, name) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=name, co_consts=tuple(inner))
