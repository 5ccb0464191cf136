"""Arguments that several subcommands share."""

import argparse
from collections.abc import Callable
from pathlib import Path

DEFAULT_FOLDER = "my-course"


def number(kind: type, lowest: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not kind(text) >= lowest:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        if kind(text) > 2**63:
            raise argparse.ArgumentTypeError(f"{text} is too large")
        return kind(text)

    parse.__name__ = kind.__name__  # argparse uses it: "invalid int value"
    return parse


def add_folder(parser: argparse.ArgumentParser) -> None:
    where = f"your course folder (default: the one that you are in, else ./{DEFAULT_FOLDER})"
    parser.add_argument("folder", nargs="?", metavar="DIR", help=where)


def course_folder(given: str | None) -> Path:
    from course_lib.learner.folder import WELCOME, find_copies

    if given is not None:
        return Path(given).expanduser()
    if find_copies(Path()) or any(Path("parts").glob("*.py")):
        return Path()
    # One lesson that was saved in a home folder does not make all that is under it a course.
    for folder in [Path(DEFAULT_FOLDER), *Path.cwd().parents]:
        if len(copies := find_copies(folder)) > 1 and WELCOME in copies:
            return folder
    return Path(DEFAULT_FOLDER)
