"""Finding out why a learner's test is wrong, from the calls and comparisons that it makes.

Each finding rests on one thing that the test does, so it holds whatever other slips there are.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Mistake
from course_lib.checking.exercise import Function
from course_lib.checking.running import Answer
from course_lib.diagnose.operations import Operation, Run, Subject, leading_to

ROUNDING, PLAIN = 1e-4, 1e-2  # a difference below the first is rounding, above the second is not


@dataclass(frozen=True)
class Watched:
    said: bool | None  # None if it stopped with an error
    calls: list[tuple[Tensor, ...]]  # what the candidate was handed
    comparisons: list[tuple[Operation, float]]  # with how far apart the two sides were


def _watch(answer: Answer, candidate: Function, *args: Any) -> Watched:
    calls = []

    def logged(*given: Any, **keywords: Any) -> Tensor:
        tensors = tuple(torch.as_tensor(value) for value in (*given, *keywords.values()))
        calls.append(tuple(tensor.detach().clone() for tensor in tensors))
        return candidate(*tensors)

    run = Run(Subject(answer.call_on, {}, {}), answer.exercise.named((logged, *args)))
    gaps = [(op, _gap(op)) for op in run.operations if op.own and not op.error]
    said = None if run.outcome.error else bool(run.outcome.value)
    return Watched(said, calls, [(op, gap) for op, gap in gaps if gap is not None])


def _gap(op: Operation) -> float | None:
    """Measure what a comparison is about: `allclose(a, b)`, say, or `difference < 1e-3`."""
    a, b, *_ = (*op.args, None, None)
    if not (isinstance(a, Tensor) and a.is_floating_point() and a.numel()):
        return None
    if op.name in ("allclose", "isclose", "equal", "eq", "ne") and isinstance(b, Tensor):
        return float((a - b).abs().max()) if op.name != "equal" or a.shape == b.shape else None
    if op.name == "sub":  # on its way to a comparison of plain numbers, which cannot be watched
        of_outputs = isinstance(b, Tensor) and not all(step.own for step in leading_to([op]))
        return float(op.result.abs().max()) if of_outputs else None
    is_tolerance = isinstance(b, int | float) and 0 <= b <= PLAIN
    return float(a.abs().max()) if op.name in ("lt", "le", "gt", "ge") and is_tolerance else None


def _finds_a_difference(op: Operation) -> bool:
    if op.name == "sub":
        return False
    result = torch.as_tensor(op.result)
    return bool(result.any() if op.name in ("gt", "ge", "ne") else not result.all())


def _found(id: str, message: str, op: Operation | None = None) -> Mistake:
    return Mistake(id, f"{message}\n{op.line}" if op else message, ())


# sees_future


def watch_leak_test(answer: Answer, case: Case, accuses: bool) -> Mistake | None:
    x = case.args[1]
    still = _watch(answer, lambda x: 0 * x.nan_to_num(), x)
    if op := next((op for op, gap in still.comparisons if gap > PLAIN), None):
        return _found(
            "compares-with-input",
            "On a layer whose output is always 0, your test still finds a difference. So one side "
            "of this comparison is not an output of the layer. Both should be: one from before "
            "the change, and one from after it.",
            op,
        )
    if still.said and len(still.calls) > 1:
        return _found(
            "condition-inverted",
            "Your condition is the wrong way round. Your test reports a leak even in a layer "
            "whose output never changes, so it says True when the two outputs are the same. A "
            "leak is when they differ. Is a `not` missing, or is there one too many?",
            next((op for op, _ in reversed(still.comparisons) if op.name != "sub"), None),
        )
    inputs = [given for given, *_ in still.calls if given.shape == x.shape]
    changes = [(given != x).any(-1).any(0) for given in inputs]  # (T,) for each call
    if accuses and _changes_pile_up(answer, x, inputs):
        return _found(
            "changes-pile-up",
            "Your changes pile up: when you change one position, the changes to the earlier ones "
            "are still there. Then the earlier outputs differ even in a sound layer. Each turn of "
            "the loop needs a fresh copy of `x`. Where is your `clone()`?",
        )
    tried = torch.stack(changes).any(0)[1:] if changes else None
    whole = still.said is False and len(inputs) == len(still.calls) and still.comparisons
    # If it catches some leaks, then those that it misses say as much.
    blind = accuses or not _watch(answer, _peeking(slice(None)), x).said
    if whole and blind and tried is not None and 2 * tried.sum() <= len(tried):
        places = ", ".join(str(t + 1) for t in range(len(tried)) if tried[t])
        what = f"changes only position {places}" if places else "changes no position after 0"
        return _found(
            "few-positions-changed",
            f"On an `x` with positions 0 to {len(tried)}, your test {what} before it calls the "
            "layer. A leak may be at any one position, so each needs its turn. What does your "
            "loop count, and which tensor goes into the layer?",
        )
    if whole and tried is not None and tried.all() and not accuses:
        everywhere, once = (_watch(answer, _peeking(at), x).said for at in (slice(None), 2))
        if everywhere and once is False:
            return _found(
                "one-leak-not-enough",
                "Every position gets its turn, and your test catches a layer that leaks at all of "
                "them. But it misses one that leaks at a single position. One difference anywhere "
                "is enough. Can a later turn overwrite what an earlier one found, or do you ask "
                "for `all` where `any` is meant?",
            )
    return None


def _peeking(at: int | slice) -> Function:
    """Make a layer in which these positions add the next token."""

    def layer(x: Tensor) -> Tensor:
        ahead = torch.zeros_like(x[:, 1:])
        ahead[:, at] = x[:, 1:][:, at]
        return x + torch.cat([ahead, torch.zeros_like(x[:, :1])], 1)

    return layer


def _changes_pile_up(answer: Answer, x: Tensor, inputs: list[Tensor]) -> bool:
    """If they do, the test stops accusing a sound layer that takes the older changes back."""
    inputs = [given for given in inputs if (given != x).any()]
    if not any(((a != x) & (a == b)).any() and (a != b).any() for a, b in pairwise(inputs)):
        return False
    latest = [x]

    def forgetting(given: Tensor) -> Tensor:
        fresh = given.where(given != latest[0], x)
        latest[0] = given.clone() if (given != x).any() else latest[0]
        return fresh.tanh()

    return _watch(answer, forgetting, x).said is False


# acts_like_rope


def watch_rope_test(answer: Answer, case: Case, accuses: bool) -> Mistake | None:
    # No length and no score depends on the positions here, so a sound test finds no difference.
    fixed = _watch(answer, lambda x, at: ref.rope(x.float(), 0 * at + 1, 50.0))
    real = _watch(answer, case.args[0])
    if accuses and (op := next((op for op, gap in fixed.comparisons if gap > PLAIN), None)):
        return _found(
            "compares-unlike-things",
            "When every token gets the same turn, no length and no score changes. Yet this "
            "comparison finds a difference, so its two sides do not measure the same thing. Are "
            "they made from the same vectors, is each length taken along the last axis, and are "
            "the queries and the keys both turned?",
            op,
        )
    wobbles = (op for op, gap in real.comparisons if 0 < gap < ROUNDING and _finds_a_difference(op))
    if accuses and (op := next(wobbles, None)):
        return _found(
            "accuses-rounding",
            "On real RoPE, this comparison takes rounding for a difference. The docstring counts "
            "anything below 1e-3 as rounding. What tolerance does it use?",
            op,
        )
    shifts, spreads = _moves(fixed.calls)
    if accuses and any(count == 1 for count in shifts[1:]) and min([shifts[0], *spreads]) > 1:
        return _found(
            "shifts-one-side",
            "You turn only one of the queries and the keys to the shifted positions. Promise 2 is "
            "that the scores stay the same when both move together. If only one moves, the "
            "distances change, and the turned vectors themselves always do.",
        )
    if not real.comparisons or real.said is None:
        return None
    if any(gap > PLAIN for _, gap in real.comparisons):
        lines = {op.line for op, gap in real.comparisons if gap > PLAIN}
        last_only = lines == {real.comparisons[-1][0].line}
        if not real.said and last_only and len(real.calls) >= len(fixed.calls) and spreads:
            return _found(
                "third-promise-misjudged",
                "On real RoPE, your last comparison sees the scores change when the tokens move "
                "apart, as they should, and yet your test says False. Promise 3 holds if some "
                "score changes: not none of them, and not all. Is a `not` missing?",
                real.comparisons[-1][0],
            )
    elif _moves(real.calls)[1]:
        return _found(
            "own-position-only",
            "You move the tokens further apart, but on real RoPE none of your comparisons sees a "
            "difference. A query and a key at the same position always score the same. Do you "
            "score every query against every key, and compare those scores?",
        )
    elif len(shifts) > 2 and not spreads:
        return _found(
            "shifts-for-spreads",
            "Your test only ever adds the same number to every position. However large that "
            "number is, the gaps between the tokens stay as they are. For promise 3, the gaps "
            "have to grow.",
        )
    return None


def _moves(calls: list[tuple[Tensor, ...]]) -> tuple[list[int], list[int]]:
    """Count the tensors turned at each set of positions: those spaced as the first, and others."""
    turned: dict[tuple[float, ...], set[float]] = {}
    for x, at in calls:
        turned.setdefault(tuple(at.flatten().tolist()), set()).add(float(x.sum()))
    gaps = [[round(b - a, 3) for a, b in pairwise(at)] for at in turned]
    counts = [(len(seen), gap == gaps[0]) for seen, gap in zip(turned.values(), gaps, strict=True)]
    return [n for n, same in counts if same] or [0], [n for n, same in counts if not same]
