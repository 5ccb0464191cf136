import zipfile
from unittest.mock import Mock

import pytest

from course_lib.cli import main
from course_lib.grading import processes


@pytest.fixture
def course(folder, make):
    files = {
        "Welcome.ipynb": "{}",
        "00_tensors.ipynb": make.notebook(solved=False),
        "mine.ipynb": make.notebook(linear="from helpers import linear", softmax=[]),
        "04_heads.ipynb": make.notebook("04_heads", solved=False),
        "05_residuals.ipynb": make.notebook("05_residuals"),
        "helpers.py": "def linear(x, w, b): return x @ w + b",
        "diary.py": "",
        "parts/softmax.py": "",
    }
    return make.tree(folder, files)


def test_the_score_shown_is_the_score_given(course, make, grade, capsys, tmp_path):
    assert main(["submit"]) == main(["submit"]) == 0
    shown = capsys.readouterr().out
    assert "00_tensors: 3 of 5, from mine.ipynb" in shown and "Score: 5 of 7" in shown
    assert "`%load parts/softmax.py`" in shown
    with zipfile.ZipFile("submission.zip") as archive:
        packed = set(archive.namelist())
    assert packed == {"submission.json", "mine.ipynb", "helpers.py", "05_residuals.ipynb"}

    canvas = make.zip({"one_11_91_submission.zip": (course / "submission.zip").read_bytes()})
    make.tree(tmp_path, {"submissions.zip": canvas})
    for path in (course / "submission.zip", tmp_path / "submissions.zip"):
        rows = grade(tmp_path / "out", path).rows
        assert [(r["lesson"], r["score"]) for r in rows] == [
            ("00_tensors", "3"),
            ("05_residuals", "2"),
        ]


def test_one_lesson_can_be_chosen(course, capsys):
    assert main(["submit", "--lesson", "5", "--out", "a b/c.zip"]) == 0
    assert "Score: 2 of 2" in capsys.readouterr().out
    assert zipfile.is_zipfile("a b/c.zip")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["nowhere"], "no folder"),
        (["parts"], "holds no lesson"),
        (["new"], "Have you saved"),
        (["--lesson", "07"], "no notebook of this lesson"),
        (["--lesson", "05", "--out", "mine.ipynb"], "must end in .zip"),
        (["--lesson", "05", "--out", "photos.zip"], "did not write it"),
    ],
)
def test_nothing_is_written_when_there_is_a_fault(course, make, capsys, arguments, message):
    make.tree(
        course, {"new/a.ipynb": make.notebook(solved=False), "photos.zip": make.zip({"a": ""})}
    )
    before = {path: path.read_bytes() for path in course.rglob("*.*")}
    assert main(["submit", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in course.rglob("*.*")} == before


def test_many_copies_are_marked_and_untouched_lessons_are_not(folder, make, monkeypatch, capsys):
    main(["start", ".", "--no-launch"])
    for n in range(6):
        answer = f"def linear(x, w, b): return x @ w + b + {n - 3}"
        make.tree(folder, {f"copy {n}.ipynb": make.notebook(solved=False, linear=answer)})
    started = Mock(side_effect=processes.start_process)
    monkeypatch.setattr(processes, "start_process", started)
    assert main(["submit"]) == 0
    assert "1 of 5, from copy 3.ipynb" in capsys.readouterr().out
    assert started.call_count == 1 + 6  # the outline, and the copies


@pytest.mark.parametrize("start", ["raise SystemExit", "import time; time.sleep(600)"])
def test_a_worker_that_never_comes_up_is_started_once(folder, make, monkeypatch, capsys, start):
    make.tree(folder, {"00.ipynb": make.notebook(), "shadow/torch.py": start})
    monkeypatch.syspath_prepend(folder / "shadow")
    monkeypatch.setattr(processes, "START_METHOD", "spawn")
    monkeypatch.setattr(processes, "STARTUP_SECONDS", 2)
    started = Mock(side_effect=processes.start_process)
    monkeypatch.setattr(processes, "start_process", started)
    assert main(["submit"]) == 1
    assert "could not start" in capsys.readouterr().err and started.call_count == 1
