"""Who handed in which files, from the way that a folder or a download is laid out."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from course_lib.errors import CourseError
from course_lib.grading.archives import (
    File,
    Unreadable,
    disk_file,
    folder_files,
    printable,
    zip_files,
)
from course_lib.grading.reading import MANIFEST
from course_lib.grading.settings import DOWNLOAD_FILES
from course_lib.learner.folder import WELCOME

CANVAS = re.compile(
    r"(?P<name>.+?)_(?P<late>(?i:late)_)?(?P<id>[1-9]\d*)_"
    r"(?:(?P<attachment>[1-9]\d*)_|(?=(?:text|link)\.html))(?P<file>.+)"
)
MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
# Loose in a class's folder, these are the instructor's own.
PAPERWORK = re.compile(r"readme.*|index\.html|.*\.(csv|tsv|xlsx?|ods|md|log)", re.IGNORECASE)


@dataclass
class Student:
    name: str
    id: str = ""  # in Canvas or Moodle
    files: list[File] = field(default_factory=list)
    late: set[str] = field(default_factory=set)  # the names of the files that Canvas calls late


@contextmanager
def find_students(
    paths: list[Path], lessons: Collection[str], skip: Callable[[Path], bool]
) -> Iterator[list[Student]]:
    """List the students, each under a name of their own, and keep their files open."""
    with ExitStack() as stack:
        found: list[Student] = []
        for path in paths:
            students = list(_students_in(path, lessons, skip, stack))
            if not students:
                raise CourseError(f"There is nothing to grade in {path}.")
            found += students
        yield _gather(found)


def _gather(found: list[Student]) -> list[Student]:
    """Join the files of one name, unless their ids show them to be two people's."""
    ids: dict[str, set[str]] = defaultdict(set)
    for one in found:
        ids[one.name] |= {one.id} - {""}
    students: dict[str, Student] = {}
    for one in found:
        name = f"{one.name} ({one.id})" if one.id and len(ids[one.name]) > 1 else one.name
        student = students.setdefault(name, Student(name))
        student.id = student.id or one.id
        student.files += one.files
        student.late |= one.late
    return [students[name] for name in sorted(students, key=lambda name: (name.casefold(), name))]


def _students_in(
    path: Path, lessons: Collection[str], skip: Callable[[Path], bool], stack: ExitStack
) -> Iterator[Student]:
    if not path.exists():
        raise CourseError(f"There is no file or folder at {path}.")
    if path.is_dir():
        files = list(itertools.islice(folder_files(path, skip), DOWNLOAD_FILES + 1))
        if len(files) > DOWNLOAD_FILES:
            raise CourseError(f"{path} holds more than {DOWNLOAD_FILES:,} files.")
        return _share_out(printable(path.resolve().name), files, lessons, zipped=False)
    whole = disk_file(path)
    if whole.suffix == ".zip":
        try:
            files = zip_files(stack.enter_context(path.open("rb")), DOWNLOAD_FILES)
        except Unreadable as fault:
            raise CourseError(f"{path} {fault}.") from None
        if not any(file.path == (MANIFEST,) for file in files):
            return _share_out(_stem(whole), files, lessons, zipped=True)
    return iter(
        [_from_moodle(whole) or _from_canvas(whole) or Student(_stem(whole), files=[whole])]
    )


def _share_out(
    root: str, files: list[File], lessons: Collection[str], zipped: bool
) -> Iterator[Student]:
    """Yield a student for each file. The caller gathers those of one name."""
    files = [file for file in files if len(file.path) > 1 or not PAPERWORK.fullmatch(file.name)]
    # Canvas numbers each file, so `lab_3_2026_one` and `lab_3_2026_two` are not its doing.
    matches = filter(None, map(CANVAS.fullmatch, {file.name for file in files}))
    prefixes = Counter(match.string[: match.start("file")] for match in matches)
    lookalikes = tuple(prefix for prefix, count in prefixes.items() if count > 1)
    others = []
    for file in files:
        if student := _from_moodle(file) or _from_canvas(file, lookalikes):
            yield student
        else:
            others.append(file)
    if len(others) < len(files):  # a download's own folders are nobody's
        others = [file for file in others if file.name]
    elif _is_wrapped(files, lessons, zipped):
        inside = [replace(file, path=file.path[1:]) for file in files if file.path[1]]
        yield from _share_out(files[0].path[0], inside, lessons, zipped=False)
        return
    if _is_course_folder(others, lessons):
        # A zip that `course submit` left there is older than the notebooks.
        yield Student(root, files=[file for file in others if file.suffix != ".zip"])
        return
    for file in others:
        if len(file.path) > 1:
            yield Student(file.path[0], files=[replace(file, path=file.path[1:])])
        else:
            yield Student(_stem(file), files=[file])


def _from_moodle(file: File) -> Student | None:
    for depth, name in enumerate(file.path):
        if match := MOODLE.fullmatch(name):
            inner = (*filter(None, [match["file"]]), *file.path[depth + 1 :]) or (name,)
            return Student(match["name"] or match["id"], match["id"], [replace(file, path=inner)])
    return None


def _from_canvas(file: File, lookalikes: tuple[str, ...] = ()) -> Student | None:
    match = CANVAS.fullmatch(file.name)
    if not match or file.name.startswith(lookalikes):
        return None
    # In a folder that may be a student's own, `work_12_25_2026.ipynb` is likelier a date.
    loose = all(folder.lower().startswith("submissions") for folder in file.path[:-1])
    if not loose and not (len(match["id"]) > 2 and len(match["attachment"] or "") > 4):
        return None
    own = replace(file, path=(match["file"],))
    return Student(match["name"], match["id"], [own], {own.name} if match["late"] else set())


def _is_wrapped(files: list[File], lessons: Collection[str], zipped: bool) -> bool:
    """Say whether everything is inside one folder that is not a student's."""
    if len({file.path[0] for file in files}) != 1 or any(len(file.path) < 2 for file in files):
        return False
    work = [file.path for file in files if file.suffix in (".ipynb", ".zip", ".pdf")]
    folders = {path[1] for path in work if len(path) > 2} - set(lessons)
    # People zip a class's folder, so a zip needs less to show for it.
    return len(folders) > 1 or (zipped and bool(folders or sum(len(p) == 2 for p in work) > 1))


def _is_course_folder(files: list[File], lessons: Collection[str]) -> bool:
    """Say whether this is one learner's folder, as `course start` makes it."""
    if any(file.suffix == ".ipynb" and len(file.path) > 1 for file in files):
        return False
    tops = {file.path[0].removesuffix(".ipynb") for file in files}
    return len(tops & {*lessons, WELCOME, "parts", MANIFEST}) > 1


def _stem(file: File) -> str:
    return re.sub(r"(?i)(\.ipynb)?\.\w+$", "", file.name) or file.name
