"""Carry a learner's work forward where each lesson has a folder of its own, as under nbgrader."""

import shutil
from pathlib import Path

from course_lib.course import open_course


def bring_earlier_work(lesson: str) -> None:
    """Copy the earlier lessons' parts and scoreboard rows here, from the folders beside this one.

    Each comes only from the lesson that makes it, so a stale copy is never passed along.
    """
    for earlier in (other for other in open_course().lessons if other.name < lesson):
        home = Path("..", earlier.name)
        if not home.is_dir() or home.samefile("."):
            continue
        files = [Path("parts", f"{name}.py") for name in earlier.points]
        for file in [*files, Path("results", f"{earlier.number}.json")]:
            if (home / file).is_file():
                file.parent.mkdir(exist_ok=True)
                shutil.copyfile(home / file, file)
