"""show what is done, and what is next"""

import argparse

from course_lib.commands.arguments import add_folder, course_folder


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)


def run(arguments: argparse.Namespace) -> int:
    from course_lib.learner.progress import progress

    progress(course_folder(arguments.folder))
    return 0
