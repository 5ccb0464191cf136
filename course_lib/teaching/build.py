"""Generate the notebooks from their sources: python -m course_lib.teaching.build

In a source, a cell that imports one answer from course_lib.reference stands for that exercise.
It becomes two cells: the answer (or its stub), and its check.
"""

import ast
import hashlib
import inspect
import re
from collections import Counter
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook

from course_lib import reference
from course_lib.exercises import EXERCISES
from course_lib.files import COURSE_ROOT, write_atomically
from course_lib.learner.folder import WELCOME, fingerprint
from course_lib.syllabus import LESSONS

EXERCISE_CELL = re.compile(r"from course_lib\.reference import (\w+)\s+check\(\1\)")
KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


def answer(name: str, solved: bool) -> str:
    """Return an exercise's signature and docstring, followed by its body or by a stub."""
    source = inspect.getsource(getattr(reference, name))
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    lines, docstring_end = source.splitlines(), function.body[0].end_lineno
    body = ["    # Replace the next line with your code.", "    raise NotImplementedError"]
    if solved:
        body = ["    ### BEGIN SOLUTION", *lines[docstring_end:], "    ### END SOLUTION"]
    return "\n".join(lines[:docstring_end] + body)


def _graded_cell(source: str, grade_id: str, points: int | None = None) -> NotebookNode:
    is_check = points is not None
    about: dict[str, Any] = {"schema_version": 3, "grade_id": grade_id, "task": False}
    about |= {"solution": not is_check, "grade": is_check, "locked": is_check}
    if is_check:
        about["points"] = points
    return new_code_cell(source, metadata={"nbgrader": about})


def notebook(name: str, solved: bool) -> str:
    """Return the text of one generated notebook."""
    source = (COURSE_ROOT / "solutions" / "src" / f"{name}.py").read_text(encoding="utf-8")
    cells = []
    for cell in jupytext.reads(source, fmt="py:percent").cells:
        cell.metadata = {}
        cell.source = cell.source.replace("COURSE_MAP", _course_map())
        if match := EXERCISE_CELL.fullmatch(cell.source):
            exercise = EXERCISES[match[1]]
            cells.append(_graded_cell(answer(exercise.name, solved), exercise.name))
            cells.append(_graded_cell(f"check({match[1]})", f"check-{match[1]}", exercise.points))
        else:
            cells.append(cell)
    # An id follows from the cell's own text, so that an edit elsewhere does not disturb it.
    uses: Counter[str] = Counter()
    for cell in cells:
        stem = hashlib.sha256(cell.source.encode()).hexdigest()[:8]
        uses[stem] += 1
        cell.id = cell.metadata.get("nbgrader", {}).get("grade_id", f"{stem}-{uses[stem]}")
    about = {"format": 1, "lesson": name} | ({} if solved else {"fingerprint": fingerprint(cells)})
    metadata = {"course": about, "kernelspec": KERNEL, "language_info": {"name": "python"}}
    return nbformat.writes(new_notebook(cells=cells, metadata=metadata)) + "\n"


def _course_map() -> str:
    rows = [
        f"| [{lesson.number} {lesson.title}]({lesson.name}.ipynb) | {lesson.question} "
        f"| {', '.join(f'`{name}`' for name in lesson.exercises)} |"
        for lesson in LESSONS
    ]
    return "\n".join(["| lesson | the question | you write |", "|:--|:--|:--|", *rows])


def generated() -> dict[Path, str]:
    """Return what every generated notebook should hold."""
    files = {COURSE_ROOT / "data" / f"{WELCOME}.ipynb": notebook(WELCOME, solved=False)}
    for lesson in LESSONS:
        for folder, solved in (("lessons", False), ("solutions", True)):
            files[COURSE_ROOT / folder / f"{lesson.name}.ipynb"] = notebook(lesson.name, solved)
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        write_atomically(path, text)
