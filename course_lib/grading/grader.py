"""Grading students: which of their files count, and what to say when none does."""

from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field

from course_lib.grading.archives import Unreadable
from course_lib.grading.marks import Grade
from course_lib.grading.outline import Outline
from course_lib.grading.processes import Task, side_by_side
from course_lib.grading.reading import Notebook, read_notebooks
from course_lib.grading.records import Records
from course_lib.grading.run_notebook import mark_notebook
from course_lib.grading.settings import COPIES, Settings
from course_lib.grading.students import Student


@dataclass
class Result:
    student: Student
    grades: list[Grade]


@dataclass
class Grader:
    settings: Settings
    outline: Outline
    lessons: list[str] = field(default_factory=list)  # those set; if none, whatever is handed in
    records: Records | None = None
    most_copies: float = COPIES

    def grade(self, students: list[Student], jobs: int = 1) -> Generator[Result, None, None]:
        """Yield each student's result as it is ready."""
        return side_by_side(map(self._student, students), jobs)

    def _student(self, student: Student) -> Task[Result]:
        try:
            notebooks = read_notebooks(student.files, self.outline.points)
            cause = _why_nothing(student, notebooks)
        except Unreadable as fault:
            notebooks, cause = [], f"the submission {fault}"
        grades = []
        for lesson in self.lessons or sorted({n.lesson for n in notebooks} - {""}) or [""]:
            copies = [notebook for notebook in notebooks if lesson and notebook.lesson == lesson]
            if copies:
                grade = yield from self._lesson(student, copies)
                grade.notes += [f"{n.file} {n.fault}" for n in notebooks if not n.lesson]
            else:
                grade = Grade(lesson, self.outline.points.get(lesson, {}), cause=cause)
                grade.late = bool(student.late)
            grades.append(grade)
        return Result(student, grades)

    def _lesson(self, student: Student, copies: list[Notebook]) -> Task[Grade]:
        """Grade each different copy. The best counts, as files' dates cannot be trusted."""
        lesson = copies[0].lesson
        distinct: dict[object, Notebook] = {}
        for copy in sorted(copies, key=lambda copy: copy.path[0] in student.late):
            distinct.setdefault((copy.cells, *copy.modules.items(), copy.fault), copy)
        if len(distinct) > self.most_copies:
            cause = (
                f"there are {len(distinct)} different notebooks of this lesson, and the limit is "
                f"{COPIES}. If they are several students' work, grade that folder or zip by itself"
            )
            return Grade(lesson, self.outline.points.get(lesson, {}), cause=cause)
        grades = []
        for copy in distinct.values():
            grades.append((yield from self._notebook(student, copy)))
        chosen = max(grades, key=lambda grade: (bool(grade.marks), grade.score or 0, grade.started))
        for other in grades:
            if other is not chosen:
                late = " (late)" if other.late else ""
                scored = f"{other.file}{late} was also handed in, and scored {other.score}"
                chosen.notes.append(other.cause or scored)
        return chosen

    def _notebook(self, student: Student, notebook: Notebook) -> Task[Grade]:
        points = self.outline.points.get(notebook.lesson, {})
        late = notebook.path[0] in student.late
        grade = Grade(notebook.lesson, points, file=notebook.file, late=late)
        try:
            if notebook.fault:
                raise Unreadable(notebook.fault)
            if self.records:
                grade.marks = self.records.recall(student.name, notebook)
            if not grade.marks:
                grade.marks = yield from mark_notebook(self.outline, notebook, self.settings)
                if self.records:
                    self.records.keep(student.name, notebook, grade.marks)
        except Unreadable as fault:
            grade.cause = f"{notebook.file} {fault}"
        return grade


def _why_nothing(student: Student, notebooks: list[Notebook]) -> str:
    """Explain a lesson for which the student has no notebook."""
    causes = [f"{n.file} {n.fault}" for n in notebooks if not n.lesson][:3]
    if others := sorted({notebook.lesson for notebook in notebooks} - {""}):
        causes.append(f"there is no notebook of this lesson, only of {', '.join(others)}")
    if causes:
        return "; ".join(causes)
    names = [file.name for file in student.files if file.name]
    if not names:
        return "nothing was handed in"
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"there is no lesson's notebook (.ipynb) in {', '.join(names[:3])}{more}"


def usual_lesson(results: list[Result]) -> str | None:
    """Name the lesson that the class was evidently set: the only one that most have worked on."""
    handed_in = [[grade for grade in result.grades if grade.lesson] for result in results]
    started = [[grade for grade in grades if grade.started] for grades in handed_in]
    for work in (started, handed_in):
        counts = Counter(grade.lesson for grades in work for grade in grades)
        if counts:
            most = [lesson for lesson, n in counts.items() if 2 * n > sum(map(bool, work))]
            return most[0] if len(most) == 1 else None
    return None
