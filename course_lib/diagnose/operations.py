"""Watching the torch operations of one call, and making the call again with one of them changed.

Nothing here reads source text, so every style of answer is followed in the same way. A call to an
earlier exercise or to `range` counts as an operation too.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from course_lib.checking.exercise import Function
from course_lib.checking.frames import is_learners, quote
from course_lib.checking.running import Outcome
from course_lib.checking.values import copy, is_plain_tensor, leaves

MAX_NOTED = 2500  # an answer in scalar loops makes thousands, and none of them is a whole step
HELPER: Any = object()  # stands where torch gives the types of an operation's tensors
UNWATCHED = torch._C.DisableTorchFunction

Place = tuple[CodeType, int, int]  # the learner's code, the instruction in it, and its line


@dataclass(frozen=True)
class Subject:
    """The answer, or the right one."""

    call: Callable[[tuple[Any, ...]], Outcome]
    scope: dict[str, Any]  # its global variables
    helpers: dict[str, Function]  # the functions there whose calls are to count as operations

    def run(self, mode: TorchFunctionMode, args: tuple[Any, ...]) -> Outcome:
        def through(helper: Function) -> Function:
            def __torch_function__(*args: Any, **keywords: Any) -> Any:  # so `_caller` skips it
                return mode.__torch_function__(helper, HELPER, args, keywords)

            return __torch_function__

        torch.default_generator.manual_seed(0)  # so that a changed run differs by the change alone
        with holding(self.scope, {name: through(f) for name, f in self.helpers.items()}), mode:
            return self.call(args)


@contextmanager
def holding(scope: dict[str, Any], values: dict[str, Any]) -> Iterator[None]:
    """Give some variables other values for a while. `patch.dict` would copy a whole notebook's."""
    before = {name: scope[name] for name in values if name in scope}
    scope.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            scope.pop(name, None)
        scope.update(before)


@dataclass(eq=False)
class Operation:
    number: int  # from 0; those inside one step are not counted
    function: Function
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    site: tuple[int, ...]  # the chain of instructions that leads to it; the same on every input
    place: Place | None
    own: bool  # the learner wrote it, and not a function of the course that they call
    variables: dict[str, Any]
    sources: list["Operation"]  # those that made its tensors
    reads: set[str]  # the arguments that it is handed directly
    result: Any = None
    error: Exception | None = None

    @cached_property
    def name(self) -> str:
        name = getattr(self.function, "__name__", "")
        if name == "__get__":  # an attribute, such as .T
            name = self.function.__self__.__name__  # type: ignore[attr-defined]
        return name.strip("_")

    @property
    def is_torch(self) -> bool:
        home = getattr(self.function, "__module__", None) or "torch"
        return home.partition(".")[0] == "torch"

    @property
    def line(self) -> str:
        return quote(self.place[0], self.place[2]) if self.place else ""


class Run:
    """One call, with the operations that it took."""

    def __init__(self, subject: Subject, named: dict[str, Any]) -> None:
        self.given, given = dict(leaves(named)), copy(named)
        notes = _Notes(given)
        self.outcome = subject.run(notes, tuple(given.values()))
        self.operations = notes.operations
        self.cost = (len(self.operations) + 2 * notes.count) // 3  # those inside a step are cheaper
        error = self.outcome.error
        # The learner's own operation, and then those inside it.
        self.failed = [op for op in self.operations if error and op.error is error]
        returned = (notes.maker(leaf) for _, leaf in leaves(self.outcome.value))
        self.ends = [op for op in (*returned, *self.failed[:1]) if op]
        self.last_at = {op.site: op for op in self.operations}

    @cached_property
    def tensors(self) -> "Tensors":
        return Tensors(op.result for op in self.operations)


def leading_to(ends: Iterable[Operation], avoiding: Operation | None = None) -> set[Operation]:
    """Find these operations, and all whose results flow into them."""
    found, waiting = set(), list(ends)
    while waiting:
        if (op := waiting.pop()) not in found and op is not avoiding:
            found.add(op)
            waiting += op.sources
    return found


def arguments_read(operations: Iterable[Operation]) -> set[str]:
    return {path for op in operations for path in op.reads}


def tensors_in(*values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(*value)


def _caller(frame: FrameType) -> FrameType:
    """Step out of torch's own wrappers, and out of the watch for built-ins."""
    while frame.f_back and (
        frame.f_code.co_name == "__torch_function__"
        or frame.f_globals.get("__name__", "").partition(".")[0] == "torch"
    ):
        frame = frame.f_back
    return frame


def _is_one_step(types: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """A call to a helper is, unless it is handed a function, which may be the learner's code."""
    return types is HELPER and not any(map(callable, (*args, *kwargs.values())))


def _snapshot(value: Any) -> Any:
    """Keep a tensor's numbers and its layout in memory, whatever overwrites it later."""
    if isinstance(value, Tensor):
        with UNWATCHED():  # inside a helper, the watch is still on
            return value.detach().clone()
    return type(value)(map(_snapshot, value)) if type(value) in (list, tuple) else value


class _Notes(TorchFunctionMode):
    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__()
        self.paths = {
            id(leaf): path for path, leaf in leaves(given) if isinstance(leaf, Tensor | float)
        }
        self.makers: dict[int, tuple[Operation, Tensor]] = {}  # a held tensor's id is not reused
        self.operations: list[Operation] = []
        self.count = 0
        self.inside = False  # a call that is one step

    def maker(self, value: Any) -> Operation | None:
        return self.makers[id(value)][0] if id(value) in self.makers else None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if len(self.operations) >= MAX_NOTED:
            return func(*args, **kwargs)
        op, inside = self._begin(func, args, kwargs, _caller(sys._getframe(1))), self.inside
        self.count += not inside
        self.inside = inside or _is_one_step(types, args, kwargs)
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            op.error = error
            raise
        finally:
            self.inside = inside
        made = args[0] if op.name == "setitem" else result
        op.result = _snapshot(made)
        for tensor in tensors_in(made):
            self.makers[id(tensor)] = op, tensor
            if op.name == "setitem" and (whole := tensor._base) is not None:  # through a view
                op.sources += filter(None, [self.maker(whole)])
                self.makers[id(whole)] = op, whole
        return result

    def _begin(self, func: Any, args: Any, kwargs: Any, caller: FrameType) -> Operation:
        frames, frame = [], caller
        while frame.f_back and frame.f_code is not Subject.run.__code__:
            frames.append(frame)
            frame = frame.f_back
        theirs = next(filter(is_learners, frames), None)
        for_its_shape = bool(re.fullmatch(r"\w+_like|new_\w+", getattr(func, "__name__", "")))
        handed = [leaf for _, leaf in leaves([*args[for_its_shape:], *kwargs.values()])]
        op = Operation(
            self.count,
            func,
            _snapshot(args),
            {key: _snapshot(value) for key, value in kwargs.items()},
            site=tuple(frame.f_lasti for frame in frames),
            place=(theirs.f_code, theirs.f_lasti, theirs.f_lineno) if theirs else None,
            own=theirs is caller and not self.inside,
            variables=dict(caller.f_locals) if theirs is caller else {},
            sources=list(dict.fromkeys(filter(None, map(self.maker, handed)))),
            reads={self.paths[id(value)] for value in handed if id(value) in self.paths},
        )
        self.operations.append(op)
        return op


@dataclass
class Change:
    """Something else to do in place of an operation."""

    op: Operation
    instead: Function  # instead(the torch function, its arguments, its keywords, the variables)
    # The instructions at which to do it, whenever they are reached. With none, only at `op` itself.
    places: frozenset[Place | None] = frozenset()


def giving(op: Operation, value: Tensor) -> Change:
    """Have an operation give this tensor."""

    def instead(func: Function, args: Any, keywords: Any, variables: Any) -> Any:
        result = func(*args, **keywords)
        made = args[0] if op.name == "setitem" else result
        if op.name == "setitem" or func.__name__.removesuffix("__").endswith("_"):  # in place
            made.copy_(value.reshape(made.shape))
            return result
        return value.reshape(made.shape).clone()

    return Change(op, instead)


class _Changing(TorchFunctionMode):
    def __init__(self, change: Change) -> None:
        super().__init__()
        self.change, self.count = change, 0
        self.made: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op, kwargs = self.change.op, kwargs or {}
        variables: Any = None
        if not self.change.places:
            variables = {} if self.count == op.number else None
        elif func == op.function:
            frame = _caller(sys._getframe(1))
            if (frame.f_code, frame.f_lasti, frame.f_lineno) in self.change.places:
                variables = frame.f_locals
        self.count += 1
        with UNWATCHED() if _is_one_step(types, args, kwargs) else nullcontext():
            if variables is None:
                self.made.append(func(*args, **kwargs))
            else:
                self.made.append(self.change.instead(func, args, kwargs, variables))
        return self.made[-1]


def changed(subject: Subject, args: tuple[Any, ...], change: Change) -> tuple[Outcome, list[Any]]:
    """Return what comes of the call with this change, and the result of each operation."""
    changing = _Changing(change)
    return subject.run(changing, copy(args)), changing.made


class Tensors:
    """`tensor in tensors` says whether one of them holds those numbers, in that order."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.all = [t for t in tensors_in(*values) if is_plain_tensor(t) and not t.is_complex()]
        by_size = defaultdict(list)
        for tensor in self.all:
            by_size[tensor.numel()].append(_flat(tensor))
        self.rows = {size: torch.stack(rows) for size, rows in by_size.items() if size}

    def __contains__(self, value: Any) -> bool:
        if not is_plain_tensor(value) or value.is_complex() or value.numel() not in self.rows:
            return False
        flat = _flat(value)
        return bool((self.rows[len(flat)] - flat).abs().amax(1).min() <= 2e-5 * flat.abs().max())

    def has_multiple_of(self, value: Tensor) -> bool:
        """Scaling early or late, and laying the same numbers out otherwise, are both sound."""
        if value.is_complex() or value.numel() not in self.rows:
            return False
        rows, flat = (t.abs().sort().values for t in (self.rows[value.numel()], _flat(value)))
        gaps = (rows / rows[:, -1:] - flat / flat[-1]).nan_to_num(1.0).abs()
        return bool(gaps.amax(1).min() <= 1e-4)


def _flat(value: Tensor) -> Tensor:
    flat = value.detach().flatten().float()
    # Every way to block a score then looks the same.
    return flat.where(~(flat <= -1e4), -0.123).nan_to_num(0.456, 0.789)


def count_distinct(tensors: Iterable[Tensor]) -> int:
    """Count tensors, taking as one those that differ only in their layout or their scale."""
    distinct: list[Tensor] = []
    for tensor in tensors:
        if not Tensors(distinct).has_multiple_of(tensor):
            distinct.append(tensor)
    return len(distinct)
