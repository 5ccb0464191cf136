"""Who handed in which files, from the way that a folder or a download is laid out."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from course_lib.errors import CourseError
from course_lib.learner.folder import WELCOME
from course_lib.syllabus import LESSONS
from course_lib.teaching.grading.archives import (
    File,
    Unreadable,
    disk_file,
    folder_files,
    printable,
    zip_files,
)
from course_lib.teaching.grading.reading import MANIFEST
from course_lib.teaching.grading.settings import DOWNLOAD_FILES

CANVAS = re.compile(
    r"(?P<name>.+?)_(?P<late>(?i:late)_)?(?P<id>[1-9]\d*)_"
    r"(?:[1-9]\d*_|(?=(?:text|link)\.html))(?P<file>.+)"
)
MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
# Loose in a class's folder, these are the instructor's own.
PAPERWORK = re.compile(r"readme.*|index\.html|.*\.(csv|tsv|xlsx?|ods|md|log)", re.IGNORECASE)
LESSON_NAMES = {lesson.name for lesson in LESSONS}


@dataclass
class Student:
    name: str
    id: str = ""  # in Canvas or Moodle
    files: list[File] = field(default_factory=list)
    late: set[str] = field(default_factory=set)  # the names of the files that Canvas calls late


@contextmanager
def find_students(paths: list[Path], skip: Callable[[Path], bool]) -> Iterator[list[Student]]:
    """List the students, each under a name of their own, and keep their files open."""
    found: dict[tuple[str, str], Student] = {}
    with ExitStack() as stack:
        for path in paths:
            students = list(_students_in(path, skip, stack))
            if not students:
                raise CourseError(f"There is nothing to grade in {path}.")
            for one in students:
                known = found.setdefault((one.id, "" if one.id else one.name), one)
                if known is not one:
                    known.files += one.files
                    known.late |= one.late
        namesakes = Counter(student.name for student in found.values())
        for student in found.values():
            if student.id and namesakes[student.name] > 1:
                student.name += f" ({student.id})"
        yield sorted(found.values(), key=lambda student: (student.name.casefold(), student.name))


def _students_in(path: Path, skip: Callable[[Path], bool], stack: ExitStack) -> Iterator[Student]:
    if not path.exists():
        raise CourseError(f"There is no file or folder at {path}.")
    if path.is_dir():
        files = list(itertools.islice(folder_files(path, skip), DOWNLOAD_FILES + 1))
        if len(files) > DOWNLOAD_FILES:
            raise CourseError(f"{path} holds more than {DOWNLOAD_FILES:,} files.")
        return _share_out(printable(path.resolve().name), files, zipped=False)
    whole = disk_file(path)
    if whole.suffix == ".zip":
        try:
            files = zip_files(stack.enter_context(path.open("rb")), DOWNLOAD_FILES)
        except Unreadable as fault:
            raise CourseError(f"{path} {fault}.") from None
        if not any(file.path == (MANIFEST,) for file in files):
            return _share_out(_stem(whole), files, zipped=True)
    return iter([_from_platform(whole) or Student(_stem(whole), files=[whole])])


def _share_out(root: str, files: list[File], zipped: bool) -> Iterator[Student]:
    """Yield a student for each file. The caller gathers those of one name."""
    others = []
    for file in files:
        if student := _from_platform(file):
            yield student
        else:
            others.append(file)
    if len(others) < len(files):  # a download's own folders and paperwork are nobody's
        others = [file for file in others if file.suffix in (".ipynb", ".zip")]
    elif _is_wrapped(others, zipped):
        root = others[0].path[0]
        others = [replace(file, path=file.path[1:]) for file in others if file.path[1]]
    if _is_course_folder(others):
        # A zip that `course submit` left there is older than the notebooks.
        yield Student(root, files=[file for file in others if file.suffix != ".zip"])
        return
    for file in others:
        if len(file.path) > 1:
            yield Student(file.path[0], files=[replace(file, path=file.path[1:])])
        elif not PAPERWORK.fullmatch(file.name):
            yield Student(_stem(file), files=[file])


def _from_platform(file: File) -> Student | None:
    for depth, name in enumerate(file.path):
        if match := MOODLE.fullmatch(name):
            inner = (*filter(None, [match["file"]]), *file.path[depth + 1 :]) or (name,)
            return Student(match["name"] or match["id"], match["id"], [replace(file, path=inner)])
    # In a student's own folder, `work_12_25_2026.ipynb` is not Canvas's naming.
    loose = all(folder.lower().startswith("submissions") for folder in file.path[:-1])
    if loose and (match := CANVAS.fullmatch(file.name)):
        own = replace(file, path=(match["file"],))
        return Student(match["name"], match["id"], [own], {own.name} if match["late"] else set())
    return None


def _is_wrapped(files: list[File], zipped: bool) -> bool:
    """Say whether everything is inside one folder that is not a student's."""
    if len({file.path[0] for file in files}) != 1 or any(len(file.path) < 2 for file in files):
        return False
    work = [file.path for file in files if file.suffix in (".ipynb", ".zip")]
    folders = {path[1] for path in work if len(path) > 2} - LESSON_NAMES
    return len(folders) > 1 or (zipped and len(work) > 1)


def _is_course_folder(files: list[File]) -> bool:
    """Say whether this is one learner's folder, as `course start` makes it."""
    if any(file.suffix == ".ipynb" and len(file.path) > 1 for file in files):
        return False
    tops = {file.path[0].removesuffix(".ipynb") for file in files}
    return len(tops & {*LESSON_NAMES, WELCOME, "parts", MANIFEST}) > 1


def _stem(file: File) -> str:
    return re.sub(r"(?i)(\.ipynb)?\.\w+$", "", file.name) or file.name
