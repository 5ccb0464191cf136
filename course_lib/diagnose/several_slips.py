"""Naming one slip in an answer that no single known mistake explains: the best evidence first."""

from functools import partial
from itertools import combinations

from course_lib.checking.exercise import Function, Mistake
from course_lib.checking.running import Outcome
from course_lib.checking.verdict import Verdict, refuse
from course_lib.diagnose.inquiry import BUDGET, Inquiry
from course_lib.diagnose.one_repair import Repair, Repairs, first_wrong_step
from course_lib.diagnose.operations import Operation
from course_lib.diagnose.splitting import Halves, split

SEVERAL = "There seems to be more than one slip."
AGAIN = "Mend that, and check again for the next."

# The result as it is, and then with a slip in its very last step undone: undo(got, wanted).
_UNDOING: tuple[Function, ...] = (
    lambda got, want: got,
    lambda got, want: got.reshape(want.shape),
    lambda got, want: got.mT,
    lambda got, want: got.movedim(0, -2),
    lambda got, want: (*reversed(got),) if isinstance(got, tuple) else None,
    lambda got, want: [n - 1 for n in got] if isinstance(got, list) else None,
)


def one_of_several(inquiry: Inquiry, repairs: Repairs) -> tuple[Verdict | None, Halves]:
    lineup = inquiry.lineup
    for undo in _UNDOING:
        if suspect := lineup.identify(partial(_undone, inquiry, undo)):
            return known(suspect.mistake), Halves()
    if mistake := _part_of_a_sum(inquiry):
        return known(mistake), Halves()
    inquiry.budget = BUDGET
    halves = split(inquiry)
    # In these, both slips are accounted for. The earlier leaves more signs.
    accounted = [(suspect, known(suspect.mistake, op)) for suspect, op in halves.both]
    for repair, left in repairs.leaving:
        first = None if inquiry.signs(left.answer) else repair
        accounted.append((left, known(left.mistake, after=first)))
    if accounted:
        return max(accounted, key=lambda pair: inquiry.signs(pair[0].answer))[1], halves
    if repairs.partly:
        count, repair = max(repairs.partly, key=lambda pair: pair[0])
        inputs = f"{count} more inputs" if count > 1 else "one more input"
        return by_repair(repair, f"{SEVERAL} Your function becomes right on {inputs}", AGAIN), halves
    if halves.early:
        return known(halves.early.suspect.mistake, halves.early.shows_at), halves
    inquiry.budget = BUDGET // 2
    if repair := first_wrong_step(inquiry):
        effect = f"{SEVERAL} Your function follows the right steps further"
        return by_repair(repair, effect, AGAIN), halves
    if halves.late:
        return known(halves.late.suspect.mistake), halves
    return None, halves


def _undone(inquiry: Inquiry, undo: Function, i: int) -> Outcome:
    trial = inquiry.trials[i]
    try:
        return trial.outcome if trial.raised else Outcome(undo(trial.got, trial.want))
    except Exception as error:  # the result is not of a kind that this can be done to
        return Outcome(error=error)


def known(mistake: Mistake, by: Operation | None = None, after: Repair | None = None) -> Verdict:
    lead = f"{SEVERAL} Here is one, described as if the rest were right."
    where = f"It has happened by the end of this line:\n{by.line}" if by and by.line else ""
    if after:
        where = by_repair(after, "There is another, which goes away").message
    return refuse(mistake.id, lead, mistake.message, where, AGAIN)


def by_repair(repair: Repair, effect: str, *more: str) -> Verdict:
    return refuse(repair.kind, f"{effect} when {repair.words}", repair.op.line, *more)


def _part_of_a_sum(inquiry: Inquiry) -> Mistake | None:
    """In a count, the errors add up. Find one that is in every shortest sum which fits."""
    count = len(inquiry.trials)
    if not all(type(trial.got) is type(trial.want) is int for trial in inquiry.trials):
        return None
    errors = {}
    for mistake, wrong in inquiry.lineup.suspects:
        values = [inquiry.lineup.outcome(wrong, i).value for i in range(count)]
        if mistake in inquiry.exercise.mistakes and all(type(value) is int for value in values):
            errors[wrong] = mistake, [v - t.want for v, t in zip(values, inquiry.trials, strict=True)]
    theirs = [trial.got - trial.want for trial in inquiry.trials]
    for size in (2, 3):
        sums = [
            [mistake for mistake, _ in terms]
            for terms in combinations(errors.values(), size)
            if all(sum(error[i] for _, error in terms) == theirs[i] for i in range(count))
        ]
        if sums:
            return next((m for m in sums[0] if all(m in other for other in sums)), None)
    return None
