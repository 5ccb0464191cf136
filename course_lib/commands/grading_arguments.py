"""Arguments that the grading subcommands share."""

import argparse

from course_lib.commands.arguments import number
from course_lib.grading.settings import Settings
from course_lib.lesson_folders import find_lessons, outside_folders, require_lesson


def add_lessons(parser: argparse.ArgumentParser, help: str, required: bool = False) -> None:
    parser.add_argument(
        "--lesson", action="append", default=[], required=required, metavar="NN", help=help
    )


def chosen_lessons(arguments: argparse.Namespace) -> list[str]:
    """Return the lessons' names. Each may have been given as 3, 03 or 03_attention."""
    names = find_lessons(outside_folders())
    return sorted({require_lesson(text, names) for text in arguments.lesson})


def add_settings(parser: argparse.ArgumentParser, usual: Settings) -> None:
    for flag, lowest, default, metavar, help in (
        ("--seed", 0, usual.seed, "N", "draw the checks' inputs from this seed"),
        ("--timeout", 1, usual.seconds, "SECONDS", "stop an answer after this long"),
        ("--memory", 1, usual.megabytes, "MB", "stop an answer whose process holds more"),
    ):
        parser.add_argument(
            flag,
            type=number(float if flag == "--timeout" else int, lowest),
            default=default,
            metavar=metavar,
            help=f"{help} (default: {default:g})",
        )


def chosen_settings(arguments: argparse.Namespace) -> Settings:
    return Settings(arguments.seed, float(arguments.timeout), arguments.memory)
