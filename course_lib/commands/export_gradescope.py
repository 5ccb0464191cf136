"""write an autograder for Gradescope"""

import argparse
from pathlib import Path

from course_lib.commands.grading_arguments import (
    add_lessons,
    add_settings,
    chosen_lessons,
    chosen_settings,
)
from course_lib.grading.settings import Settings
from course_lib.lesson_folders import outside_folders


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "zip", nargs="?", default="autograder.zip", metavar="ZIP", help="default: autograder.zip"
    )
    add_lessons(parser, "the lesson that is set, such as 03; may be repeated", required=True)
    # Gradescope gives a container 768 MB, and the answer has to be stopped before that is.
    add_settings(parser, Settings(megabytes=450))


def run(arguments: argparse.Namespace) -> int:
    from course_lib.exports.gradescope import export

    path = Path(arguments.zip).expanduser()
    points = export(outside_folders(), path, chosen_lessons(arguments), chosen_settings(arguments))
    print(f"Upload {path.absolute()} as the autograder of an assignment worth {points} points.")
    return 0
