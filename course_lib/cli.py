"""The `course` command. Each subcommand imports what it needs, so that --help is quick."""

import argparse
import io
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from course_lib.errors import CourseError
from course_lib.learner.folder import WELCOME, find_copies, start

DEFAULT_FOLDER = "my-course"


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console's code page may lack a letter of the folder's name.
        sys.stdout.reconfigure(errors="replace")
    arguments = _parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except CourseError as error:
        print(f"course: {error}", file=sys.stderr)
    except OSError as error:
        print(f"course: {error.filename}: {error.strerror}.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="course", description="From Bigram to Transformer.")
    parser.add_argument("--version", action="version", version=version("bigram-to-transformer"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    where = f"your course folder (default: the current one if it is one, else ./{DEFAULT_FOLDER})"

    about = "make or update your course folder, and open JupyterLab there"
    command = commands.add_parser("start", help=about, description=about)
    command.add_argument("folder", nargs="?", metavar="DIR", help=where)
    command.add_argument("--no-launch", action="store_true", help="do not open JupyterLab")
    command.set_defaults(run=_start)

    about = "show what is done, and what is next"
    command = commands.add_parser("progress", help=about, description=about)
    command.add_argument("folder", nargs="?", metavar="DIR", help=where)
    command.set_defaults(run=_progress)
    return parser


def _folder(given: str | None) -> Path:
    if given is not None:
        return Path(given).expanduser()
    is_course = find_copies(Path()) or any(Path("parts").glob("*.py"))
    return Path() if is_course else Path(DEFAULT_FOLDER)


def _start(arguments: argparse.Namespace) -> int:
    folder = _folder(arguments.folder)
    changes = start(folder)
    print(f"Your course is in {folder.absolute()}")
    for line in changes or ["everything is up to date"]:
        print(f"  {line}")
    if arguments.no_launch:
        return 0
    print("Opening JupyterLab. Keep this window open; Ctrl-C twice stops it.", flush=True)
    welcome = find_copies(folder)[WELCOME][-1].path.name
    lab = subprocess.Popen([sys.executable, "-m", "jupyterlab", f"./{welcome}"], cwd=folder)
    # Ctrl-C reaches JupyterLab too, and it asks before it shuts down.
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return lab.wait()
    finally:
        signal.signal(signal.SIGINT, previous)


def _progress(arguments: argparse.Namespace) -> int:
    from course_lib.learner.report import progress

    progress(_folder(arguments.folder))
    return 0
