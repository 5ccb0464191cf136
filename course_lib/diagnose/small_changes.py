"""The small changes that can be made to one torch operation, and what each would mean.

A message gives the kind of change, and never the change itself.
"""

import math
import operator
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from course_lib.checking.exercise import Function
from course_lib.diagnose.operations import Operation

# Likeliest first. Each completes "Your function becomes right when ...".
KINDS = {
    "view-needs-reshape": "this line uses `.reshape` in place of `.view`, which only works while "
    "a tensor's numbers lie in order in memory.",
    "keepdim-missing": "a sum, mean or maximum on this line keeps its axis, so that it lines up "
    "with the rows that it came from. What does `keepdim=True` do to its shape?",
    "wrong-axis": "one operation on this line works along another axis. Print the shape of what "
    "it is given: which axis holds what you mean, however many axes there are?",
    "true-and-false-swapped": "True and False change places in a mask or a condition on this "
    "line. What does True mean there, and what does the step do where it finds True?",
    "wrong-function": "`{name}` on this line is exchanged for another function. Compare what it "
    "does with what the docstring asks for.",
    "wrong-operator": "one operator on this line is exchanged for another. Compare each `+`, `-`, "
    "`*`, `/`, `@`, `**` and comparison with the formula.",
    "wrong-way-round": "a tensor on this line has two of its axes exchanged. Print each shape: is "
    "there a transpose too many or too few, and do the axes that should meet really meet?",
    "operands-swapped": "two things on this line change places. Which belongs first?",
    "results-swapped": "the two results of `{name}` on this line change places. Which does it "
    "give first?",
    "arguments-out-of-order": "two arguments of `{name}` on this line change places. Compare the "
    "call with its `def` line, one argument at a time.",
    "wrong-subscripts": "`einsum` on this line has other letters. Write each tensor's axes beside "
    "its letters: which is summed over, and which are kept, in what order?",
    "wrong-index": "an index or a slice on this line picks other entries. Which axis does it act "
    "on, and where should it start and stop?",
    "step-too-many": "one operation on this line, `{name}`, is left out. Does the formula have "
    "it, and has an earlier step done it already?",
    "wrong-variable": "one operation on this line is given another of your variables. Does each "
    "name there hold what you think it does?",
    "wrong-size": "a size on this line is read from another axis, or from another tensor. Which "
    "axis of which argument has the size that you mean?",
    "one-hot-length": "`one_hot` on this line makes vectors of another length. They need a place "
    "for every token, and with no `num_classes` it counts only up to the largest id that it sees.",
    "wrong-range": "the `range` on this line counts to another place. How many turns should the "
    "loop take, and which should be the first and the last?",
    "wrong-number": "a number that this line uses, here {number}, is exchanged for another. "
    "Where does it come from, and is it what the formula has there?",
    "wrong-sign": "something on this line has the opposite sign. Look for a minus too many or "
    "too few.",
    "axis-missing": "a tensor on this line is given one more axis, of size 1, so that it lines up "
    "with the other. Print both shapes, and compare them from the right.",
    "step-missing": "what this line divides by goes through one more step first. Compare it with "
    "the formula.",
}
_OPERATORS: dict[str, tuple[Function, ...]] = {
    "add": (operator.sub, operator.mul),
    "sub": (operator.add, operator.truediv),
    "mul": (operator.add, operator.truediv, operator.matmul, operator.pow),
    "div": (operator.mul, operator.sub),
    "rdiv": (operator.mul,),
    "floordiv": (operator.truediv,),
    "pow": (operator.mul,),
    "matmul": (operator.mul,),
    "lt": (operator.le, operator.ge),
    "le": (operator.lt, operator.ge),
    "gt": (operator.ge, operator.le),
    "ge": (operator.gt, operator.le),
}
CURVES = {"relu", "gelu", "tanh", "sigmoid", "silu", "elu", "leaky_relu", "softplus", "mish"}
_MIXED_UP = [
    ("sum", "mean"),
    ("sin", "cos"),
    ("tril", "triu"),
    ("cat", "stack"),
    ("std", "var"),
    ("sqrt", "rsqrt"),
    ("any", "all"),
    ("max", "min", "argmax"),
    ("amax", "amin"),
    ("log", "log2", "log10"),
    ("softmax", "log_softmax"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
]
_POOLS = {"sum", "mean", "var", "std", "max", "min", "amax", "amin", "norm", "logsumexp"}
_ALONG_AN_AXIS = _POOLS | {"softmax", "log_softmax", "gather", "unsqueeze", "squeeze", "cat"}
_ALONG_AN_AXIS |= {"stack", "flatten", "unflatten", "cumsum", "flip", "normalize", "index_select"}
_PRODUCTS = {"matmul", "linear", "mm", "bmm", "einsum", "masked_fill", "cross_entropy"}
_SIZES = {"view", "reshape", "permute", "expand", "repeat", "ones", "zeros", "transpose"}
_TWO_RESULTS = {"var_mean", "std_mean", "chunk", "split", "unbind"}
_ARITHMETIC = {"add", "sub", "mul", "div", "pow", "rpow"}

Found = Iterator[tuple[str, Function]]


def small_changes(op: Operation, given: dict[str, Any]) -> Found:
    """Yield each kind, with instead(the function, its arguments, its keywords, the variables).

    `given` are the answer's arguments, by their paths. They count as variables too.
    """
    name, args = op.name, op.args
    variables = op.variables | given
    if name in ("shape", "size", "len"):
        yield from (("wrong-size", read) for read in _other_sizes(op, given))
        return
    if not op.is_torch:
        yield from _other_arguments(op, variables)
        return
    if name == "view":
        yield "view-needs-reshape", lambda f, a, k, held: a[0].reshape(*a[1:])
    yield from _axes(op)
    yield from _functions(op)
    for other in _OPERATORS.get(name, ()):
        yield "wrong-operator", lambda f, a, k, held, other=other: other(*a)
    if name in ("sub", "div", "pow", "rpow", "matmul", "embedding", "outer"):
        yield "operands-swapped", lambda f, a, k, held: f(a[1], a[0], *a[2:], **k)
    if name in ("cat", "stack"):
        yield "operands-swapped", _put(0, lambda items, held: items[::-1])
    if name == "einsum" and isinstance(args[0], str):
        for text in _other_subscripts(args[0].replace(" ", "")):
            yield "wrong-subscripts", _put(0, lambda old, held, text=text: text)
    if name in ("getitem", "setitem"):
        yield from (("wrong-index", _put(1, index)) for index in _other_indices(args[1]))
        yield from (("wrong-variable", _put(1, index)) for index in _other_counters(op))
    if isinstance(op.result, tuple) and len(op.result) == 2 and name in _TWO_RESULTS:
        yield "results-swapped", lambda f, a, k, held: tuple(f(*a, **k))[::-1]
    if name == "one_hot":
        for path in [path for path, value in given.items() if type(value) is int]:
            yield "one-hot-length", lambda f, a, k, held, path=path: f(a[0], held[path])
    if name in _SIZES:
        yield from _sizes(op)
    if isinstance(op.result, bool):
        yield "true-and-false-swapped", lambda f, a, k, held: not f(*a, **k)
    if name in _ARITHMETIC | {"mean", "sum"}:
        yield "wrong-sign", lambda f, a, k, held: -f(*a, **k)
    for key, arg in _arguments(op):
        if isinstance(arg, Tensor):
            yield from _tensors(op, key, arg, variables)
        elif type(arg) in (int, float) and name not in _ALONG_AN_AXIS | _SIZES:
            for number in _other_numbers(name, arg, given):
                yield f"wrong-number {arg:.4g}", _put(key, number)
    for i, arg in enumerate(args[: 2 if name in _ARITHMETIC else 1]):
        if isinstance(arg, Tensor) and isinstance(op.result, Tensor):
            yield "step-too-many", lambda f, a, k, held, i=i: a[i]


def _arguments(op: Operation) -> list[tuple[int | str, Any]]:
    return [*enumerate(op.args), *op.keywords.items()]


def _put(key: int | str, new: Function) -> Function:
    """Replace one argument by new(the old one, the variables)."""
    if isinstance(key, str):
        return lambda f, a, k, held: f(*a, **k | {key: new(k[key], held)})
    return lambda f, a, k, held: f(*a[:key], new(a[key], held), *a[key + 1 :], **k)


def _other_sizes(op: Operation, given: dict[str, Any]) -> Iterator[Function]:
    if op.name != "shape" and isinstance(op.result, int):
        for axis in (-1, -2, 0, 1, 2):
            yield lambda f, a, k, held, axis=axis: a[0].shape[axis]
        yield lambda f, a, k, held: a[0].numel()
    for pair in ((0, -1), (-2, -1), (0, 1), (1, 2)):
        yield _put(0, lambda old, held, pair=pair: old.transpose(*pair))
    for path in [path for path, value in given.items() if isinstance(value, Tensor)][:4]:
        yield _put(0, lambda old, held, path=path: held[path])


def _other_arguments(op: Operation, variables: dict[str, Any]) -> Found:
    """For a call to `range`, or to an earlier exercise."""

    def swapped(f: Function, a: Any, k: Any, i: int, j: int) -> Any:
        return f(*(a[{i: j, j: i}.get(n, n)] for n in range(len(a))), **k)

    for i, j in combinations(range(len(op.args)), 2) if op.name != "range" else ():
        yield "arguments-out-of-order", lambda f, a, k, held, i=i, j=j: swapped(f, a, k, i, j)
    for key, arg in _arguments(op):
        if isinstance(arg, Tensor):
            yield from _tensors(op, key, arg, variables)
        elif type(arg) in (int, float):
            kind = "wrong-range" if op.name == "range" else f"wrong-number {arg:.4g}"
            for by in (-1, 1) if isinstance(arg, int) else ():
                yield kind, _put(key, lambda old, held, by=by: old + by)
            for name, value in variables.items():
                if type(value) is type(arg):
                    yield kind, _put(key, lambda old, held, name=name: held[name])
    if op.name != "range":
        yield "step-too-many", lambda f, a, k, held: a[0]


def _axes(op: Operation) -> Found:
    name, keywords = op.name, op.keywords
    if name in _POOLS and not keywords.get("keepdim"):
        yield "keepdim-missing", lambda f, a, k, held: f(*a, **k | {"keepdim": True})
    if name in ("T", "t") or (name == "transpose" and op.args[0].ndim > 1):
        yield "wrong-axis", lambda f, a, k, held: a[0].mT
    place = 2 if name == "repeat_interleave" else 1
    for axis in (-1, -2, 0, 1, 2) if name in _ALONG_AN_AXIS | {"repeat_interleave"} else ():
        if key := next((key for key in ("dim", "axis", "start_dim") if key in keywords), None):
            yield "wrong-axis", _put(key, lambda old, held, axis=axis: axis)
        elif len(op.args) > place:
            yield "wrong-axis", _put(place, lambda old, held, axis=axis: axis)
        else:
            more = {"dim": axis} | ({"keepdim": True} if name in _POOLS else {})
            yield "wrong-axis", lambda f, a, k, held, more=more: _values(f(*a, **k | more))


def _values(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _functions(op: Operation) -> Found:
    name = op.name
    others = [other for group in _MIXED_UP if name in group for other in group if other != name]
    for f in (getattr(torch, other) for other in others):
        yield "wrong-function", lambda _, a, k, held, f=f: f(*a, **_plain(k))
    for f in (torch.relu, torch.nn.functional.silu) if name in CURVES else ():
        yield "wrong-function", lambda _, a, k, held, f=f: f(a[0])
    if name in ("mm", "bmm", "dot"):
        yield "wrong-function", lambda f, a, k, held: a[0] @ a[1]
    if name == "equal":
        yield "wrong-function", lambda f, a, k, held: torch.allclose(a[0], a[1], atol=1e-3)
    if name == "repeat":
        yield "wrong-function", lambda f, a, k, held: a[0].repeat_interleave(max(a[1:]), 1)


def _plain(keywords: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if not key.startswith("_")}


def _sizes(op: Operation) -> Found:
    start = int(isinstance(op.args[0], Tensor)) if op.args else 0

    def sizes_of(args: tuple[Any, ...]) -> list[Any]:
        return list(args[start] if isinstance(args[start], list | tuple) else args[start:])

    def swapped(f: Function, a: Any, k: Any, i: int, j: int) -> Any:
        sizes = sizes_of(a)
        sizes[i], sizes[j] = sizes[j], sizes[i]
        return f(*a[:start], sizes, **k)

    if op.name == "transpose":
        for pair in combinations(range(op.args[0].ndim), 2):
            yield "wrong-axis", lambda f, a, k, held, pair=pair: a[0].transpose(*pair)
    elif len(op.args) > start:
        kind = "wrong-axis" if op.name == "permute" else "operands-swapped"
        for i, j in combinations(range(len(sizes_of(op.args))), 2):
            yield kind, lambda f, a, k, held, i=i, j=j: swapped(f, a, k, i, j)
        for i, size in enumerate(sizes_of(op.args) if op.name in ("view", "reshape") else ()):
            yield (
                f"wrong-number {size}",
                lambda f, a, k, held, i=i: f(
                    a[0], [-1 if n == i else size for n, size in enumerate(sizes_of(a))]
                ),
            )


def _other_subscripts(text: str) -> Iterator[str]:
    places = [i for i, letter in enumerate(text) if letter.isalpha()]
    for i, j in combinations(places, 2):
        if text[i : j + 1].isalpha():
            yield f"{text[:i]}{text[j]}{text[i + 1 : j]}{text[i]}{text[j + 1 :]}"
    yield from (text + letter for letter in sorted({text[i] for i in places}))
    for i in places:
        for letter in sorted({text[j] for j in places} - {text[i]}):
            yield f"{text[:i]}{letter}{text[i + 1 :]}"


def _items(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _at(i: int, new: Function) -> Function:
    """Replace one item of an index by new(the old one, the variables)."""
    return lambda old, held: (*_items(old)[:i], new(_items(old)[i], held), *_items(old)[i + 1 :])


def _other_indices(example: Any) -> Iterator[Function]:
    yield lambda index, held: (..., *(i for i in _items(index) if not _takes_all(i)))
    yield lambda index, held: tuple(i for i in _items(index) if not _takes_all(i))
    yield lambda index, held: (*_items(index)[:-2], *_items(index)[:-3:-1])
    for i, item in enumerate(_items(example)):
        for by in (-1, 1):
            if isinstance(item, slice):
                yield _at(i, lambda s, held, by=by: slice((s.start or 0) + by, s.stop, s.step))
                yield _at(i, lambda s, _, by=by: slice(s.start, (s.stop or 0) + by or None, s.step))
            elif type(item) is int:
                yield _at(i, lambda n, held, by=by: n + by)
        if isinstance(item, slice) and item.start and item.stop:  # piece h starts at h * its size
            yield _at(i, lambda s, _: slice(s.start * (n := s.stop - s.start), (s.start + 1) * n))


def _other_counters(op: Operation) -> Iterator[Function]:
    for i, item in enumerate(_items(op.args[1])):
        for name, value in op.variables.items():
            if type(item) is type(value) is int:
                yield _at(i, lambda old, held, name=name: held[name])


def _takes_all(item: Any) -> bool:
    return item is ... or (isinstance(item, slice) and item == slice(None))


def _other_numbers(name: str, number: float, given: dict[str, Any]) -> Iterator[Function]:
    if name in ("masked_fill", "where", "full", "full_like", "setitem"):
        yield lambda old, held: -math.inf
    elif name not in _ARITHMETIC and isinstance(number, int):
        yield from (lambda old, held, by=by: old + by for by in (-1, 1))
    elif name in ("allclose", "isclose", "gt", "lt", "ge", "le"):
        yield from (lambda old, held, n=n: n for n in (1e-5, 1e-3))
    else:
        yield from (lambda old, held, f=f: f(old) for f in _NEAR_MISSES)
    powers = {"mul": (1, -0.5, -1), "div": (1, 0.5), "getitem": ()}.get(name, (1,))
    for path, value in given.items():
        for power in powers if type(value) is int else powers[:1] * (type(value) is float):
            yield lambda old, held, path=path, power=power: held[path] ** power


_NEAR_MISSES: tuple[Function, ...] = (
    operator.neg,
    lambda n: 1 / n,
    lambda n: n**0.5,
    lambda n: n * 2,
    lambda n: n / 2,
    lambda n: n + 1,
    lambda n: n - 1,
)


def _tensors(op: Operation, key: int | str, arg: Tensor, variables: dict[str, Any]) -> Found:
    if arg.dtype == torch.bool and op.name not in _SIZES | {"invert", "getitem", "unsqueeze"}:
        yield "true-and-false-swapped", _put(key, lambda old, held: ~old)
    if op.name in _PRODUCTS and arg.ndim > 1:
        yield "wrong-way-round", _put(key, lambda old, held: old.mT)
    if op.name in ("view", "reshape", "flatten") and arg.ndim > 3:
        yield "wrong-way-round", _put(key, lambda old, held: old.transpose(1, 2).contiguous())
    if op.name in ("exp", "sigmoid", "rpow") and key == 0:
        yield "wrong-sign", _put(key, lambda old, held: -old)
    if op.name in _ARITHMETIC | {"gather", "le", "lt", "ge", "gt"} and len(op.args) > 1:
        yield "axis-missing", _put(key, lambda old, held: old.unsqueeze(-1))
    if op.name == "div" and key == 1:
        yield "step-missing", _put(key, lambda old, held: old.sqrt())
    makes_a_tensor = op.error or (isinstance(op.result, Tensor) and op.name != "setitem")
    for variable, value in variables.items() if makes_a_tensor else ():
        alike = isinstance(value, Tensor) and value.dtype == arg.dtype
        if alike and (value.shape == arg.shape or op.error):
            yield "wrong-variable", _put(key, lambda old, held, name=variable: held[name])
