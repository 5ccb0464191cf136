"""`course grade`: a whole class, from the download to the results folder."""

import csv
import io
import itertools
import re
import shutil
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from course_lib.errors import CourseError
from course_lib.files import write_atomically
from course_lib.grading.gradebook import Filled, Gradebook, fill
from course_lib.grading.grader import Grader, Result, usual_lesson
from course_lib.grading.outline import read_outline
from course_lib.grading.pages import class_report, feedback_page, page_names
from course_lib.grading.records import Records, is_results_folder
from course_lib.grading.settings import Settings
from course_lib.grading.students import Student, find_students
from course_lib.grading.tables import tables
from course_lib.lesson_folders import find_lessons

FILLED = "gradebook-filled.csv"
LINES_SHOWN = 10


def grade_class(
    outside: tuple[Path, ...],
    paths: list[Path],
    out: Path,
    settings: Settings,
    lessons: list[str],
    jobs: int,
    gradebook: Gradebook | None = None,
) -> list[str]:
    """Grade, write the results, and return a summary of them."""
    if out.exists() and not out.is_dir():
        raise CourseError(f"{out} is a file. Name a folder for the results.")
    if out.resolve() in [path.resolve() for path in paths]:
        raise CourseError(f"{out} holds the submissions. Name another folder for the results.")

    def is_ours(folder: Path) -> bool:
        return is_results_folder(folder) or folder.resolve() == out.resolve()

    with find_students(paths, find_lessons(outside), skip=is_ours) as students:
        records = Records(out, settings, outside)
        grader = Grader(settings, read_outline(outside, settings), lessons, records)
        results = _grade(grader, students, jobs)
    _note_namesakes(results)
    usual = usual_lesson(results)
    set_work = lessons or [name for name in grader.outline.points if name == usual]
    if len(set_work) == 1:  # then a PDF was meant as that lesson too
        for grade in (grade for result in results for grade in result.grades if not grade.lesson):
            grade.lesson, grade.points = set_work[0], grader.outline.points[set_work[0]]
    filled = fill(gradebook, results, set_work) if gradebook and set_work else None
    lines = _summary(results, records.reused) + _write(results, records, grader, filled)
    if filled:
        lines.append(f"{out / FILLED}: {filled.summary}.")
        for heading, names in filled.left.items():
            lines += [f"{heading}:", *_some(names)]
    elif gradebook:
        raise CourseError(
            f"The grades are in {out}, but the gradebook is not filled in: the submissions do not "
            "show which lesson it is for. Run the command again with --lesson."
        )
    return lines


def _grade(grader: Grader, students: list[Student], jobs: int) -> list[Result]:
    done: dict[str, Result] = {}
    try:
        with closing(grader.grade(students, jobs)) as results:
            for result in tqdm(results, total=len(students), unit="student", disable=None):
                done[result.student.name] = result
    except KeyboardInterrupt:
        print(
            f"Stopped after {len(done)} of {len(students)} students. Their results are kept: "
            "run the same command to carry on.",
            file=sys.stderr,
        )
        raise
    return [done[student.name] for student in students]


def _note_namesakes(results: list[Result]) -> None:
    """`hw (1).ipynb` may be a second try, or another student's `hw.ipynb`. Only a person knows."""
    names = {result.student.name for result in results}
    for result in results:
        copy = re.fullmatch(r"(.+?)( ?\(\d+\)|-Copy\d+|( -)? [Cc]opy)", result.student.name)
        if copy and copy[1] in names:
            for grade in result.grades:
                grade.notes.append("By its name, this may be a second copy of another submission")


def _write(
    results: list[Result], records: Records, grader: Grader, filled: Filled | None
) -> list[str]:
    out = records.folder
    pages = page_names([result.student.name for result in results])
    files = tables(results, pages) | {"report.html": class_report(results, pages, grader, filled)}
    if filled:
        files[FILLED] = filled.text
    lines = _keep_lost_rows(out / "grades.csv", files["grades.csv"])
    for result in results:
        write_atomically(
            out / pages[result.student.name], feedback_page(result, grader.outline.titles)
        )
    for name, text in files.items():
        write_atomically(out / name, text)
    records.replace_outputs([*files, *pages.values()])
    return [*lines, f"The results are in {out.absolute()}: start with report.html."]


def _keep_lost_rows(path: Path, new: str) -> list[str]:
    """Set the old grades aside if they have a student or a lesson that the new ones lack."""

    def rows(text: str) -> set[tuple[str, ...]]:
        return {tuple(row[:2]) for row in csv.reader(io.StringIO(text)) if row}

    if not path.exists() or rows(path.read_text(encoding="utf-8", errors="replace")) <= rows(new):
        return []
    names = (path.with_stem(f"grades-earlier-{n}") for n in itertools.count(1))
    kept = next(name for name in names if not name.exists())
    shutil.copyfile(path, kept)
    return [
        f"The last grades.csv had rows that this run does not, so it is kept as {kept.name}. "
        "To grade late work with the rest, name both in one command."
    ]


def _summary(results: list[Result], reused: int) -> list[str]:
    rows = [(result.student.name, grade) for result in results for grade in result.grades]
    counts = Counter(grade.lesson for _, grade in rows if grade.marks)
    lines = []
    for lesson, count in sorted(counts.items()):
        grades = [grade for _, grade in rows if grade.marks and grade.lesson == lesson]
        mean = sum(grade.score or 0 for grade in grades) / count
        lines.append(
            f"{lesson}: {count} graded, with a mean of {mean:.1f} of {grades[0].max_score}"
        )
    if reused:
        lines.append(f"Unchanged since an earlier run, and so not run again: {reused}")
    if late := sum(grade.late for _, grade in rows):
        lines.append(f"Late, with no points taken off: {late}")
    if doubts := [f"{name}: {'; '.join(grade.doubts)}" for name, grade in rows if grade.doubts]:
        lines += ["To look at yourself:", *_some(doubts)]
    return lines


def _some(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - LINES_SHOWN} more, in report.html"] * (len(lines) > LINES_SHOWN)
    return [f"  {line}" for line in lines[:LINES_SHOWN] + more]
