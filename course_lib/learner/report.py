"""Progress is the set of saved parts that pass. There is no other record of it."""

from pathlib import Path

from course_lib.display.diagram import block_diagram
from course_lib.display.sheet import Sheet
from course_lib.errors import CourseError
from course_lib.learner.folder import find_copies
from course_lib.learner.parts import read_part
from course_lib.syllabus import LESSON_OF, LESSONS, require_lesson


def progress(folder: str | Path = ".") -> None:
    """Print what is done, and what is next."""
    folder = Path(folder)
    if not (folder / "parts").is_dir() and not find_copies(folder):
        raise CourseError(
            f"{folder.absolute()} is not a course folder. "
            "Name the folder that holds your lessons, or make one with `course start`."
        )
    done, broken = _survey(folder)
    for lesson in LESSONS:
        left = [name for name in lesson.exercises if name not in done]
        count = f"{len(lesson.exercises) - len(left)}/{len(lesson.exercises)}"
        state = f"to do: {', '.join(left)}" if left else "done"
        print(f"{lesson.number}  {lesson.title:<26}{count}  {state}")
    print(f"\n{len(done)} of {len(LESSON_OF)} exercises pass.")
    if following := next((name for name in LESSON_OF if name not in done), None):
        print(f"Next: {following}, in {LESSON_OF[following].name}.ipynb")
    for message in broken:
        print(f"\n{message}")


def roadmap(lesson: str) -> Sheet:
    """Draw the whole model, with this lesson's piece highlighted and your finished ones ticked."""
    return block_diagram(require_lesson(lesson).number, _survey(Path())[0])


def _survey(folder: Path) -> tuple[set[str], list[str]]:
    """Return the parts that pass, and a message for each saved one that does not."""
    done, broken = set(), []
    for name in LESSON_OF:
        try:
            if read_part(folder, name):
                done.add(name)
        except CourseError as error:
            broken.append(str(error))
    return done, broken
