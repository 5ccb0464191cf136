"""What the searches for a cause share: the runs, the known mistakes, and a budget."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, takewhile
from typing import Any, TypeVar

from course_lib.checking.describe import axis_sizes
from course_lib.checking.exercise import Exercise, Function, Mistake
from course_lib.checking.running import Answer, Outcome
from course_lib.checking.trials import Trial
from course_lib.checking.values import leaves, same
from course_lib.checking.verdict import Refused
from course_lib.diagnose.extra_or_missing_steps import extra_step_mistakes
from course_lib.diagnose.inner_steps import inner_mistakes
from course_lib.diagnose.known_mistakes import Lineup, is_rich, shows_wrong_value
from course_lib.diagnose.mixed_up_arguments import argument_mistakes
from course_lib.diagnose.operations import (
    Change,
    Operation,
    Run,
    Subject,
    Tensors,
    changed,
    count_distinct,
    leading_to,
    tensors_in,
)

# It counts calls to torch, so that a verdict does not depend on the machine's speed.
BUDGET = 21_000
SHARE = 10_000  # the most that one search may take of it
PER_CALL = 12  # what it costs to make a call at all
PER_NOTE = 3  # and to note an operation down

T = TypeVar("T")


class Inquiry:
    def __init__(
        self,
        answer: Answer,
        trials: list[Trial],
        earlier: Sequence[Exercise],
        first: Trial | None = None,
    ) -> None:
        self.answer, self.exercise, self.earlier = answer, answer.exercise, earlier
        # Most searches try the first of these alone, and the rest only to confirm a find.
        self.trials = sorted(trials, key=lambda trial: (trial is not first, _least_telling(trial)))
        self.budget = BUDGET
        self.theirs, self.right = cache(self._theirs), cache(self._right)
        self.given = cache(self._given)
        scope = getattr(inspect.unwrap(answer.function), "__globals__", {})
        helpers: dict[str, Function] = {"range": range} if "range" not in scope else {}
        helpers |= {
            step.name: scope[step.name]
            for step in earlier
            if inspect.isfunction(scope.get(step.name))
        }
        self.subject = Subject(answer.call_on, scope, helpers)
        self.right_subject = _quiet(self.exercise.right)
        self.signs = cache(self._signs)
        self.last_made: list[Any] = []  # by the latest attempt

    def starting_from(self, first: Trial, budget: int) -> "Inquiry":
        other = Inquiry(self.answer, self.trials, self.earlier, first)
        other.budget = budget
        return other

    def index(self, trial: Trial) -> int:
        return next(i for i, other in enumerate(self.trials) if other is trial)

    def affording(self, items: Iterable[T]) -> Iterator[T]:
        """Yield what a search wants to try, for as long as its share of the budget lasts."""
        floor = max(0, self.budget - SHARE)
        return takewhile(lambda _: self.budget > floor, items)

    def named(self, i: int) -> dict[str, Any]:
        return self.exercise.named(self.trials[i].case.args)

    def _given(self, i: int) -> dict[str, Any]:
        """Every leaf of a trial's arguments by its path, and the size of every named axis."""
        named = self.named(i)
        sizes = axis_sizes(self.exercise, named)
        for outer in named.values():
            inner = outer.items() if isinstance(outer, dict) else ()
            sizes |= {key: len(value) for key, value in inner if isinstance(value, list)}
        return dict(leaves(named)) | {f"size of {axis}": n for axis, n in sizes.items()}

    def _theirs(self, i: int) -> Run:
        return self._noted(self.subject, i)

    def _right(self, i: int) -> Run:
        return self._noted(self.right_subject, i)

    def _noted(self, subject: Subject, i: int) -> Run:
        run = Run(subject, self.named(i))
        self.budget -= PER_NOTE * len(run.operations)
        return run

    def attempt(self, i: int, change: Change, in_right: bool = False) -> Outcome:
        """Call the answer, or the right one, on a trial's input with one operation changed."""
        subject = self.right_subject if in_right else self.subject
        try:
            outcome, self.last_made = changed(subject, self.trials[i].case.args, change)
        except Refused as refused:  # the change made a loop endless: no fault of the answer's
            self.budget = 0
            return Outcome(error=refused)
        self.budget -= max(len(self.last_made), 0 if in_right else self.theirs(0).cost) + PER_CALL
        return outcome

    def run_known(self, wrong: Function, i: int) -> Run:
        return self._noted(_quiet(self.exercise.runnable(wrong)), i)

    def _signs(self, wrong: Function) -> int:
        """Count the tensors that only a known wrong answer makes, and that the answer made too.

        A slip that comes first leaves such signs, and one that was named by chance leaves none.
        """
        made, right = self.run_known(wrong, 0).tensors.all, self.right(0).tensors
        shared = (t for t in made if t not in right and t in self.held and is_rich(t))
        return count_distinct(t for t in shared if not right.has_multiple_of(t))

    def is_right(self, i: int, outcome: Outcome) -> bool:
        trial, any_dtype = self.trials[i], self.exercise.any_dtype
        return same(outcome.value, trial.want, any_dtype=any_dtype, slack=trial.case.slack)

    @cached_property
    def general_mistakes(self) -> list[Mistake]:
        """The slips that no catalogue has to list."""
        return [
            *argument_mistakes(self.exercise, self.trials),
            *extra_step_mistakes(self.exercise, self.trials[0].want),
            *inner_mistakes(self.earlier, self.exercise, self.trials[0].case, self.held),
        ]

    def _lazily(self) -> Iterator[Mistake]:
        yield from self.general_mistakes

    @cached_property
    def lineup(self) -> Lineup:
        return Lineup(chain(self.exercise.mistakes, self._lazily()), self.trials)

    @cached_property
    def held(self) -> Tensors:
        """Every tensor that the answer had on the first trial."""
        return Tensors([*self.theirs(0).tensors.all, *(v for _, v in leaves(self.named(0)))])

    @cached_property
    def live(self) -> list[Operation]:
        """The answer's operations on the first trial, less those whose results go nowhere."""
        run = self.theirs(0)
        whole = not run.outcome.error and run.ends
        live = leading_to(run.ends) if whole else run.operations
        return sorted((op for op in live if op.own), key=lambda op: op.number)

    @cached_property
    def sound(self) -> set[Operation]:
        """Those that give a tensor which the right answer makes too, or lead only to such."""
        users: dict[Operation, list[Operation]] = {op: [] for op in self.live}
        fed: set[Operation] = set()  # by an argument: any two answers may hold the same mask
        for op in self.live:
            if op.reads or fed.intersection(op.sources):
                fed.add(op)
            for source in op.sources:
                users.get(source, []).append(op)
        sound: set[Operation] = set()
        for op in reversed(self.live):
            idle = op.result in Tensors(op.args)  # as a sum along an axis of size 1 is
            made = op in fed and not idle and op.result in self.right(0).tensors
            made = made and op not in self.theirs(0).ends
            if made or (users[op] and sound.issuperset(users[op])):
                sound.add(op)
        return sound


def _least_telling(trial: Trial) -> tuple[bool, ...]:
    """Special inputs make for coincidences, and so do round numbers and a single row."""
    is_random = is_rich([leaf for _, leaf in leaves(trial.case.args)])
    return (
        not shows_wrong_value(trial),
        trial.right,
        trial.raised,
        bool(trial.case.about),
        not is_random,
        any(t.is_floating_point() and t.squeeze().ndim < 2 for t in tensors_in(trial.case.args[0])),
    )


def _quiet(function: Function) -> Subject:
    """The course's own functions need no watching, but may raise when a tensor is exchanged."""

    def call(args: tuple[Any, ...]) -> Outcome:
        try:
            return Outcome(function(*args))
        except Exception as error:
            return Outcome(error=error)

    return Subject(call, {}, {})
