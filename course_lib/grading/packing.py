"""`course submit`: a learner's notebooks in one zip, and the score that grading will give it."""

import json
import math
import re
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from course_lib.errors import CourseError
from course_lib.grading.archives import Unreadable, folder_files, write_zip
from course_lib.grading.grader import Grader
from course_lib.grading.marks import Grade
from course_lib.grading.outline import read_outline
from course_lib.grading.reading import FORMAT, MANIFEST, Notebook, read_notebooks
from course_lib.grading.settings import Settings
from course_lib.grading.students import Student
from course_lib.learner.folder import find_copies
from course_lib.wording import putting_back

NOTHING_YET = "No notebook in {} has an answer in it yet. Have you saved your work?"


def submit(outside: tuple[Path, ...], folder: Path, lessons: list[str], out: Path) -> list[str]:
    """Pack the given lessons, or else all that are begun, and return what to tell the learner."""
    # Each notebook is marked in a new process, which on Windows and macOS takes seconds to start.
    copies = [] if lessons else [copy for each in find_copies(folder).values() for copy in each]
    untouched = {copy.path.name for copy in copies if copy.current == copy.handed_out}
    student, outline = _learner(folder, untouched), read_outline(outside)
    try:
        notebooks = read_notebooks(student.files, outline.points)
    except Unreadable as fault:
        raise CourseError(f"{folder} {fault}.") from None
    if not any(notebook.lesson for notebook in notebooks):
        empty = f"{folder.absolute()} holds no lesson. Name the folder that does."
        raise CourseError(NOTHING_YET.format(folder) if untouched else empty)
    (result,) = Grader(Settings(), outline, lessons, most_copies=math.inf).grade([student])
    faults = [f"{grade.lesson}: {grade.status}." for grade in result.grades if not grade.marks]
    if lessons and faults:
        raise CourseError("\n".join(["Nothing was packed.", *faults]))
    grades = [grade for grade in result.grades if grade.started or lessons]
    if not grades:
        raise CourseError("\n".join([*faults, NOTHING_YET.format(folder)]))

    files = {MANIFEST: json.dumps({"format": FORMAT, "lessons": [g.lesson for g in grades]})}
    for notebook in notebooks:
        if any(grade.file == notebook.file for grade in grades):
            files |= {notebook.file: _as_json(notebook), **_imported(notebook)}
    write_zip(out, files, own=MANIFEST)
    lines = [line for grade in grades for line in _score_lines(grade, folder)]
    score, most = sum(g.score or 0 for g in grades), sum(g.max_score or 0 for g in grades)
    lines += [f"Left out {fault}" for fault in faults]
    return [*lines, "", f"Score: {score} of {most}", f"Hand in {out.absolute()}"]


def _learner(folder: Path, left_out: set[str]) -> Student:
    if not folder.is_dir():
        raise CourseError(f"There is no folder at {folder.absolute()}. Name your course folder.")
    files = (f for f in folder_files(folder, skip=Path.is_dir) if f.name not in left_out)
    return Student("you", files=[file for file in files if file.suffix in (".ipynb", ".py")])


def _as_json(notebook: Notebook) -> str:
    """Write the cells that were graded as a notebook. Outputs are large, and earn nothing."""
    cells = [
        (new_code_cell if cell.is_code else new_markdown_cell)(cell.source)
        for cell in notebook.cells
    ]
    about = {"course": {"format": FORMAT, "lesson": notebook.lesson}}
    return nbformat.writes(new_notebook(cells=cells, metadata=about))


def _imported(notebook: Notebook) -> dict[str, str]:
    """Find the .py files that the notebook names in an import, or that those files do."""
    found: dict[str, str] = {}
    sources = [cell.source for cell in notebook.cells if cell.is_code]
    for source in sources:
        for line in re.findall(r"(?m)^.*\bimport\b.*", source):
            for file in (f"{word}.py" for word in re.findall(r"\w+", line)):
                if file in notebook.modules and file not in found:
                    found[file] = notebook.modules[file]
                    sources.append(found[file])
    return found


def _score_lines(grade: Grade, folder: Path) -> list[str]:
    lines = [f"{grade.lesson}: {grade.score} of {grade.max_score}, from {grade.file}"]
    for name, mark in grade.marks.items():
        points = grade.points[name]
        status = mark.status + (f" ({mark.mistake})" if mark.mistake else "")
        lines.append(f"  {name:<25}{points * mark.passed}/{points}  {status}")
        if not mark.passed and (folder / "parts" / f"{name}.py").exists():
            lines.append("    This passed once, but only the notebook counts. Is it saved?")
            lines.append(f"    {putting_back(name)}")
    return lines
