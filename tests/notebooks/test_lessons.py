import nbformat
import pytest

from course_lib import progress
from course_lib.course import open_course
from course_lib.files import COURSE_ROOT

COURSE = open_course([])
pytestmark = pytest.mark.slow
each_lesson = pytest.mark.parametrize("lesson", COURSE.lessons, ids=lambda lesson: lesson.name)
# Running a lesson moves no control, so a last cell works its explorers, on its own models.
MOVE_EVERY_CONTROL = """
from course_lib.display.explorer import shown

assert len(shown) >= 2
for explorer in shown.values():
    assert "Nothing to draw" not in explorer.picture.alt, explorer.picture.alt
    for control in explorer.controls.values():
        start = control.value
        if isinstance(start, str):
            values = ["", "<b> $x$ 🙂 bank", "the bank " * 1200]
        elif isinstance(start, bool):
            values = [not start]
        elif hasattr(control, "options"):
            values = [control.options[0][1], control.options[-1][1]]
        else:
            values = [control.min, control.max]
        for control.value in [*values, start]:
            assert "raised" not in explorer.picture.alt, explorer.picture.alt
"""


def read(folder, name):
    return nbformat.read(COURSE_ROOT / folder / f"{name}.ipynb", 4)


def test_all_solutions_run_in_order_with_no_stand_in(nbval, folder, capsys):
    solutions = [read("solutions", lesson.name) for lesson in COURSE.lessons]
    nbval(solutions, folder, COURSE_NO_FALLBACK="1")
    progress(folder)
    assert (
        f"{len(COURSE.exercises)} of {len(COURSE.exercises)} exercises pass"
        in capsys.readouterr().out
    )
    rows = {path.stem for path in (folder / "results").glob("*.json")}
    assert rows == {lesson.number for lesson in COURSE.lessons if lesson.scoreboard}


@each_lesson
def test_a_solution_runs_alone(lesson, run_quickly, folder):
    notebook = read("solutions", lesson.name)
    notebook.cells.append(nbformat.v4.new_code_cell(MOVE_EVERY_CONTROL))
    run_quickly(notebook)
    assert {path.stem for path in (folder / "parts").iterdir()} == set(lesson.points)


@each_lesson
def test_in_an_untouched_lesson_only_the_checks_fail(lesson, run_quickly, folder):
    notebook = read("lessons", lesson.name)
    checks = [cell for cell in notebook.cells if cell.id.startswith("check-")]
    assert len(checks) == len(lesson.exercises)
    for cell in checks:
        cell.source = (
            "import pytest\n"
            "with pytest.raises(AssertionError, match=r'^\\w+: not written yet'):\n"
            f"    {cell.source}"
        )
    run_quickly(notebook)
    assert not (folder / "parts").exists()


@pytest.mark.parametrize(
    "cell",
    [
        "1 / 0",
        "def broken(:",
        "class Figure:\n  def _repr_png_(self): 1 / 0\nFigure()",
        "import socket; socket.getaddrinfo('localhost', 0)",
    ],
)
def test_a_quick_run_would_notice(cell, run_quickly):
    with pytest.raises(AssertionError, match="Error"):
        run_quickly(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)]))
