"""The results as web pages: feedback for each student, and a report on the class."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import mean, median

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from course_lib.display.cards import COLOURS, as_html
from course_lib.grading.gradebook import Filled
from course_lib.grading.grader import Grader, Result
from course_lib.grading.marks import Grade, Mark

MISTAKES_SHOWN = 10


def _card(headline: str, body: str, tone: str, footer: str = "") -> Markup:
    return Markup(as_html(headline, body, tone, footer))  # as_html escapes its text


def _code(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(Markup.escape(text))))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters["code"] = _code
_TEMPLATES.globals |= {"card": _card, "colours": COLOURS}


def page_names(students: list[str]) -> dict[str, str]:
    """Give each student a file that any system accepts, even one that ignores case."""
    names, taken = (
        {},
        {"con", "prn", "aux", "nul", *(f"{p}{n}" for p in ("com", "lpt") for n in range(10))},
    )
    for student in students:
        stem = name = re.sub(r"[^\w-]+", "_", student).strip("_-")[:50] or "student"
        copy = 1
        while name.casefold() in taken:
            name = f"{stem}-{(copy := copy + 1)}"
        taken.add(name.casefold())
        names[student] = f"feedback/{name}.html"
    return names


def feedback_page(result: Result, titles: dict[str, str]) -> str:
    return _TEMPLATES.get_template("feedback.html").render(result=result, titles=titles)


@dataclass(frozen=True)
class SharedMistake:
    exercise: str
    id: str
    message: str
    students: list[str]


def _gist(message: str) -> str:
    """Take the paragraph that explains: the longest, as the others only introduce examples."""
    return max((line for line in message.split("\n") if not line.startswith("  ")), key=len)


def _lesson_summary(lesson: str, grades: dict[str, Grade]) -> dict[str, object]:
    points = next(iter(grades.values())).points
    marks: dict[str, list[Mark]] = {name: [] for name in points}
    made: dict[tuple[str, str], list[str]] = defaultdict(list)
    for student, grade in grades.items():
        for name, mark in grade.marks.items():
            marks[name].append(mark)
            if mark.mistake:
                made[name, mark.mistake].append(student)
    mistakes = [
        SharedMistake(name, id, _gist(grades[who[0]].marks[name].message), who)
        for (name, id), who in sorted(made.items(), key=lambda item: -len(item[1]))
    ]
    scores = [grade.score or 0 for grade in grades.values()]
    exercises = {
        name: {
            "passed": sum(mark.passed for mark in these),
            "unwritten": sum(mark.status == "not written" for mark in these),
        }
        for name, these in marks.items()
    }
    return {
        "name": lesson,
        "graded": len(grades),
        "out_of": sum(points.values()),
        "mean": mean(scores),
        "median": median(scores),
        "exercises": exercises,
        "mistakes": mistakes[:MISTAKES_SHOWN],
        "other_mistakes": len(mistakes[MISTAKES_SHOWN:]),
    }


def class_report(
    results: list[Result], pages: dict[str, str], grader: Grader, filled: Filled | None
) -> str:
    by_lesson: dict[str, dict[str, Grade]] = defaultdict(dict)
    rows = [(result.student.name, grade) for result in results for grade in result.grades]
    for student, grade in rows:
        if grade.marks:
            by_lesson[grade.lesson][student] = grade
    return _TEMPLATES.get_template("report.html").render(
        lessons=[_lesson_summary(lesson, by_lesson[lesson]) for lesson in sorted(by_lesson)],
        rows=rows,
        doubts=[(student, grade) for student, grade in rows if grade.doubts],
        pages=pages,
        settings=grader.settings,
        titles=grader.outline.titles,
        filled=filled,
    )
