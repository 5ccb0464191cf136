"""Finding a slip that no catalogue lists, by changing one operation as the answer runs.

A change is evidence if it makes the answer right, or right on inputs where it was wrong, or the
same as a known mistake. The last two are how one slip is found in spite of another.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from torch import Tensor

from course_lib.checking.exercise import Function
from course_lib.checking.running import Outcome
from course_lib.checking.trials import Trial
from course_lib.checking.values import copy, leaves, map_leaves, same
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.known_mistakes import Suspect, is_rich
from course_lib.diagnose.operations import (
    Change,
    Operation,
    arguments_read,
    count_distinct,
    leading_to,
    tensors_in,
)
from course_lib.diagnose.small_changes import CURVES, KINDS, small_changes

# These can cut a whole slip off, and what is left then looks like a step that is missing.
DRASTIC = ("step-too-many", "wrong-variable")
# These can turn an unknown slip into a known one, so they need some sign that they mend it.
APT_TO_CREATE: tuple[str, ...] = ("wrong-number", "wrong-operator", "wrong-range")
APT_TO_CREATE += ("arguments-out-of-order", "wrong-subscripts", "wrong-index", "operands-swapped")


@dataclass(frozen=True)
class Repair:
    kind: str
    op: Operation
    instead: Function
    number: str = ""
    copies: tuple[Operation, ...] = ()  # the same operation in other places, changed along with it

    @property
    def words(self) -> str:
        """Complete "Your function becomes right", and quote the lines."""
        kind = KINDS[self.kind].format(name=self.op.name, number=self.number)
        also = " The same goes for each place that repeats it." * bool(self.copies)
        lines = dict.fromkeys(op.line for op in (self.op, *self.copies))
        return "\n".join([f"when {kind}{also}", *lines])

    def outcome(self, inquiry: Inquiry, i: int) -> Outcome:
        given = inquiry.given(i)

        def instead(func: Function, args: Any, keywords: Any, variables: Any) -> Any:
            return self.instead(func, args, keywords, {**variables, **given})

        places = frozenset(op.place for op in (self.op, *self.copies))
        return inquiry.attempt(i, Change(self.op, instead, places))


@dataclass
class Repairs:
    """The changes that did some good."""

    whole: Repair | None = None  # every input is right with it
    partly: list[tuple[int, Repair]] = field(default_factory=list)  # and how many inputs it mends
    leaving: list[tuple[Repair, Suspect]] = field(default_factory=list)  # just this known slip
    # Where one change makes the first trial right, only one slip shows there. This has another.
    richer: Trial | None = None
    in_form: Repair | None = None  # no crash, and the right shapes


def find_repairs(inquiry: Inquiry) -> Repairs:
    found, count = Repairs(), len(inquiry.trials)
    before = [trial.right for trial in inquiry.trials]
    misshapen = not has_right_form(inquiry, 0, inquiry.trials[0].outcome)
    for repair in _worth_trying(inquiry, lambda op: True):
        outcome = cache(partial(repair.outcome, inquiry))
        first, made = outcome(0), inquiry.last_made
        if inquiry.is_right(0, first):
            right = [inquiry.is_right(i, outcome(i)) for i in range(count)]
            if all(right):
                return Repairs(whole=repair)
            if is_rich(first.value):
                found.richer = inquiry.trials[right.index(False)]
            mended = sum(right) - sum(before)
            only_crashes = all(now or outcome(i).error for i, now in enumerate(right))
            sure = mended > 1 or (only_crashes and is_rich(outcome(0).value))
            # What is left out may be there to keep large numbers in hand.
            results = tensors_in(*(outcome(i).value for i in range(count)))
            sure = sure and not (repair.kind in DRASTIC and any(t.isnan().any() for t in results))
            if sure and all(now or not then for now, then in zip(right, before, strict=True)):
                found.partly.append((mended, repair))
        elif not (misshapen or has_right_form(inquiry, 0, first)):
            continue
        elif (left := inquiry.lineup.identify(outcome)) and _is_a_mend(
            inquiry, repair, left, outcome, made
        ):
            found.leaving.append((repair, left))
            if inquiry.signs(left.answer) > 1:
                break  # there are surely two slips, so no change can mend it all
    return found


def into_form(inquiry: Inquiry) -> Repairs:
    """Find the one line where a change ends every crash and gives every result its shape."""
    every, found = range(len(inquiry.trials)), []
    for repair in _worth_trying(inquiry, lambda op: True):
        outcome = cache(partial(repair.outcome, inquiry))
        outcome(0)
        made = inquiry.last_made
        formed = (has_right_form(inquiry, i, outcome(i)) for i in every)
        if repair.kind not in DRASTIC and all(formed):
            if all(inquiry.is_right(i, outcome(i)) for i in every):
                return Repairs(whole=repair)
            # Other arguments, or an empty tensor, can give the right shape by luck.
            lucky = repair.kind == "arguments-out-of-order"
            if not (lucky or any(not t.numel() for t in tensors_in(*made))):
                found.append(repair)
    return Repairs(in_form=found[0] if len({repair.op.line for repair in found}) == 1 else None)


def _is_a_mend(
    inquiry: Inquiry,
    repair: Repair,
    left: Suspect,
    outcome: Callable[[int], Outcome],
    made: list[Any],
) -> bool:
    """Make sure that a change has uncovered a known mistake, and has not made it."""
    if any(outcome(i).error and not trial.raised for i, trial in enumerate(inquiry.trials)):
        return False  # its crashes hide the inputs on which that mistake does not fit
    if repair.kind in DRASTIC:
        ordinary = (i for i, t in enumerate(inquiry.trials) if not (t.right or t.case.about))
        return any(inquiry.is_right(i, outcome(i)) for i in ordinary)
    exchanges = repair.kind == "wrong-function" and repair.op.name not in CURVES
    if repair.op.error or not (exchanges or repair.kind in APT_TO_CREATE):
        return True
    left_out = replace(repair, instead=lambda f, a, k, held: a[0])
    if same(left_out.outcome(inquiry, 0).value, outcome(0).value):
        return False
    return bool(inquiry.signs(left.answer) or _steps_gained(inquiry, made))


def _worth_trying(inquiry: Inquiry, wanted: Callable[[Operation], bool]) -> Iterator[Repair]:
    """Yield the changes that work and make a difference where they are, while the budget lasts."""
    run, given = inquiry.theirs(0), inquiry.given(0)
    # The right numbers in the wrong shape count as sound.
    spared = inquiry.sound if has_right_form(inquiry, 0, run.outcome) else set()
    latest = {op.place: op for op in run.operations if op.own and op not in spared}
    alike = defaultdict(list)
    for op in latest.values():
        alike[op.name, repr(map_leaves([op.args, op.keywords], _setting))].append(op)
    groups = [[op] for op in latest.values()] + [ops for ops in alike.values() if len(ops) > 1]
    possible = [
        Repair(label.split()[0], op, instead, label.partition(" ")[2], tuple(copies))
        for op, *copies in groups
        for label, instead in (small_changes(op, given) if op.args and wanted(op) else ())
        if not (copies and label == "wrong-variable")
    ]
    possible.sort(key=lambda r: (not r.op.error, r.op in inquiry.sound, [*KINDS].index(r.kind)))
    for repair in inquiry.affording(possible):
        op = repair.op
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
        once = (
            sum(other.place == op.place for other in inquiry.theirs(0).operations if other.own) == 1
        )
        fed = (source for source in op.sources if arguments_read(leading_to([source])))
        return once and inquiry.sound.issuperset(fed)

    def variety(results: Iterable[Any]) -> int:
        return count_distinct(t for t in tensors_in(*results) if is_rich(t))

    best, most = None, 1
    for repair in _worth_trying(inquiry, starts_right):
        if repair.copies or (repair.kind, repair.op.name) == ("step-too-many", "getitem"):
            continue  # to work piece by piece is another way too
        repair.outcome(inquiry, 0)
        made = inquiry.last_made
        inquiry.budget -= len(made)
        if (gained := _steps_gained(inquiry, made)) > most:
            # A change can make a later, wrong step do nothing, and is then not itself the slip.
            before = (op.result for op in inquiry.theirs(0).operations if op.own)
            if repair.kind in DRASTIC or variety(made) >= variety(before):
                best, most = repair, gained
    return best


def _steps_gained(inquiry: Inquiry, made: list[Any]) -> int:
    """Count the right answer's tensors among these, that the answer had not made in any form."""
    right, held = inquiry.right(0).tensors, inquiry.held
    new = (t for t in tensors_in(*made) if t in right and t not in held and is_rich(t))
    return count_distinct(t for t in new if not held.has_multiple_of(t))


def _setting(path: str, leaf: Any) -> Any:
    return leaf if isinstance(leaf, int | float | str | slice) else type(leaf)


def has_right_form(inquiry: Inquiry, i: int, outcome: Outcome) -> bool:
    def form(value: object) -> list[object]:
        return [leaf.shape if isinstance(leaf, Tensor) else type(leaf) for _, leaf in leaves(value)]

    return outcome.error is None and form(outcome.value) == form(inquiry.trials[i].want)
