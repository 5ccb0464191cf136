"""From Bigram to Transformer: the four functions that a notebook needs.

They are imported on first use, so that `course --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from course_lib.exercises import judge
    from course_lib.learner.notebook import check, hint, load

__all__ = ["check", "hint", "judge", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'course_lib' has no attribute {name!r}")
    home = "exercises" if name == "judge" else "learner.notebook"
    return getattr(import_module(f"course_lib.{home}"), name)
