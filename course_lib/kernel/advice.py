"""One line in place of a traceback, where the cure is to run a cell."""

import symtable
from collections.abc import Sequence

from course_lib.errors import CourseError
from course_lib.lesson_folders import built_notebook, find_lessons, lesson_code, outside_folders

Cell = tuple[str, str | None]  # a code cell's text, and its id

RUN_ABOVE = "Run > Run All Above Selected Cell"
INTERRUPTED = "You stopped this cell before it had finished. Run it again before you go on."


def what_to_run(name: str | None, history: Sequence[Cell]) -> str | None:
    """Say how to get a name that a cell further up the lesson makes. The last cell lacked it."""
    try:
        lessons = _lessons()
    except CourseError:  # a lesson that is being written may not be built yet
        return None
    cells = max(lessons, key=lambda cells: _likeness(cells, history))
    if places := [i for i, cell in enumerate(cells) if _ran(cell, history[-1:])]:
        above = cells[: places[0]]
    elif _likeness(cells, history):  # a cell of the learner's own, which may be anywhere
        above = cells
    elif any(name in _names_made(each[0][0]) for each in lessons):  # it may be in no lesson
        return f"`{name}` is not defined yet. Import it, or in a lesson choose {RUN_ABOVE}."
    else:
        return None
    for source, id in reversed(above):
        if name in _names_made(source):
            return _advice(name, source, id, fresh=not _ran(cells[0], history))
    return None


def _advice(name: str | None, source: str, id: str | None, fresh: bool) -> str:
    if fresh:
        return (
            f"`{name}` is not defined yet, as Python starts afresh after a break. "
            f"Choose {RUN_ABOVE}, and then run this cell again."
        )
    which = "of that exercise" if id == name else f"that begins `{source.splitlines()[0][:60]}`"
    return f"`{name}` is not defined yet. First run the cell {which}, or choose {RUN_ABOVE}."


def _lessons() -> list[list[Cell]]:
    """List each lesson's code cells, from its set-up on."""
    paths = [built_notebook(root, name) for name, root in find_lessons(outside_folders()).items()]
    return [[("".join(cell["source"]), cell["id"]) for cell in lesson_code(p)] for p in paths]


def _same(cell: Cell, run: Cell) -> bool:
    """Recognise a lesson's cell by its text or id, and an edited answer by its `def` too."""
    return cell[0] == run[0] or cell[1] == run[1] or run[0].startswith(f"def {cell[1]}(")


def _ran(cell: Cell, history: Sequence[Cell]) -> bool:
    return any(_same(cell, run) for run in history)


def _likeness(cells: list[Cell], history: Sequence[Cell]) -> int:
    """A kernel is not told which notebook it serves, so go by the cells that it has run."""
    return sum(_ran(cell, history) for cell in cells)


def _names_made(source: str) -> set[str]:
    try:
        symbols = symtable.symtable(source, "<cell>", "exec").get_symbols()
    except SyntaxError:  # a cell with a magic in it
        return set()
    return {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
