"""The checks for lesson 07, RoPE."""

from collections.abc import Callable

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import causal, holds, separate_rows, separate_sequences
from course_lib.checking.testers import examine_tester
from course_lib.exercises.lesson_04_heads import MULTI_HEAD_ATTENTION, attention_inputs
from course_lib.exercises.rotations import rotation_cases

# rope_frequencies

ROPE_FREQUENCIES = Exercise(
    ref.rope_frequencies,
    points=1,
    hints=(
        "There is one speed for each pair, so Dh / 2 of them. What is the speed of pair 0?",
        "Make a tensor of the pair numbers 0, 1, 2, ... and put it through the formula in one go. "
        "A plain number can be raised to the power of a tensor.",
        "`torch.arange(head_width // 2)` is i. The exponent is -2 times that, divided by "
        "`head_width`; keep all of it inside brackets after `**`.",
    ),
    cases=lambda draw: [case(4, 100.0), case(6, 1000.0), case(2, 50.0), case(16, 10_000.0)],
    axes={"return": "Dh / 2"},
)

# rope


def _rope_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[1.0, 0.0, 2.0, 0.0], [1.0, 2.0, 3.0, 4.0]]), tensor([0.0, 1.0]), 100.0),
        case(draw.normal(3, 6), tensor([2, 3, 4]), 50.0, about="positions that start past 0"),
        case(draw.normal(2, 5, 8), torch.arange(5), 10_000.0),
        case(
            draw.normal(2, 3, 4, 10),
            tensor([7.0, 0.5, 2.25, 31.0]),
            500.0,
            about="positions that are neither whole nor in order",
        ),
        case(draw.normal(2, 2, 2, 4), tensor([3, -2]), 20.0, about="a negative position"),
        case(draw.normal(3, 1, 2), tensor([9]), 10.0, about="a single token and a single pair"),
    ]


ROPE = Exercise(
    ref.rope,
    points=3,
    hints=(
        "Start with one pair (a, b) and one angle: where does the point land? Then you need an "
        "angle for every token and every pair, which is a (T, Dh / 2) table.",
        "The angles are each position times each frequency. Slice out the first and the second "
        "number of every pair. They become a cos - b sin and a sin + b cos. Then put them back "
        "in their places, alternating.",
        "`positions.unsqueeze(-1) * rope_frequencies(...)` is the angles. `x[..., 0::2]` is a, "
        "and `x[..., 1::2]` is b. `torch.stack([new_a, new_b], dim=-1).flatten(-2)` interleaves "
        "the results.",
    ),
    cases=_rope_cases,
    axes={"x": "..., T, Dh", "positions": "T", "return": "..., T, Dh"},
    properties=(
        holds(
            lambda turned, x, *_: torch.allclose(turned.norm(dim=-1), x.norm(dim=-1), rtol=1e-3),
            "Your vectors come out with different lengths from those that went in, and a turn "
            "never changes a length. Do both numbers of a pair use the same angle, and is there "
            "exactly one minus sign between the two formulas?",
        ),
        separate_sequences("x"),
        separate_rows("x"),
    ),
    no_gradient=("positions",),
)

# acts_like_rope

ACTS_LIKE_ROPE = Exercise(
    ref.acts_like_rope,
    points=3,
    hints=(
        "Make up some random queries and keys, and turn each promise into one comparison. Two of "
        "them say that something stays the same, and one says that something changes.",
        "Write a helper that rotates the queries and the keys at given positions and returns all "
        "their dot products. Compare its result for the positions as they are, shifted, and "
        "spread out. Compare each vector's length before and after.",
        "The scores are `rotate(q, at) @ rotate(k, at).T`. Try `positions + 7` and "
        "`positions * 2`. Lengths are `.norm(dim=-1)`. Compare with `torch.allclose` and "
        "`atol=1e-3`; the third promise needs a `not`.",
    ),
    cases=rotation_cases,
    examine=examine_tester,
)


def _close(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, atol=1e-3)


def _rope_test(
    length: Callable[[Tensor, Tensor], bool] = lambda a, b: _close(a.norm(dim=-1), b.norm(dim=-1)),
    shift: Callable[[Tensor, Tensor], bool] = _close,
    spread: Callable[[Tensor, Tensor], bool] = lambda a, b: not _close(a, b),
) -> Callable[..., bool]:
    """A sound test, of which each wrong one below changes a single comparison."""

    def test(rotate: Callable[[Tensor, Tensor], Tensor]) -> bool:
        q, k, at = torch.randn(6, 8), torch.randn(6, 8), torch.arange(6.0)
        plain, shifted, apart = (rotate(q, p) @ rotate(k, p).T for p in (at, at + 7, at * 2))
        return length(rotate(q, at), q) and shift(plain, shifted) and spread(plain, apart)

    return test


ACTS_LIKE_ROPE.mistake(
    "always-true",
    "Your test approves of everything, even a function that does nothing at all. It should "
    "return True only if all three promises hold. Are they joined by `and`?",
    lambda rotate: True,
)
ACTS_LIKE_ROPE.mistake(
    "always-false",
    "Your test rejects everything, even real RoPE. Print each of your three results for your own "
    "`rope` to see which fails. Are the same vectors used on both sides of each comparison, are "
    "queries and keys both turned, and do you allow 1e-3 for rounding?",
    _rope_test(shift=lambda a, b: False),
)
ACTS_LIKE_ROPE.mistake(
    "inverted",
    "Your test tells the two kinds apart perfectly, but its answer is the wrong way round. True "
    "should mean that all three promises hold.",
    lambda rotate: not _rope_test()(rotate),
)
ACTS_LIKE_ROPE.mistake(
    "accuses-rope",
    "Your test rejects real RoPE. Two promises say that something stays the same, to within 1e-3, "
    "and the third says that something changes. Is each comparison the right way round, and does "
    "it allow for rounding?",
    _rope_test(spread=_close),
)
ACTS_LIKE_ROPE.mistake(
    "accuses-other-rope",
    "Your test rejects a rotation that keeps all three promises, although its speeds or its "
    "direction differ from yours. Are you testing the promises, or comparing with one known RoPE?",
    lambda rotate: _close(
        rotate(torch.eye(8), torch.arange(8)), ref.rope(torch.eye(8), torch.arange(8), 10_000.0)
    ),
)
ACTS_LIKE_ROPE.mistake(
    "accuses-rounding",
    "Your test rejects a sound RoPE whose results wobble in the sixth decimal place. The "
    "docstring counts differences below 1e-3 as rounding. What tolerance do you compare with?",
    _rope_test(shift=lambda a, b: bool((a - b).abs().max() < 5e-6)),
)
ACTS_LIKE_ROPE.mistake(
    "misses-length",
    "A rotation that changes the length of every vector slipped through, against promise 1. Do "
    "you compare lengths before and after, and notice both longer and shorter?",
    _rope_test(length=lambda a, b: True),
    _rope_test(length=lambda a, b: bool((a.norm(dim=-1) - b.norm(dim=-1)).max() < 1e-3)),
)
ACTS_LIKE_ROPE.mistake(
    "misses-each-length",
    "A rotation that lengthens some vectors and shortens others slipped through. Promise 1 is "
    "about each vector. Do you measure one length for each row, or one for the whole tensor?",
    _rope_test(length=lambda a, b: _close(a.norm(), b.norm())),
)
ACTS_LIKE_ROPE.mistake(
    "misses-shift",
    "A rotation whose scores change when every position is shifted slipped through, against "
    "promise 2. Do you compare scores between tokens at different positions, before and after a "
    "shift? A query and a key at the same position cannot show it.",
    _rope_test(shift=lambda a, b: True),
)
ACTS_LIKE_ROPE.mistake(
    "misses-distance",
    "A function that does nothing slipped through. It keeps promises 1 and 2 perfectly, and that "
    "is why there is a third. Do you move the same tokens further apart, and require some score "
    "to change?",
    _rope_test(spread=lambda a, b: True),
)
ACTS_LIKE_ROPE.mistake(
    "misses-fixed-turn",
    "A function that turns every token by the same angle slipped through. It changes the vectors, "
    "but no score. Does your test of promise 3 compare scores, and allow for rounding?",
    lambda rotate: (
        _rope_test(spread=lambda a, b: True)(rotate)
        and not _close(rotate(torch.eye(8), torch.arange(8)), torch.eye(8))
    ),
)
ACTS_LIKE_ROPE.mistake(
    "misses-small-change",
    "A rotation that stretches vectors by 2% slipped through. Only differences below 1e-3 are "
    "rounding. Is your tolerance larger than that?",
    _rope_test(length=lambda a, b: torch.allclose(a.norm(dim=-1), b.norm(dim=-1), atol=0.12)),
)

# rope_attention


def _rope_attention_cases(draw: Draw) -> list[Case]:
    return [
        case(*attention_inputs(draw, 1, 3, 8), 2, 20.0),
        case(*attention_inputs(draw, 2, 5, 12), 3, 100.0),
        case(*attention_inputs(draw, 3, 4, 6), 1, 10_000.0, about="a single head"),
        case(*attention_inputs(draw, 2, 1, 8), 4, 50.0, about="a single token"),
    ]


ROPE_ATTENTION = Exercise(
    ref.rope_attention,
    points=2,
    hints=(
        "Start from your `multi_head_attention`. Position should change who attends to whom, and "
        "not what is passed along. Which of q, k and v decide the first?",
        "Turn the queries and the keys after they have been split into heads, and before they "
        "are scored. Leave the values alone.",
        "The positions are `torch.arange(x.shape[1])`. The queries become "
        "`rope(split_heads(x @ w_q, n_heads), positions, base)`, and the keys likewise.",
    ),
    cases=_rope_attention_cases,
    axes=MULTI_HEAD_ATTENTION.axes,
    properties=(separate_sequences("x"), causal("x")),
)
