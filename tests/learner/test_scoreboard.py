import math

from course_lib import scoreboard
from course_lib.lab import Run


def chart(lesson, loss):
    picture = scoreboard(lesson, Run(f"model {lesson}", None, {}, [], loss))
    return picture.get_suptitle(), [text.get_text() for text in picture.axes[0].texts]


def test_the_chart_grows_and_reports_a_setback_as_one(folder, write_part):
    assert chart("02", 2.5) == ("The course's models so far", ["2.50"])
    write_part("softmax")
    assert chart("02", 2.5) == ("Your models so far", ["2.50"])
    title, labels = chart("04", 2.75)
    assert "0.25 worse" in title and labels == ["2.50", "not run yet", "2.75"]
    title, labels = chart("03", 2.0)
    assert "0.50 better" in title and labels == ["2.50", "2.00", "2.75"]


def test_damaged_and_blown_up_records_do_not_stop_the_lesson(folder):
    chart("02", 2.5)
    chart("03", math.nan)
    (folder / "results/02.json").write_text("{", encoding="utf-8")
    assert chart("04", 2.0)[1] == ["not run yet", "blew up", "2.00"]


def test_a_record_that_does_not_state_its_training_is_shown_but_is_no_rival(folder):
    (folder / "results").mkdir()
    record = '{"format": 1, "name": "MLP", "loss": 2.5}\n'
    (folder / "results/02.json").write_text(record, encoding="utf-8")
    picture = scoreboard("03", Run("new", None, {}, [], 2.0, characters=800 * 16 * 32))
    assert picture.axes[0].get_yticklabels()[0].get_text() == "02  MLP (2× the training)"
    assert picture.get_suptitle().endswith("models so far")
    picture = scoreboard("03", Run("new", None, {}, [], 2.0, characters=800 * 16 * 64))
    assert "0.50 better" in picture.get_suptitle()
