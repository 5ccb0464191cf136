"""Running a notebook's cells in IPython, in a new process that has no torch to import.

It is forked from the grader's server. A kernel would take longer to start than a quick lesson runs.
"""

import multiprocessing
import os
import re
import sys
import traceback
from itertools import zip_longest
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from course_lib.grading.processes import START_METHOD, start_process

PATIENCE = 600  # seconds


def run_cells(cells: list[str], folder: Path, variables: dict[str, str]) -> tuple[bool, str]:
    """Stop at the first cell that fails. Return whether none did, and all that was printed."""
    log = folder.with_name(f"{folder.name}.log")
    context = multiprocessing.get_context(START_METHOD)
    process = context.Process(target=_run, args=(cells, folder, variables, log))
    start_process(process)
    process.join(PATIENCE)
    process.kill()
    return process.exitcode == 0, log.read_text(encoding="utf-8")


def _run(cells: list[str], folder: Path, variables: dict[str, str], log: Path) -> None:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.stdout = sys.stderr = log.open("w", encoding="utf-8", buffering=1)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    # As in a kernel, every figure is drawn, and one that cannot be is an error.
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.showtraceback = shell.showsyntaxerror = _fail
    for cell in cells:
        shell.run_cell(cell, store_history=True)


def _fail(failure: tuple | None = None, *_: object, **__: object) -> None:
    traceback.print_exception(failure[1] if isinstance(failure, tuple) else sys.exception())
    os._exit(1)


def run_again_and_again(cells: list[str], varying: list[str]) -> None:
    """From inside a cell: run these in order, and then backwards twice, expecting the same output.

    One pass backwards meets what later cells have changed, and the second what earlier ones have.
    """
    first = [_output(cell) for cell in cells]
    for cell, before in 2 * list(zip(cells, first, strict=True))[::-1]:
        if (now := _output(cell)) != before and cell not in varying:
            was, is_now = next((a, b) for a, b in zip_longest(before, now) if a != b)
            raise AssertionError(
                f"Run again, this cell differs:\n{cell}\n{was!r:.400}\n{is_now!r:.400}"
            )


def _output(cell: str) -> list[str]:
    with capture_output(stderr=False) as shown:  # progress bars go to stderr
        InteractiveShell.instance().run_cell(cell)
    pieces = [*shown.stdout.splitlines(), *(str(output.data) for output in shown.outputs)]
    return [re.sub(r"\b[0-9a-f]{32}\b", "", piece) for piece in pieces]  # a widget's id
