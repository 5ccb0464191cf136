"""What the checker needs to know about one exercise."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

from torch import nn

from course_lib.checking.modules import run_module, weights_of
from course_lib.checking.random_inputs import Draw
from course_lib.checking.verdict import Verdict, refuse
from course_lib.errors import CourseError

Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """One call to make."""

    args: tuple[Any, ...]
    about: str = ""  # what is special about it; completes "This input has ..."
    gradient: bool = True  # False where right answers differ in their gradients' rounding
    slack: float = 1.0  # above 1 where right answers lose more digits than usual
    init: dict[str, Any] = field(default_factory=dict)  # what an nn.Module is made with
    frozen: tuple[str, ...] = ()  # those of its weights that training never changes


def case(*args: Any, **settings: Any) -> Case:
    if unknown := settings.keys() - {own.name for own in fields(Case)}:
        raise CourseError(
            f"`case` takes the answer's arguments in order, so leave out `{min(unknown)}=`."
        )
    return Case(args, **settings)


@dataclass(frozen=True)
class Downstream:
    """A case like those that the course meets later, and what to say to an answer that fails it.

    It is tried last, so it should differ from the small cases in the one way that `about` names.
    """

    case: Case
    mistake: str | None  # the refusal's id. None for a case beyond the course, which only cautions
    why: str  # where the course meets such an input, or what goes wrong beyond it
    look: str  # the likely place to look
    # Replaces the comparison with the oracle: examine(an Answer, the case) gives any refusal.
    examine: Callable[..., Verdict | None] | None = None
    reminder: str = ""  # for a caution that does matter in some lesson: `load` repeats this


WRITTEN_OUT = "(This is the step that `{}` does, and you may call that.)"


@dataclass(frozen=True)
class Mistake:
    """A known slip, and wrong answers that make it. It explains a failure, and never causes one."""

    id: str
    message: str
    answers: tuple[Function, ...]
    convention: bool = False  # sound in itself, but not what the rest of the course expects
    origin: str | None = None  # the earlier exercise that it is inherited from
    # For a slip whose outcome depends on the style: given the arguments, lists tensors it makes.
    traces: Function | None = None
    meets: tuple[str, ...] = ()  # where others make those too: it next uses one of these arguments

    def inherited_from(self, step: str) -> "Mistake":
        """Word it for a later exercise, in which that step may be written out again."""
        note = WRITTEN_OUT.format(step)
        return self if self.origin else replace(self, message=f"{self.message} {note}", origin=step)

    def verdict(self, *details: str) -> Verdict:
        if not self.convention:
            return refuse(self.id, self.message, *details)
        opening = "This is valid, but it is not this course's convention."
        return refuse(self.id, f"{opening} {self.message}", *details, status="other convention")


# Something true of every right answer. Given an Answer and a Case, it returns any refusal.
Property = Callable[..., Verdict | None]


@dataclass(eq=False)
class Exercise:
    oracle: Function  # the right answer: a function, or a class
    points: int
    hints: tuple[str, str, str]  # a nudge, the approach, nearly the answer
    cases: Callable[[Draw], list[Case]]  # smallest first: the first that fails is the one shown
    axes: dict[str, str] = field(default_factory=dict)  # {"x": "..., D", "return": "..., D"}
    properties: tuple[Property, ...] = ()
    builtins: tuple[str, ...] = ()  # torch functions that are the whole exercise
    no_gradient: tuple[str, ...] = ()  # float arguments that training never changes
    any_dtype: bool = False
    # Replaces the comparison with the oracle, where a result alone does not show who is right.
    examine: Callable[..., Verdict] | None = None  # examine(an Answer, the cases)
    mistakes: list[Mistake] = field(default_factory=list)
    # For a class: use(the class, *args) gives the result. An nn.Module can do without.
    use: Function | None = None
    picture: tuple[str, str] | None = None  # to draw a wrong result: what its rows and columns are
    loops_are_fine: bool = False  # it runs too seldom for a Python loop to slow a lesson down
    # Tried once all else has passed. Diagnosis never reruns these, so they may be large.
    downstream: Callable[[Draw], Iterable[Downstream]] = lambda draw: ()

    def __post_init__(self) -> None:
        is_class = inspect.isclass(self.oracle)
        if is_class and not (self.use or issubclass(self.oracle, nn.Module)):  # type: ignore[arg-type]
            raise CourseError(f"{self.name} is not an nn.Module, so its Exercise needs `use`.")
        self.is_module = is_class and self.use is None
        self.home = inspect.getfile(inspect.unwrap(self.oracle)), self.oracle.__qualname__

    @property
    def name(self) -> str:
        return self.oracle.__name__

    def runnable(self, answer: Function) -> Function:
        """Make an answer into a function from a case's arguments to the result."""
        return partial(self.use or run_module, answer) if inspect.isclass(answer) else answer

    def right(self, *args: Any) -> Any:
        return self.runnable(self.oracle)(*args)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        caller = self.oracle.forward if self.is_module else self.use  # type: ignore[attr-defined]
        return tuple(inspect.signature(caller or self.oracle).parameters)[bool(caller) :]

    def named(self, args: tuple[Any, ...]) -> dict[str, Any]:
        """Name a case's arguments. It may leave out those that have defaults."""
        if not self.is_module:
            return dict(zip(self.parameters, args, strict=False))
        *inputs, init, weights = args
        return dict(zip(self.parameters, inputs, strict=False), __init__=init, self=weights)

    def draw_cases(self, seed: int) -> list[Case]:
        draw = Draw(seed)
        return [self._with_weights(case, draw) for case in self.cases(draw)]

    def draw_downstream(self, seed: int) -> list[Downstream]:
        draw = Draw(seed)
        return [replace(d, case=self._with_weights(d.case, draw)) for d in self.downstream(draw)]

    def _with_weights(self, case: Case, draw: Draw) -> Case:
        """A module gets weights at random, as those that it starts with would hide many slips."""
        if not self.is_module:
            return case
        own = weights_of(self.oracle, case.init)
        drawn = {
            name: draw.weight(*w.shape) if w.ndim == 2 else draw.normal(*w.shape)
            for name, w in own.items()
        }
        frozen = tuple(f"self.{name}" for name, w in own.items() if not w.requires_grad)
        return replace(case, args=(*case.args, case.init, drawn), frozen=frozen)

    def mistake(
        self,
        id: str,
        message: str,
        *answers: Function,
        convention: bool = False,
        traces: Function | None = None,
        meets: tuple[str, ...] = (),
    ) -> None:
        """Add to the catalogue. Give several answers where one slip has several outcomes."""
        self.mistakes.append(Mistake(id, message, answers, convention, None, traces, meets))

    def known(self, id: str) -> Mistake:
        return next(mistake for mistake in self.mistakes if mistake.id == id)
