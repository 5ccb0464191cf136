"""Calling the learner's function, and watching what it does while it runs."""

import dis
import sys
import time
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from course_lib.checking.exercise import Exercise, Function
from course_lib.checking.frames import is_learners, name_of, own_line, steps
from course_lib.checking.isolation import Sink
from course_lib.checking.values import copy, first_changed
from course_lib.checking.verdict import Refused, Verdict, refuse

# For one call. A transformer written in scalar loops needs about a tenth of either.
MAX_LINES = 1_000_000
MAX_SECONDS = 10.0
MAX_PRINTED = 4_000  # characters


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    error: BaseException | None = None
    changed: str | None = None  # the argument that the call altered


class _Endless(BaseException):
    """Not an Exception, so that the learner's own `except Exception` cannot swallow it."""


class OverBudget(BaseException):
    """A call took more steps than its Answer's budget. That says nothing against the answer."""


@lru_cache(maxsize=256)
def _jumps_to_itself(code: CodeType) -> bool:
    """`while True: pass` on one line is a single instruction, which reports no new line."""
    return any(
        step.opname == "JUMP_BACKWARD" and step.argval == step.offset
        for step in dis.get_instructions(code)
    )


class _Tracer:
    """Notices a call to the oracle's code, and ends a loop that will not end by itself."""

    def __init__(self, exercise: Exercise, budget: int | None) -> None:
        self.file, self.name = exercise.home
        self.borrowed = False
        self.lines, self.most_lines = 0, budget or MAX_LINES
        self.counts_calls = budget is not None  # one line can hand a lot of work to other functions
        self.stopped = False
        self.deadline = time.monotonic() + MAX_SECONDS

    def on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        owner = code.co_qualname.rsplit(".", 1)[0]  # a function itself, or a method's class
        if code.co_filename == self.file and owner == self.name:
            self.borrowed = True
        if not is_learners(frame):
            self.lines += self.counts_calls
            return None
        frame.f_trace_opcodes = _jumps_to_itself(code)
        return self.on_line

    def on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        self.lines += 1
        if self.lines > self.most_lines or time.monotonic() > self.deadline:
            self.stopped = True
            raise _Endless
        return self.on_line


class _BuiltinWatch(TorchFunctionMode):
    """Sees a torch function whether it is reached as a method, a module or an alias."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        self.names = names
        self.seen: str | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0].strip("_").removeprefix("special_")
        if name in self.names:
            self.seen = name
        return func(*args, **(kwargs or {}))


@dataclass(frozen=True)
class Answer:
    """A function or a class, offered as the answer to an exercise."""

    exercise: Exercise
    function: Function
    # Each call's arguments, and what it printed.
    calls: list[tuple[tuple[Any, ...], str]] = field(default_factory=list, compare=False)
    budget: int | None = None  # the lines and calls that one call may take, before OverBudget

    def call(self, args: tuple[Any, ...]) -> Outcome:
        """Call it on copies, and note whether it changed them."""
        copies = copy(args)
        outcome = self.call_on(copies)
        changed = first_changed(self.exercise.named(args), self.exercise.named(copies))
        return Outcome(outcome.value, outcome.error, changed)

    def call_on(self, args: tuple[Any, ...]) -> Outcome:
        """Call it on these very objects. Raises Refused where a second call would be pointless."""
        tracer, watch = _Tracer(self.exercise, self.budget), _BuiltinWatch(self.exercise.builtins)
        function, previous_tracer = self.exercise.runnable(self.function), sys.gettrace()
        sink = Sink(MAX_PRINTED)
        try:
            with (
                watch if watch.names else nullcontext(),
                torch.enable_grad(),
                redirect_stdout(sink),
                redirect_stderr(sink),
            ):
                try:
                    sys.settrace(tracer.on_call)
                    outcome = Outcome(function(*args))
                finally:
                    sys.settrace(previous_tracer)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            outcome = Outcome(error=error)
        self.calls.append((args, sink.getvalue()))
        if self.budget and tracer.stopped:  # even if the answer caught that, and went on
            raise OverBudget
        if tracer.borrowed:
            raise Refused(
                _borrowed("borrowed-reference", f"the course's own `{self.exercise.name}`")
            )
        if watch.seen:
            raise Refused(_borrowed("borrowed-builtin", f"torch's ready-made `{watch.seen}`"))
        if outcome.error is not None and (verdict := self._fatal(outcome.error)):
            raise Refused(verdict)
        return outcome

    def _fatal(self, error: BaseException) -> Verdict | None:
        if isinstance(error, NotImplementedError):
            return self._stub(error)
        if isinstance(error, _Endless):
            return refuse(
                "endless-loop",
                "Your function was still running long after it should have finished on so small "
                "an input, so the check stopped it. If you have a `while` loop, does every path "
                "through it move closer to the end? It was stopped here:",
                own_line(error),
            )
        if isinstance(error, RecursionError) and not self.budget:  # it ended on the small cases
            return refuse(
                "endless-recursion",
                "Your function went on making calls within calls until Python stopped it with a "
                "RecursionError. Does it call itself where you meant another function?",
                own_line(error),
            )
        if isinstance(error, SystemExit):
            return refuse(
                "exits",
                "Your function tried to shut Python down, as `sys.exit()` does. A function hands "
                "back its result with `return`.",
                own_line(error),
            )
        return None

    def _stub(self, error: NotImplementedError) -> Verdict | None:
        last = steps(error)[-1]
        code = last.tb_frame.f_code
        # torch raises the same error for an operation that a dtype lacks.
        by_raise = code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
        if error.args and not (by_raise and is_learners(last.tb_frame)):
            return None
        name = self.exercise.name
        if name_of(code).startswith(f"{name}."):
            name = name_of(code)
        if name_of(code) == name or code is getattr(self.function, "__code__", None):
            return refuse(
                None,
                f"`{name}` is not written yet. Replace `raise NotImplementedError` with your own "
                "code, run that cell, and check again.",
                status="not written",
            )
        return refuse(
            "unwritten-helper",
            f"Your function calls `{name_of(code)}`, which still raises NotImplementedError. "
            "Finish that one first, run its cell, and check again.",
        )


def _borrowed(mistake: str, what: str) -> Verdict:
    return refuse(
        mistake,
        f"Your function hands the work to {what}. That is the very thing that this exercise "
        "builds, so write it yourself here, from smaller steps. You are welcome to use the "
        "functions of earlier exercises.",
        status="write it yourself",
    )
