"""A lesson's statements about its experiments, tested each time that it runs."""

import os

from course_lib.errors import CourseError
from course_lib.kernel import raise_after_cell

A_FINDING = (
    "If you changed a setting, that is a finding: the titles and the text describe the usual run. "
    "Nothing is broken: go on from the next cell."
)


def quick() -> bool:
    """Say whether training is cut to a few steps, as it is for smoke tests."""
    return os.environ.get("COURSE_QUICK") == "1"


def claim(holds: object, statement: str) -> None:
    """Confirm what the text says of a run. If it is not so, fail the cell once it has drawn."""
    if quick():
        print(f"Not tested, as COURSE_QUICK cut the training short: {statement}")
    elif holds:
        print(f"✓ {statement}")
    else:
        finding = f"The lesson says the following, and your run disagrees: {statement}"
        raise_after_cell(CourseError(f"{finding}\n{A_FINDING}"))
