"""Splitting an answer that has two slips into two answers that have one each.

Take one of the answer's tensors, and a tensor of the right answer that it may stand for. Put the
first in the second's place, and the right answer finishes what the learner began: only the early
slips are left. Do the reverse, and only the late ones are. Either half may be a known mistake.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import NamedTuple

from course_lib.checking.running import Outcome
from course_lib.checking.values import is_plain_tensor, same
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.known_mistakes import Suspect
from course_lib.diagnose.operations import (
    Operation,
    Run,
    arguments_read,
    giving,
    leading_to,
    tensors_in,
)

NO_SUCH_CUT = Outcome(error=LookupError())


@dataclass(frozen=True, eq=False)
class Cut:
    inquiry: Inquiry
    theirs: Operation
    right: Operation

    def _on(self, i: int) -> tuple[Operation, Operation] | None:
        if i == 0:
            return self.theirs, self.right
        theirs = self.inquiry.theirs(i).last_at.get(self.theirs.site)
        right = self.inquiry.right(i).last_at.get(self.right.site)
        if theirs and right and is_plain_tensor(theirs.result):
            return (theirs, right) if theirs.result.numel() == right.result.numel() else None
        return None

    def early_half(self, i: int) -> Outcome:
        ops = self._on(i)
        return self.inquiry.attempt(i, giving(ops[1], ops[0].result), True) if ops else NO_SUCH_CUT

    def late_half(self, i: int) -> Outcome:
        ops = self._on(i)
        return self.inquiry.attempt(i, giving(ops[0], ops[1].result)) if ops else NO_SUCH_CUT


class Find(NamedTuple):
    suspect: Suspect
    shows_at: Operation


@dataclass(frozen=True)
class Halves:
    both: list[Find] = field(default_factory=list)  # early slips, where the late one is known too
    early: Find | None = None
    late: Find | None = None
    right_after: Operation | None = None  # nothing is wrong with what follows this


def split(inquiry: Inquiry) -> Halves:
    cuts = list(_cuts(inquiry))
    early: list[tuple[Cut, Suspect]] = []
    harmless: set[Operation] = set()  # on a right path, though not on the course's
    for cut in inquiry.affording(cuts):
        half = cache(cut.early_half)
        if inquiry.is_right(0, half(0)):
            harmless.add(cut.theirs)
        elif suspect := inquiry.lineup.identify(half):
            early.append((cut, suspect))
    both: dict[str, Find] = {}
    for cut, suspect in early:
        new = cut.theirs not in harmless and suspect.mistake.id not in both
        if new and inquiry.lineup.identify(cache(cut.late_half)):
            both[suspect.mistake.id] = Find(suspect, cut.theirs)
    if both:
        return Halves(both=list(both.values()))
    if find := _beyond_doubt(inquiry, early, inquiry.sound | leading_to(harmless)):
        return Halves(early=find)
    return _from_the_end(inquiry, cuts)


def _beyond_doubt(
    inquiry: Inquiry, found: list[tuple[Cut, Suspect]], excused: set[Operation]
) -> Find | None:
    """Choose an early slip with nothing known of the rest, where a missing step may be to come.

    So the answer must have gone on from it as the right answer would, for one step at least.
    """
    theirs, right = inquiry.theirs(0), inquiry.right(0)
    crashed = theirs.outcome.error is not None
    sure: dict[str, Find] = {}
    for cut, suspect in found:
        used = arguments_read(leading_to([cut.theirs]))
        if (
            used
            and cut.theirs not in excused
            and (_is_added_to(right, cut.right) or not _is_added_to(theirs, cut.theirs))
            and not right.tensors.has_multiple_of(cut.theirs.result)
            and not (crashed and arguments_read(leading_to([cut.right])) - used)
            and inquiry.signs(suspect.answer) > 1
        ):
            first = next(c for c, other in found if other.mistake is suspect.mistake)
            sure[suspect.mistake.id] = Find(suspect, first.theirs)
    return sure.popitem()[1] if len(sure) == 1 else None


def _is_added_to(run: Run, op: Operation) -> bool:
    """If so, it may be one term of a sum, and what it lacks may be in the others."""
    sums = (other for other in run.operations if other.name == "add" and op in other.sources)
    return any(
        all(is_plain_tensor(term) and term.shape == op.result.shape for term in total.args)
        for total in sums
    )


def _from_the_end(inquiry: Inquiry, cuts: list[Cut]) -> Halves:
    """Take the first cut that leaves a late half which is right, or is a known mistake."""
    for theirs, together in groupby(inquiry.affording(cuts), lambda cut: cut.theirs):
        suspects: list[Suspect] = []
        for cut in together:
            half = cache(cut.late_half)
            if inquiry.is_right(0, half(0)):
                return Halves(right_after=theirs)
            # With nothing known of the early half, both must at least be made of the same things.
            made_of = [arguments_read(leading_to([op])) for op in (theirs, cut.right)]
            ahead = _to_come(inquiry.theirs(0), theirs) - _to_come(inquiry.right(0), cut.right)
            if made_of[0] == made_of[1] and not ahead:
                suspects += filter(None, [inquiry.lineup.identify(half)])
        if len({suspect.mistake.id for suspect in suspects}) == 1:
            return Halves(late=Find(suspects[0], theirs))
    return Halves()


def _cuts(inquiry: Inquiry) -> Iterator[Cut]:
    """Yield the ways to cut, in the order of the answer's steps."""
    theirs, right = inquiry.theirs(0), inquiry.right(0)
    places = {
        op: _to_come(right, op)
        for op in sorted(leading_to(right.ends), key=lambda op: op.number)
        if _is_cuttable(right, op) and not _repeats_a_source(op)
    }
    is_one_number = not any(t.numel() > 1 for t in tensors_in(inquiry.trials[0].want))
    ahead = {source for op in inquiry.live if op not in inquiry.sound for source in op.sources}
    for op in inquiry.live:
        # An argument as it came would make any step at all look left out.
        untouched = any(same(op.result, given) for given in theirs.given.values())
        if _is_cuttable(theirs, op) and not untouched and (op not in inquiry.sound or op in ahead):
            to_come = _to_come(theirs, op)
            if not is_one_number:  # which can be taken apart in too many ways
                to_come -= arguments_read(leading_to([op]))
            for place, right_to_come in places.items():
                got, want = op.result, place.result
                # An answer that has yet to use its mask, say, has not forgotten it.
                out_of_step = to_come - right_to_come
                alike = got.dtype == want.dtype and got.squeeze().shape == want.squeeze().shape
                if alike and not out_of_step and not same(got.squeeze(), want.squeeze()):
                    yield Cut(inquiry, op, place)


def _to_come(run: Run, op: Operation) -> set[str]:
    """Find the arguments that reach the result by another way than this operation."""
    return arguments_read(leading_to(run.ends, avoiding=op))


def _is_cuttable(run: Run, op: Operation) -> bool:
    return is_plain_tensor(op.result) and op.result.numel() > 1 and run.last_at[op.site] is op


def _repeats_a_source(op: Operation) -> bool:
    return any(
        is_plain_tensor(source.result) and same(source.result.squeeze(), op.result.squeeze())
        for source in op.sources
    )
