import pytest

from course_lib.cli import main
from course_lib.errors import CourseError
from course_lib.grading.gradebook import fill, read_gradebook
from course_lib.grading.grader import Result
from course_lib.grading.marks import Grade, Mark
from course_lib.grading.students import Student

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz (70),Tensors (71),Current Score
,,,,,Manual Posting,,
    Points Possible,,,,,5.00,10.00,(read only)
"One, Student",11,001,s1@example.org,A,4.00,{},80
"Two, Élève",12,002,s2@example.org,A,,{},
"Three, Student",13,003,s3@example.org,A,3.00,7.00,60
"""
MOODLE = """\
Identifier,Full name,Email address,Status,Grade,Maximum Grade,Last modified (grade),Feedback
Participant 11,Student One,s1@example.org,Submitted,{},10.00,-,- see me
Participant 12,Élève Two,s2@example.org,Submitted,{},10.00,-,
Participant 13,Student Three,s3@example.org,No submission,,10.00,-,
"""
REORDERED = "Maximum Grade,Grade,Identifier\n10,{},Participant 11\n10,{},Participant 12\n"
GERMAN = """\
ID;Vollständiger Name;Status;Bewertung;Bestwertung;Zuletzt geändert (Bewertung)
Teilnehmer/in11;Student One;Abgegeben;{};10,00;-
Teilnehmer/in12;Élève Two;Abgegeben;{};10,00;-
"""


def result(name, id="", passes=(True, True)):
    marks = {n: Mark("passed" if p else "not yet", "") for n, p in zip("ab", passes, strict=False)}
    return Result(Student(name, id), [Grade("00_tensors", {"a": 1, "b": 2}, marks)])


def filled(tmp_path, content, results, column=None):
    (tmp_path / "book.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return fill(read_gradebook(tmp_path / "book.csv", column), results, ["00_tensors"])


@pytest.mark.parametrize(
    "sheet, column, third",
    [
        (CANVAS, "tensors", "3.33"),
        (CANVAS, "71", "3.33"),
        (CANVAS.replace(", ", " ").replace('"', "").replace(",", ";"), "Tensors (71)", "3.33"),
        ("\ufeff" + MOODLE, None, "3.33"),
        ("Title\n\n" + MOODLE, None, "3.33"),
        (REORDERED, None, "3.33"),
        (CANVAS.replace(",11,", ",11.0,").replace("10.00", "1e1"), "71", "3.33"),
        (GERMAN, None, "3,33"),
    ],
)
@pytest.mark.parametrize("ends", ["\n", "\r\n"])
def test_only_the_grades_change(tmp_path, sheet, column, third, ends):
    results = [result("x", "11"), result("y", "12", (True, False)), result("Student Three", "99")]
    book = filled(tmp_path, sheet.format("", "").replace("\n", ends), results, column)
    assert book.text == sheet.format("10", third)
    assert book.left["Not in the gradebook"] == ["Student Three"]


@pytest.mark.parametrize("sheet, column", [(CANVAS, "71"), (MOODLE, None)])
@pytest.mark.parametrize("name", ["Élève Two", "eleve_two", "Two, Eleve", "twoeleve", "s2", "12"])
def test_a_folder_is_matched_by_name_login_or_id(tmp_path, sheet, column, name):
    assert filled(tmp_path, sheet.format("", ""), [result(name)], column).text == sheet.format(
        "", 10
    )


def test_a_doubt_enters_nothing_and_is_listed(tmp_path):
    sheet = MOODLE.format("", "2.00") + "Participant 14,Student Three,s4@example.org,,,10.00,-,\n"
    results = [
        result("s1"),
        result("Student One"),
        result("s2", passes=()),
        result("Student Three"),
    ]
    book = filled(tmp_path, sheet, results)
    assert book.text == sheet
    assert book.left == {
        "Matches several rows": ["Student Three"],
        "Matches several submissions": ["Student One: s1, Student One"],
        "No score to enter": ["Élève Two"],
        "No submission found": ["Student Three", "Student Three"],
    }


def test_a_name_in_the_gradebook_stays_text(tmp_path):
    assert (
        ",'=1+1," in filled(tmp_path, MOODLE.format("", "").replace("Student One", "=1+1"), []).text
    )


@pytest.mark.parametrize(
    "content, message",
    [
        (CANVAS, r"--column:\n  Quiz \(70\)\n  Tensors \(71\)$"),
        ("Student,ID,Section\n", "no assignment"),
        (MOODLE.replace("Maximum Grade", "Scale"), "on a scale"),
        (MOODLE.replace("10.00", "n/a"), "'n/a' as the points"),
        (MOODLE.encode("cp1252"), "not UTF-8"),
        ("name,mark\nStudent One,3\n", "neither a Canvas"),
        ("", "neither a Canvas"),
    ],
)
def test_a_gradebook_that_cannot_be_filled_says_why(tmp_path, content, message):
    with pytest.raises(CourseError, match=message):
        filled(tmp_path, content, [])


def test_a_moodle_download_fills_its_worksheet(folder, make, grade, capsys):
    download = {
        "Student One_11_assignsubmission_file_/a.ipynb": make.notebook(),
        "Élève Two_12_assignsubmission_file_/a.ipynb": make.notebook("05_residuals"),
    }
    make.tree(folder, {"a.zip": make.zip(download), "sheet.csv": MOODLE.format("", "")})
    assert main(["grade", "a.zip", "--out", "out", "--gradebook", "sheet.csv"]) == 1
    assert "--lesson" in capsys.readouterr().err

    graded = grade("out", "a.zip", "--gradebook", "sheet.csv", "--lesson", "00")
    assert graded.text("gradebook-filled.csv") == MOODLE.format("10", "")
    assert "No score to enter:\n  Élève Two" in capsys.readouterr().out
    assert "Student Three" in graded.text("report.html")
    assert (folder / "sheet.csv").read_text(encoding="utf-8") == MOODLE.format("", "")
