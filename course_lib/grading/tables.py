"""The results as CSV files."""

import csv
import io
from collections.abc import Iterable, Sequence

from course_lib.grading.grader import Result


def as_text(cell: object) -> object:
    """Keep a spreadsheet from taking somebody's text for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def as_csv(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    # Some spreadsheets split on semicolons too, which would start a new cell inside a name.
    plain = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    quoted = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        (quoted if any(";" in str(cell) for cell in row) else plain).writerow(row)
    return text.getvalue()


def tables(results: list[Result], pages: dict[str, str]) -> dict[str, str]:
    """Return the text of each table, by its file name."""
    grades: list[Sequence[object]] = [("student", "lesson", "score", "max_score", "status")]
    exercises: list[Sequence[object]] = [
        ("student", "lesson", "exercise", "score", "max_score", "status", "mistake")
    ]
    files: list[Sequence[object]] = [
        ("student", "lesson", "id", "late", "file", "feedback", "notes")
    ]
    for result in results:
        student = result.student
        for grade in result.grades:
            who = (student.name, grade.lesson)
            grades.append((*who, grade.score, grade.max_score, grade.status))
            late, notes = "late" if grade.late else "", "; ".join(grade.notes)
            files.append((*who, student.id, late, grade.file, pages[student.name], notes))
            for name, mark in grade.marks.items():
                points = grade.points[name]
                exercises.append(
                    (*who, name, points * mark.passed, points, mark.status, mark.mistake)
                )
    named = {"grades.csv": grades, "exercises.csv": exercises, "submissions.csv": files}
    return {name: as_csv([*map(as_text, row)] for row in rows) for name, rows in named.items()}
