"""Finding a slip that no catalogue lists, by changing one operation as the answer runs.

A change is evidence if it makes the answer right, or right on inputs where it was wrong, or the
same as a known mistake. The last two are how one slip is found in spite of another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torch import Tensor

from course_lib.checking.exercise import Function
from course_lib.checking.running import Outcome
from course_lib.checking.values import copy, leaves, same
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.known_mistakes import Suspect, is_rich
from course_lib.diagnose.operations import Change, Operation, arguments_read, count_distinct, leading_to, tensors_in
from course_lib.diagnose.small_changes import KINDS, small_changes

# These can cut a whole slip off, and what is left then looks like a step that is missing.
DRASTIC = ("step-too-many", "wrong-variable")
# These can turn an unknown slip into a known one, so they need some sign that they mend it.
APT_TO_CREATE = ("wrong-number", "wrong-operator", "wrong-range", "arguments-out-of-order")


@dataclass(frozen=True)
class Repair:
    kind: str
    op: Operation
    instead: Function
    number: str = ""

    @property
    def words(self) -> str:
        return KINDS[self.kind].format(name=self.op.name, number=self.number)

    def outcome(self, inquiry: Inquiry, i: int) -> Outcome:
        given = inquiry.given(i)
        change = Change(self.op, lambda f, a, k, held: self.instead(f, a, k, {**held, **given}))
        return inquiry.attempt(i, change)


@dataclass
class Repairs:
    """The changes that did some good."""

    whole: Repair | None = None  # every input is right with it
    partly: list[tuple[int, Repair]] = field(default_factory=list)  # and how many inputs it mends
    leaving: list[tuple[Repair, Suspect]] = field(default_factory=list)  # just this known slip
    in_form: list[Repair] = field(default_factory=list)  # no crash, and the right shapes


def find_repairs(inquiry: Inquiry) -> Repairs:
    found, count = Repairs(), len(inquiry.trials)
    before = [trial.right for trial in inquiry.trials]
    misshapen = not _has_right_form(inquiry, 0, inquiry.trials[0].outcome)
    for repair in _worth_trying(inquiry, lambda op: True):
        outcome = cache(lambda i, repair=repair: repair.outcome(inquiry, i))
        first, made = outcome(0), inquiry.last_made
        if inquiry.is_right(0, first):
            right = [inquiry.is_right(i, outcome(i)) for i in range(count)]
            if all(right):
                return Repairs(whole=repair)
            mended = sum(right) - sum(before)
            only_crashes = all(now or outcome(i).error for i, now in enumerate(right))
            sure = mended > 1 or (only_crashes and is_rich(outcome(0).value))
            if sure and all(now or not then for now, then in zip(right, before, strict=True)):
                found.partly.append((mended, repair))
        elif repair.kind in DRASTIC:
            continue
        elif left := inquiry.lineup.identify(outcome):
            trusted = misshapen or repair.kind not in APT_TO_CREATE
            if trusted or inquiry.signs(left.answer) or _steps_gained(inquiry, made):
                found.leaving.append((repair, left))
        elif misshapen and all(_has_right_form(inquiry, i, outcome(i)) for i in range(count)):
            found.in_form.append(repair)
    return found


def _worth_trying(inquiry: Inquiry, wanted: Callable[[Operation], bool]) -> Iterator[Repair]:
    """Yield the changes that work and make a difference where they are, while the budget lasts."""
    run, given = inquiry.theirs(0), inquiry.given(0)
    latest = {op.place: op for op in run.operations if op.own and op not in inquiry.sound}
    possible = [
        Repair(label.split()[0], op, instead, label.partition(" ")[2])
        for op in filter(wanted, latest.values())
        for label, instead in (small_changes(op, given) if op.args else ())
    ]
    for repair in sorted(possible, key=lambda repair: list(KINDS).index(repair.kind)):
        op = repair.op
        if inquiry.budget <= 0:
            return
        inquiry.budget -= 3
        if op.is_torch and op.name != "setitem":  # the learner's code is run only under watch
            try:
                args, variables = copy(op.args), op.variables | given
                if same(repair.instead(op.function, args, op.keywords, variables), op.result):
                    continue
            except Exception:  # most changes make no sense
                continue
        yield repair


def first_wrong_step(inquiry: Inquiry) -> Repair | None:
    """Find a change to a step with sound inputs, after which the next steps come out right too.

    One right tensor is not enough: the answer may have been on another way to it.
    """

    def starts_right(op: Operation) -> bool:
        # A loop is another way altogether, and a change to it may happen on the course's.
        once = sum(other.place == op.place for other in inquiry.theirs(0).operations if other.own) == 1
        fed = (source for source in op.sources if arguments_read(leading_to([source])))
        return once and inquiry.sound.issuperset(fed)

    best, most = None, 1
    for repair in _worth_trying(inquiry, starts_right):
        repair.outcome(inquiry, 0)
        inquiry.budget -= len(inquiry.last_made)
        if (gained := _steps_gained(inquiry, inquiry.last_made)) > most:
            best, most = repair, gained
    return best


def _steps_gained(inquiry: Inquiry, made: list[Any]) -> int:
    """Count the right answer's tensors among these, that the answer had not made in any form."""
    right, held = inquiry.right(0).tensors, inquiry.held
    new = (t for t in tensors_in(*made) if t in right and t not in held and is_rich(t))
    return count_distinct(t for t in new if not held.has_multiple_of(t))


def _has_right_form(inquiry: Inquiry, i: int, outcome: Outcome) -> bool:
    def form(value: object) -> list[object]:
        return [leaf.shape if isinstance(leaf, Tensor) else type(leaf) for _, leaf in leaves(value)]

    return outcome.error is None and form(outcome.value) == form(inquiry.trials[i].want)
