"""Running a notebook's cells in IPython, in a new process that has no torch to import.

It is forked from the grader's server. A kernel would take longer to start than a quick lesson runs.
"""

import multiprocessing
import os
import sys
import traceback
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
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
