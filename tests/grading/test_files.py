"""Whose files are whose, and which of them are notebooks."""

import json
import unicodedata

import pytest

from course_lib.course import open_course
from course_lib.grading import settings
from course_lib.grading.archives import Unreadable
from course_lib.grading.reading import read_notebooks
from course_lib.grading.students import find_students

CLUTTER = ["__MACOSX/one/._a.ipynb", ".DS_Store", "one/.ipynb_checkpoints/a-checkpoint.ipynb"]
LAYOUTS = {
    "folders": (["one/a.ipynb", "two/deep/b.ipynb", "README.md", *CLUTTER], {"one": 1, "two": 1}),
    "flat": (["one.ipynb", "one.pdf", "two.IPYNB", "grades.csv"], {"one": 1, "two": 1}),
    "wrapped": (["all/one/a.ipynb", "all/two/a.ipynb"], {"one": 1, "two": 1}),
    "nbgrader": (["one/00_tensors/a.ipynb", "two/00_tensors/a.ipynb"], {"one": 1, "two": 1}),
    "one student": (["one/00_tensors.ipynb", "one/04_heads.ipynb"], {"one": 2}),
    "course folder": (["00_tensors.ipynb", "Untitled.ipynb", "parts/a.py"], {"class": 2}),
    "dated": (["one/work_12_25_2026.ipynb", "two/a.ipynb"], {"one": 1, "two": 1}),
    "dated alike": (["one_12_25_a.ipynb", "two_12_25_a.ipynb"], {"one": 1, "two": 1}),
    "numbered": (["a_1_2_x.ipynb", "a_1_2_y.ipynb"], {"a_1_2_x": 1, "a_1_2_y": 1}),
    "wrapped, with notes": (["all/one/a.ipynb", "all/two/a.pdf", "a.csv"], {"one": 1, "two": 0}),
    "canvas in a folder": (["hw/one_4011_90001_a.ipynb", "one.ipynb"], {"one": 2}),
    "canvas": (
        ["onestudent_11_901_a.ipynb", "onestudent_LATE_11_902_a-1.ipynb", "two_12_text.html"],
        {"onestudent": 2, "two": 0},
    ),
    "canvas namesakes": (
        ["one_11_901_00_tensors.ipynb", "one_12_902_10_real_model.ipynb"],
        {"one (11)": 1, "one (12)": 1},
    ),
    "moodle": (
        [
            "Élève Un_21_assignsubmission_file_/a.ipynb",
            "Student_Two_22_assignsubmission_file/a_1_2_b.ipynb",
            "学生 三_23_assignsubmission_file_a.ipynb",
            "Student Four_24_assignsubmission_onlinetext_/onlinetext.html",
        ],
        {"Élève Un": 1, "Student_Two": 1, "学生 三": 1, "Student Four": 0},
    ),
    "accents as macOS spells them": ([unicodedata.normalize("NFD", "Élève.ipynb")], {"Élève": 1}),
}


def found(path):
    points = {lesson.name: lesson.points for lesson in open_course([]).lessons}
    with find_students([path], points, skip=lambda folder: False) as students:
        return {student.name: read_notebooks(student.files, points) for student in students}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_its_students(tmp_path, make, layout, zipped):
    names, wanted = LAYOUTS[layout]
    files = dict.fromkeys(names, make.notebook())
    path = make.tree(tmp_path / "class", files)
    if zipped:
        path = make.tree(tmp_path, {"class.zip": make.zip(files)}) / "class.zip"
    assert {name: len(notebooks) for name, notebooks in found(path).items()} == wanted


def test_a_zip_is_never_unpacked(tmp_path, make):
    files = {"../../one/a.ipynb": make.notebook(), "/two\\a.ipynb": make.notebook()}
    make.tree(tmp_path, {"in/here/class.zip": make.zip(files)})
    assert list(found(tmp_path / "in/here/class.zip")) == ["one", "two"]
    assert [path.name for path in tmp_path.rglob("*.*")] == ["class.zip"]


def test_a_notebook_as_people_save_it_reads_the_same(tmp_path, make):
    text = make.notebook(linear="# é\ndef linear(x, w, b): pass")
    content = json.loads(text)
    text = json.dumps(content, ensure_ascii=False, indent=1)
    files = {
        "clean.ipynb": text,
        "bom.ipynb": "\ufeff" + text,
        "utf-16.ipynb": text.encode("utf-16"),
        "crlf.ipynb": text.replace("\n", "\r\n"),
        "renamed.ipynb.txt": text,
        "hw1 (1).ipynb": text,
        "kernel.ipynb": json.dumps(content | {"metadata": {"kernelspec": {"name": "other"}}}),
        "mislabelled.ipynb": text.replace('"lesson": "00_tensors"', '"lesson": "04_heads"'),
        "zipped.zip": make.zip({"a.zip": make.zip({"work/a.ipynb": text})}),
    }
    students = found(make.tree(tmp_path, files))
    assert len(students) == len(files)
    for (notebook,) in students.values():
        assert (notebook.lesson, notebook.cells) == ("00_tensors", students["clean"][0].cells)


def test_what_cannot_be_graded_has_a_cause_and_no_score(tmp_path, make, grade):
    text = make.notebook()
    causes = {
        "cut/a.ipynb": (text[: len(text) * 2 // 3], "is cut off"),
        "empty/a.ipynb": ("", "is empty"),
        "pdf/a.pdf": ("%PDF-1.4", "no lesson's notebook (.ipynb) in a.pdf"),
        "renamed pdf/a.ipynb": (b"%PDF-1.4\xff\x00", "is a PDF"),
        "web page/a.ipynb": ("<!DOCTYPE html>", "is a web page"),
        "list/a.ipynb": ("[1]", "no list of cells"),
        "deep/a.ipynb": ("[" * 100_000, "is not a notebook"),
        "odd cells/a.ipynb": ('{"cells": [1, {"source": 2}]}', "none of the course's exercises"),
        "other course/a.ipynb": (make.bare("print(1)"), "none of the course's exercises"),
        "later/a.ipynb": (text.replace('"format": 1', '"format": 2'), "later version"),
        "later zip/a.zip": (
            make.zip({"a.ipynb": text, "submission.json": '{"format": 2}'}),
            "later version",
        ),
        "cut zip/a.zip": (make.zip({"a.ipynb": text})[:-40], "not a whole zip"),
        "nested/a.zip": (
            make.zip({"b.zip": make.zip({"c.zip": make.zip({"a.ipynb": text})})}),
            "too deep",
        ),
        "bomb/a.zip": (
            make.zip({"a.ipynb": b" " * (settings.NOTEBOOK_BYTES + 1)}),
            "limit of 50 MB",
        ),
        "long/a.ipynb": (
            make.notebook(linear="#" * settings.CODE_CHARACTERS),
            "1,000,000 characters",
        ),
        "a class/a.zip": (
            make.zip({f"{n}.ipynb": make.notebook(linear=f"#{n}") for n in range(6)}),
            "several students",
        ),
        "nothing/": ("", "nothing was handed in"),
    }
    files = {name: content for name, (content, _) in causes.items()} | {"sound/a.ipynb": text}
    graded = grade(tmp_path / "out", make.tree(tmp_path / "class", files))
    assert graded.scores["sound"] == "5"
    for name, (_, cause) in causes.items():
        student = name.partition("/")[0]
        assert graded.scores[student] == ""
        assert graded.statuses[student].startswith("could not grade: ")
        assert cause in graded.statuses[student]
        assert "not a score of 0" in graded.page(student)
    assert {(row["lesson"], row["max_score"]) for row in graded.rows} == {("00_tensors", "5")}


def test_too_much_in_all_is_refused(tmp_path, make, monkeypatch):
    monkeypatch.setattr(settings, "STUDENT_BYTES", 2 * len(make.notebook()))
    archive = make.zip({f"{n}.ipynb": make.notebook() for n in range(5)})
    with pytest.raises(Unreadable, match="over the limit"):
        found(make.tree(tmp_path, {"one/a.zip": archive}))


def test_copies_late_files_and_other_lessons(tmp_path, make, grade):
    solved, untouched = make.notebook(), make.notebook(solved=False)
    download = {
        "twice_1_91_hw.ipynb": untouched,
        "twice_1_92_hw (1).ipynb": solved,
        "late_LATE_2_93_hw.ipynb": solved,
        "again_LATE_3_94_hw-1.ipynb": solved,
        "again_3_95_hw.ipynb": solved,
        "damaged_4_96_hw.ipynb": solved[:-99],
        "damaged_4_97_hw2.ipynb": solved,
        "other_5_98_00_tensors.ipynb": make.notebook("04_heads"),
    }
    make.tree(tmp_path, {"submissions.zip": make.zip(download)})
    graded = grade(tmp_path / "out", tmp_path / "submissions.zip", "--lesson", "0")
    assert graded.scores == {"twice": "5", "late": "5", "again": "5", "damaged": "5", "other": ""}
    assert [name for name, row in graded.files.items() if row["late"]] == ["late"]
    assert graded.files["twice"]["notes"] == "hw.ipynb was also handed in, and scored 0"
    assert "cut off" in graded.files["damaged"]["notes"]
    assert "only of 04_heads" in graded.statuses["other"]

    graded = grade(tmp_path / "out", tmp_path / "submissions.zip")
    assert (graded.scores["other"], graded.files["other"]["lesson"]) == ("6", "04_heads")
