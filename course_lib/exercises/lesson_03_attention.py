"""The checks for lesson 03, Attention."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import holds, separate_sequences
from course_lib.checking.testers import examine_tester
from course_lib.exercises.leaks import leak_cases
from course_lib.exercises.lesson_00_tensors import ROWS_ARE_SHARES

# causal_mask

CAUSAL_MASK = Exercise(
    ref.causal_mask,
    points=1,
    hints=(
        "Draw a 3 by 3 grid. Row i is the position that is looking, and column j is the one "
        "looked at. Which squares are allowed?",
        "Entry [i, j] is True when j is at most i: the diagonal and everything below it. You can "
        "compare a column of positions with a row of them, or cut a triangle out of a square.",
        "`.tril()` keeps a matrix's lower triangle, diagonal included. Start from `torch.ones`, "
        "with `dtype=torch.bool`.",
    ),
    cases=lambda draw: [case(n) for n in (3, 1, 2, 5, 8, 70)],
    axes={"return": "n, n"},
)

# attention_weights


def _attention_cases(draw: Draw) -> list[Case]:
    def drawn(batch: tuple[int, ...], tq: int, tk: int, dk: int, dv: int) -> list[Tensor]:
        return [draw.normal(*batch, *shape) for shape in ((tq, dk), (tk, dk), (tk, dv))]

    # Every score is near -60, so a blocked score that is merely very low stands out.
    low_q, low_k, low_v = drawn((), 2, 3, 4, 2)
    low_q[:, 0], low_k[:, 0] = 12.0, -10.0
    return [
        case(
            tensor([[1.0, 0.0], [0.5, 2.0]]),
            tensor([[2.0, 1.0], [0.0, 1.0], [1.0, -1.0]]),
            tensor([[1.0], [10.0], [100.0]]),
            tensor([[True, True, False], [True, True, True]]),
        ),
        case(*drawn((), 3, 3, 3, 3), ref.causal_mask(3)),
        case(*drawn((2,), 4, 4, 3, 5), ref.causal_mask(4)),
        case(*drawn((2,), 3, 5, 6, 4), draw.mask(2, 3, 5)),
        case(*drawn((2, 3), 4, 6, 5, 7), draw.mask(2, 1, 4, 6)),
        case(*drawn((3,), 1, 4, 2, 5), torch.ones(1, 4, dtype=torch.bool), about="a single query"),
        case(
            low_q,
            low_k,
            low_v,
            tensor([[True, False, True], [False, True, True]]),
            about="scores that are all far below 0",
            gradient=False,
        ),
    ]


def _attention_weights_cases(draw: Draw) -> list[Case]:
    return [
        case(*full.args[:2], full.args[3], about=full.about, gradient=full.gradient)
        for full in _attention_cases(draw)
    ]


ATTENTION_WEIGHTS = Exercise(
    ref.attention_weights,
    points=3,
    hints=(
        "There are four steps: score every query against every key, scale the scores, block the "
        "forbidden ones, and share out. What score does softmax turn into a weight of 0?",
        "The scores are `q` times `k` with its last two axes swapped, divided by the square root "
        "of Dk. Where the mask is False, make the score -inf. Softmax comes last.",
        "`k.transpose(-2, -1)` swaps the axes, and `q.shape[-1]` is Dk. "
        "`scores.masked_fill(where, -math.inf)` fills the places that are True in `where`, so it "
        "needs the opposite of the mask: `~mask`.",
    ),
    cases=_attention_weights_cases,
    axes={"q": "..., Tq, Dk", "k": "..., Tk, Dk", "mask": "..., Tq, Tk", "return": "..., Tq, Tk"},
    properties=(
        holds(
            lambda weights, q, k, mask: bool((weights * ~mask).abs().max() < 1e-4),
            "Some keys get weight although the mask is False there. A blocked key must get none "
            "at all. What is its score at the moment that softmax sees it?",
        ),
        ROWS_ARE_SHARES,
        separate_sequences("q"),
    ),
    builtins=("scaled_dot_product_attention",),
)

# attention


def _is_a_mix(result: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> bool:
    blocked = ~mask.unsqueeze(-1)  # (..., Tq, Tk, 1)
    lowest = torch.where(blocked, math.inf, v.unsqueeze(-3)).amin(-2)
    highest = torch.where(blocked, -math.inf, v.unsqueeze(-3)).amax(-2)
    return bool(((lowest - 1e-3 <= result) & (result <= highest + 1e-3)).all())


ATTENTION = Exercise(
    ref.attention,
    points=2,
    hints=(
        "You have already written the hard part. What should a query do with its row of weights?",
        "Each query's result is the sum of the value vectors, each multiplied by its weight. A "
        "weighted sum of rows is a matrix product.",
        "`attention_weights(q, k, mask)` is (..., Tq, Tk), and `v` is (..., Tk, Dv). Multiply "
        "them with `@`, so that the two Tk axes meet.",
    ),
    cases=_attention_cases,
    axes={**ATTENTION_WEIGHTS.axes, "v": "..., Tk, Dv", "return": "..., Tq, Dv"},
    properties=(
        holds(
            _is_a_mix,
            "A query's result should be a weighted average of the values that it may look at, so "
            "it has to lie between the smallest and the largest of them. Yours does not. Does "
            "each row of weights add up to 1, with nothing on a blocked key?",
        ),
        separate_sequences("q"),
    ),
    builtins=("scaled_dot_product_attention",),
)

# sees_future

SEES_FUTURE = Exercise(
    ref.sees_future,
    points=3,
    hints=(
        "You cannot look inside the layer, but you can experiment on it. If you change the input "
        "at position t, which outputs is a causal layer allowed to change?",
        "Run the layer once on `x`. Then, for each position t, change a copy of `x` at t, run the "
        "layer again, and compare the outputs before t. A leak may be at any one position.",
        "For t from 1 to T - 1: take `x.clone()`, add something to `[:, t]`, and compare "
        "`[:, :t]` of the two outputs using `torch.allclose` with `atol=1e-5`. Return True at the "
        "first difference, and False only after the loop.",
    ),
    cases=leak_cases,
    axes={"x": "B, T, D"},
    examine=examine_tester,
)

# Each wrong test below is this one with a single thing changed.


def _leak_test(
    changed: Callable[[int], Iterable[int]] = lambda n: range(1, n),
    compared: Callable[[Tensor, int], Tensor] = lambda difference, t: difference[:, :t],
    tolerance: float = 1e-5,
) -> Callable[..., bool]:
    def test(layer: Callable[[Tensor], Tensor], x: Tensor) -> bool:
        for t in changed(x.shape[1]):
            other = x.clone()
            other[:, t] += 1
            if (compared(layer(other) - layer(x), t).abs() > tolerance).any():
                return True
        return False

    return test


SEES_FUTURE.mistake(
    "always-true",
    "Your test reports a leak in every layer, even the sound ones. Changing the input at position "
    "t may rightly change the output at t and after it. Which outputs are you comparing?",
    _leak_test(compared=lambda difference, t: difference[:, : t + 1]),
    _leak_test(compared=lambda difference, t: difference),
)
SEES_FUTURE.mistake(
    "always-false",
    "Your test never finds a leak, even in attention with no mask. Do the two runs really get "
    "different inputs, and is there anything in the slices that you compare?",
    _leak_test(changed=lambda n: [0]),
)
SEES_FUTURE.mistake(
    "inverted",
    "Your test tells the two kinds of layer apart perfectly, but its answer is the wrong way "
    "round. True should mean that the layer does see the future.",
    lambda layer, x: not _leak_test()(layer, x),
)
SEES_FUTURE.mistake(
    "accuses-own-position",
    "Your test accuses a layer in which each position reads only its own input. That is allowed: "
    "only a later input counts as the future. Does your comparison include a changed position?",
    lambda layer, x: bool((layer(x + 9) - layer(x)).abs().max() < 3),
)
SEES_FUTURE.mistake(
    "accuses-the-past",
    "Your test accuses a layer that reads only earlier positions, which is what a causal layer is "
    "for. After you change position t, do you compare the outputs before t, or those after it?",
    _leak_test(compared=lambda difference, t: difference[:, t + 1 :]),
)
SEES_FUTURE.mistake(
    "accuses-rounding",
    "Your test accuses a causal layer whose outputs wobble by about 1e-6, as real arithmetic "
    "does. The docstring counts differences below 1e-5 as rounding. How close is close enough in "
    "your comparison?",
    _leak_test(tolerance=0.0),
)
SEES_FUTURE.mistake(
    "misses-open-leak",
    "Attention with no mask slipped through, although each of its outputs reads every later "
    "input. How large must a difference be before your test notices, and in how many entries?",
    _leak_test(tolerance=0.9),
)
SEES_FUTURE.mistake(
    "misses-next-token",
    "A layer that looks just one step ahead slipped through. When you change position t, do you "
    "compare the output right before it? And does a difference count whichever its sign?",
    _leak_test(compared=lambda difference, t: difference[:, : t - 1]),
    _leak_test(compared=lambda difference, t: difference[:, :t].relu()),
)
SEES_FUTURE.mistake(
    "misses-middle",
    "A layer that leaks at one position in the middle slipped through. Trying one place is not "
    "enough. Does every position get its turn at being changed, before you return False?",
    _leak_test(changed=lambda n: [n - 1]),
    _leak_test(changed=lambda n: [1]),
)
SEES_FUTURE.mistake(
    "misses-start",
    "A layer in which only the first position looks ahead slipped through. Where does your loop "
    "start, and is position 0 among the outputs that you compare?",
    _leak_test(changed=lambda n: range(2, n)),
)
SEES_FUTURE.mistake(
    "misses-end",
    "A layer that leaks only its last token slipped through. Does your loop get as far as "
    "changing the last position?",
    _leak_test(changed=lambda n: range(1, n - 1)),
)
SEES_FUTURE.mistake(
    "misses-far-leak",
    "A layer that looks three steps ahead slipped through. A change at position t can show at any "
    "earlier output. Do you compare all of them, or only the nearest?",
    _leak_test(compared=lambda difference, t: difference[:, t - 1]),
)
SEES_FUTURE.mistake(
    "misses-one-feature",
    "A layer that leaks in just one of its D features slipped through. Do you change every "
    "feature, and is a difference in any one of them enough?",
    _leak_test(compared=lambda difference, t: difference[:, :t, 0]),
)
SEES_FUTURE.mistake(
    "misses-faint-leak",
    "A faint leak slipped through, and training would soon make it a loud one. Only differences "
    "below 1e-5 are rounding. Is your tolerance larger than that, or your change very small?",
    _leak_test(tolerance=1e-2),
)
