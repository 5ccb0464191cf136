"""What the checker needs to know about one exercise."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from course_lib.checking.draw import Draw
from course_lib.checking.verdict import Verdict, refuse

if TYPE_CHECKING:
    from course_lib.checking.running import Answer

Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """One call to make."""

    args: tuple[Any, ...]
    about: str = ""  # what is special about it; completes "This input has ..."
    gradient: bool = True  # False where right answers differ in their gradients' rounding
    slack: float = 1.0  # above 1 where right answers lose more digits than usual


def case(*args: Any, about: str = "", gradient: bool = True, slack: float = 1.0) -> Case:
    return Case(args, about, gradient, slack)


@dataclass(frozen=True)
class Mistake:
    """A known slip, and wrong answers that make it. It explains a failure, and never causes one."""

    id: str
    message: str
    answers: tuple[Function, ...]
    convention: bool = False  # sound in itself, but not what the rest of the course expects
    origin: str | None = None  # the earlier exercise that it is inherited from
    # For a slip that always crashes: given the arguments, lists tensors that only this slip makes.
    traces: Function | None = None

    def verdict(self, *details: str) -> Verdict:
        if not self.convention:
            return refuse(self.id, self.message, *details)
        opening = "This is valid, but it is not this course's convention."
        return refuse(self.id, f"{opening} {self.message}", *details, status="other convention")


# Something true of every right answer. It returns the refusal if this answer breaks it here.
Property = Callable[["Answer", Case], Verdict | None]


@dataclass(eq=False)
class Exercise:
    oracle: Function
    points: int
    hints: tuple[str, str, str]  # a nudge, the approach, nearly the answer
    cases: Callable[[Draw], list[Case]]  # smallest first: the first that fails is the one shown
    axes: dict[str, str] = field(default_factory=dict)  # {"x": "..., D", "return": "..., D"}
    properties: tuple[Property, ...] = ()
    builtins: tuple[str, ...] = ()  # torch functions that are the whole exercise
    no_gradient: tuple[str, ...] = ()  # float arguments that training never changes
    any_dtype: bool = False
    # Replaces the comparison with the oracle, where a result alone does not show who is right.
    examine: Callable[["Answer", list[Case]], Verdict] | None = None
    mistakes: list[Mistake] = field(default_factory=list)
    # Further mistakes to try, suggested by what an answer does on a case that it gets wrong.
    suspects: Callable[["Answer", Case], Iterable[Mistake]] = lambda answer, case: ()

    @property
    def name(self) -> str:
        return self.oracle.__name__

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.oracle).parameters)

    def named(self, args: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.parameters, args, strict=True))

    def mistake(
        self,
        id: str,
        message: str,
        *answers: Function,
        convention: bool = False,
        traces: Function | None = None,
    ) -> None:
        """Add to the catalogue. Give several answers where one slip has several outcomes."""
        self.mistakes.append(Mistake(id, message, answers, convention, traces=traces))

    def known(self, id: str) -> Mistake:
        return next(mistake for mistake in self.mistakes if mistake.id == id)
