"""check this installation, and say how to mend it"""

import argparse
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

from course_lib.errors import CourseError
from course_lib.facts import MODEL, MODEL_SIZE


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--download",
        action="store_true",
        help=f"first fetch the lessons' pretrained model ({MODEL_SIZE}) and Tiny Shakespeare",
    )
    add("--copy-to", metavar="DIR", help="copy those downloads to a folder, such as a USB stick")
    add("--copy-from", metavar="DIR", help="take them from such a folder, with no network")


def run(arguments: argparse.Namespace) -> int:
    from course_lib.doctor import downloads, examine

    steps: dict[str, Callable[[], None]] = {}
    if arguments.copy_from:
        source = Path(arguments.copy_from).expanduser()
        steps[f"Copying the downloads from {source}"] = partial(downloads.copy_from, source)
    if arguments.download:
        steps[f"Fetching {MODEL}"] = downloads.download_model
        steps["Fetching the optional texts"] = downloads.download_texts
    if arguments.copy_to:
        target = Path(arguments.copy_to).expanduser()
        steps[f"Copying the downloads to {target}"] = partial(downloads.copy_to, target)
    failed = [title for title, step in steps.items() if not _attempt(title, step)]

    faults = []
    for name, finding in examine():
        print(f"{finding.status:<6} {name:<9} {finding.seen}", flush=True)
        if finding.mend:
            print(textwrap.indent(finding.mend, " " * 17), flush=True)
        if finding.status == "FAULT":
            faults.append(name)
    print()
    for title in failed:
        print(f"{title} failed; the cause is above.")
    if faults:
        print(f"To mend: {', '.join(faults)}. Begin with the first, and then run this again.")
    else:
        print("The course is ready to run.")
    return 1 if faults or failed else 0


def _attempt(title: str, step: Callable[[], None]) -> bool:
    """Take one step. If it fails, say why, and leave the checks to explain a broken package."""
    from course_lib.doctor.finding import first_line

    print(f"{title}...", flush=True)
    try:
        step()
    except Exception as error:
        print(f"  {error if isinstance(error, CourseError) else first_line(error)}", flush=True)
        return False
    return True
