"""write a source folder for nbgrader"""

import argparse
from pathlib import Path

from course_lib.syllabus import LESSONS, Lesson


def _lesson(text: str) -> Lesson:
    for lesson in LESSONS:
        if text.zfill(2) in (lesson.number, lesson.name, f"{lesson.name}.ipynb") and text:
            return lesson
    known = f"{LESSONS[0].number} to {LESSONS[-1].number}"
    raise argparse.ArgumentTypeError(f"there is no lesson {text!r}; they run from {known}")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", help="a new or existing nbgrader course; no file in it is replaced"
    )
    parser.add_argument(
        "--lesson",
        type=_lesson,
        action="append",
        metavar="NN",
        help="only this lesson, such as 03; may be repeated (default: all)",
    )


def run(arguments: argparse.Namespace) -> int:
    from course_lib.teaching.nbgrader_export import export

    folder, lessons = Path(arguments.folder).expanduser(), arguments.lesson or LESSONS
    lines = export(folder, lessons)
    print(f"Your nbgrader course is in {folder.absolute()}")
    for line in lines:
        print(f"  {line}")
    print(f"Next, in that folder: nbgrader generate_assignment {lessons[0].name}")
    return 0
