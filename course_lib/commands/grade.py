"""grade a notebook, a folder or a download of submissions"""

import argparse
import os
from pathlib import Path

from course_lib.commands.arguments import number
from course_lib.commands.grading_arguments import (
    add_lessons,
    add_settings,
    chosen_lessons,
    chosen_settings,
)
from course_lib.errors import CourseError
from course_lib.grading.settings import Settings
from course_lib.lesson_folders import outside_folders


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "This runs students' code as you. It is not a security sandbox."
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a notebook, a folder of students, or a zip such as a Canvas or Moodle download",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder for the results")
    add_lessons(parser, "the lesson that was set; may be repeated (default: all that is handed in)")
    parser.add_argument(
        "--gradebook", metavar="CSV", help="a Canvas gradebook or Moodle worksheet to fill in"
    )
    parser.add_argument("--column", metavar="TITLE", help="the gradebook's column to fill in")
    parser.add_argument(
        "--jobs",
        type=number(int, 1),
        default=min(os.cpu_count() or 1, 4),
        metavar="N",
        help="grade this many students at once (default: one for each core, up to 4)",
    )
    add_settings(parser, Settings())


def run(arguments: argparse.Namespace) -> int:
    from course_lib.grading.batch import grade_class
    from course_lib.grading.gradebook import read_gradebook

    lessons, gradebook = chosen_lessons(arguments), None
    if arguments.gradebook:
        gradebook = read_gradebook(Path(arguments.gradebook).expanduser(), arguments.column)
    elif arguments.column:
        raise CourseError("--column names a column of the file that --gradebook gives. Give both.")
    paths = [Path(path).expanduser() for path in arguments.paths]
    out, settings = Path(arguments.out).expanduser(), chosen_settings(arguments)
    print(
        *grade_class(outside_folders(), paths, out, settings, lessons, arguments.jobs, gradebook),
        sep="\n",
    )
    return 0
