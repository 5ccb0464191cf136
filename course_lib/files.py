"""Where the course's own files are, and how to write a learner's file safely."""

import os
import uuid
from pathlib import Path

from course_lib.errors import CourseError

# A wheel carries lessons/, solutions/ and data/ inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parent
COURSE_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def write_atomically(path: Path, text: str | bytes) -> None:
    """Write so that an interruption leaves the old file or the new one. Text becomes UTF-8."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                file.write(text.encode("utf-8") if isinstance(text, str) else text)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise CourseError(f"Could not write {path}: {error.strerror}.") from None
