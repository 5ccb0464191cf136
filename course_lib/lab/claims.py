"""A lesson's statements about its experiments, tested each time that it runs."""

import os

from course_lib.errors import CourseError


def quick() -> bool:
    """Say whether training is cut to a few steps, as it is for smoke tests."""
    return os.environ.get("COURSE_QUICK") == "1"


def claim(holds: object, statement: str) -> None:
    """Confirm what the text says of a training run, or stop if this run disagrees."""
    if quick():
        print(f"Not tested, as COURSE_QUICK cut the training short: {statement}")
    elif holds:
        print(f"✓ {statement}")
    else:
        raise CourseError(
            f"The lesson expects this, and your run disagrees: {statement}\n"
            "If you changed a setting, that is a finding. Either way, the next cell will still run."
        )
