"""make or update your course folder, and open JupyterLab there"""

import argparse
import os
import signal
import subprocess
import sys
import sysconfig

from course_lib.commands.arguments import add_folder, course_folder
from course_lib.lesson_folders import as_variable, find_lessons, outside_folders


def configure(parser: argparse.ArgumentParser) -> None:
    add_folder(parser)
    parser.add_argument("--no-launch", action="store_true", help="do not open JupyterLab")


def run(arguments: argparse.Namespace) -> int:
    from course_lib.learner.folder import WELCOME, find_copies, start

    folder = course_folder(arguments.folder)
    outside = outside_folders()
    changes = start(folder, find_lessons(outside))
    print(f"Your course is in {folder.absolute()}")
    for line in changes or ["everything is up to date"]:
        print(f"  {line}")
    if arguments.no_launch:
        return 0
    print("Opening JupyterLab. Keep this window open; Ctrl-C twice stops it.", flush=True)
    welcome = find_copies(folder)[WELCOME][-1].path.name
    # So that JupyterLab's terminals find `course`, though its environment was never activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = [sys.executable, "-m", "jupyterlab", f"./{welcome}"]
    # Its kernels start in another folder, so the outside lessons are named by their full paths.
    variables = os.environ | {"PATH": path} | as_variable(outside)
    lab = subprocess.Popen(command, cwd=folder, env=variables)
    # Ctrl-C reaches JupyterLab too, and it asks before it shuts down.
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return lab.wait()
    finally:
        signal.signal(signal.SIGINT, previous)
