"""pack your work into one file, and show its score"""

import argparse
from pathlib import Path

from course_lib.commands.arguments import add_folder, course_folder
from course_lib.commands.grading_arguments import add_lessons, chosen_lessons
from course_lib.lesson_folders import outside_folders


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    add_lessons(
        parser, "only this lesson, such as 03; may be repeated (default: all you have begun)"
    )
    parser.add_argument(
        "--out", metavar="ZIP", help="the file to write (default: DIR/submission.zip)"
    )


def run(arguments: argparse.Namespace) -> int:
    from course_lib.grading.packing import submit

    folder = course_folder(arguments.folder)
    out = Path(arguments.out).expanduser() if arguments.out else folder / "submission.zip"
    print(*submit(outside_folders(), folder, chosen_lessons(arguments), out), sep="\n")
    return 0
