"""What a check concludes."""

from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor

Status = Literal["passed", "not written", "not yet", "other convention", "write it yourself"]


@dataclass(frozen=True)
class Verdict:
    """The message is plain text: a paragraph to a line, with examples indented by two spaces."""

    passed: bool
    message: str
    mistake: str | None = None
    status: Status = "not yet"
    # For a picture: a matrix of a wrong result, the wanted matrix, and where they differ.
    compared: tuple[Tensor, Tensor, Tensor] | None = field(default=None, repr=False, compare=False)
    # What went wrong, for `diagnose` to find the cause of: every Trial, or one Crash.
    evidence: Any = field(default=None, repr=False, compare=False)
    printed: str = field(default="", repr=False, compare=False)  # on the input that it failed on
    # If it failed although its values on the small cases are right: what is wrong, in a few words.
    flaw: str = ""
    cautioned: bool = False  # it passed, and the message ends in a caution
    reminder: str = ""  # of that caution, if a later lesson is affected


class Refused(Exception):
    """Ends the judging early, from however deep, with this verdict."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.message)
        self.verdict = verdict


def accept(message: str) -> Verdict:
    return Verdict(True, message, None, "passed")


def refuse(mistake: str | None, *lines: str, status: Status = "not yet") -> Verdict:
    return Verdict(False, "\n".join(line for line in lines if line), mistake, status)


def changed_input(name: str) -> Verdict:
    return refuse(
        "changes-input",
        f"Your function changed `{name}` itself, and the caller still needs the original. "
        "Operations such as `+=`, assigning to an index, `.pop` and torch methods that end in `_` "
        "all overwrite what they are given: build a new value, or work on a copy.",
    )
