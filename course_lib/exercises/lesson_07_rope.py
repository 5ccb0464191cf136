"""Lesson 07, RoPE."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import causal, holds, separate_rows, separate_sequences
from course_lib.checking.running import Answer
from course_lib.checking.values import same
from course_lib.checking.verdict import Verdict, refuse
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.broken_rotations import fainter_rotations, rotation_cases
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.judge_testers import examine_tester
from course_lib.exercises.lesson_04_heads import (
    MULTI_HEAD_ATTENTION,
    add_head_mistakes,
    low_score_case,
)
from course_lib.exercises.lesson_06_normalisation import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_weights import attention_inputs
from course_lib.exercises.watch_testers import watch_rope_test
from course_lib.shape_trace import Step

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
    downstream=downstream.rope_frequencies,
    axes={"return": "Dh / 2"},
)


def _speeds(formula: Function) -> Function:
    """Make an answer from formula(i, Dh, base)."""
    return lambda width, base: formula(torch.arange(width // 2), width, base)


ROPE_FREQUENCIES.mistake(
    "frequencies-grow",
    "Your later pairs turn faster and faster. They should turn more slowly, so that some pairs "
    "can tell long distances apart. Check the sign of the exponent, and whether you multiply or "
    "divide by the result.",
    _speeds(lambda i, width, base: base ** (2 * i / width)),
)
ROPE_FREQUENCIES.mistake(
    "exponent-halved",
    "Your speeds fall off too slowly: the exponent is half of what it should be. For pair i it "
    "has 2i on top, and the whole head width below.",
    _speeds(lambda i, width, base: base ** (-i / width)),
)
ROPE_FREQUENCIES.mistake(
    "exponent-doubled",
    "Your speeds fall off too quickly: the exponent is twice what it should be. If you count 0, "
    "2, 4, ... or divide by the number of pairs, the factor of 2 is already there.",
    _speeds(lambda i, width, base: base ** (-4 * i / width)),
)
ROPE_FREQUENCIES.mistake(
    "pairs-counted-from-one",
    "Your first pair does not turn by 1 radian for each position. Pairs are counted from 0.",
    _speeds(lambda i, width, base: base ** (-2 * (i + 1) / width)),
    _speeds(lambda i, width, base: base ** (-(2 * i + 1) / width)),
)
ROPE_FREQUENCIES.mistake(
    "exponent-not-divided",
    "The exponent is not divided by Dh, so your speeds collapse towards 0. `**` is worked out "
    "before `*` and `/`: is the whole exponent in brackets?",
    _speeds(lambda i, width, base: base ** (-2.0 * i)),
    _speeds(lambda i, width, base: base ** (-1.0 * i)),
    _speeds(lambda i, width, base: base ** (-2.0 * i) / width),
    _speeds(lambda i, width, base: base**-2 * i / width),
)
ROPE_FREQUENCIES.mistake(
    "exponent-rounded",
    "Your exponent is rounded to a whole number, so several pairs share a speed. `//` rounds "
    "down, and `/` does not.",
    _speeds(lambda i, width, base: base ** (-2 * i // width)),
    _speeds(lambda i, width, base: base ** -(2 * i // width)),
)
ROPE_FREQUENCIES.mistake(
    "frequencies-reversed",
    "Your speeds are right, but the slowest comes first. Pair 0 should be the fastest.",
    lambda width, base: ref.rope_frequencies(width, base).flip(0),
)
ROPE_FREQUENCIES.mistake(
    "one-frequency-per-number",
    "You give a speed to each of the Dh numbers. The two numbers of a pair turn together, so "
    "there are half as many speeds.",
    lambda width, base: base ** (-2 * torch.arange(width) / width),
    lambda width, base: base ** (-torch.arange(width) / width),
    lambda width, base: ref.rope_frequencies(width, base).repeat_interleave(2),
)
ROPE_FREQUENCIES.mistake(
    "power-miswritten",
    "Your speeds are not powers of the base. The base goes at the bottom of the power, and the "
    "rest is its exponent. In Python a power is `**`.",
    _speeds(lambda i, width, base: base * (-2 * i / width)),
    _speeds(lambda i, width, base: (-2 * i / width).exp()),
    _speeds(lambda i, width, base: -(base ** (2 * i / width))),
)
ROPE_FREQUENCIES.mistake(
    "exponent-reaches-one",
    "Your exponents are spread too widely: the last should stop one step short of -1. `linspace` "
    "includes its end point, and the divisor is Dh itself.",
    lambda width, base: base ** -torch.linspace(0, 1, width // 2),
    _speeds(lambda i, width, base: base ** (-2 * i / (width - 1))),
)
ROPE_FREQUENCIES.mistake(
    "log-of-base-missing",
    "You write the power with `exp`, but not with the natural log of the base. base ** a is exp(a "
    "* log(base)).",
    _speeds(lambda i, width, base: (-2 * i * base / width).exp()),
    _speeds(lambda i, width, base: (-2 * i * math.log10(base) / width).exp()),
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


def _one_formula_wrong(answer: Answer, case: Case) -> Verdict | None:
    got, want = answer.call(case.args).value, ref.rope(*case.args)
    first, second = (same(got[..., i::2], want[..., i::2]) for i in (0, 1))
    if first == second or not case.args[0].all():  # zeros can make a formula right by luck
        return None
    right, wrong = ("first", "second") if first else ("second", "first")
    return refuse(
        f"{wrong}-of-pair-wrong",
        f"The {right} number of each pair comes out right here, but the "
        f"{wrong} does not. Compare its formula with the lesson's, term by term.",
    )


def _pairs_turn_alone(answer: Answer, case: Case) -> Verdict | None:
    x, *rest = case.args
    nudged = x + (torch.arange(x.shape[-1]) == 1)
    before, after = (answer.call((given, *rest)).value for given in (x, nudged))
    moved = [i for i in range(2, x.shape[-1]) if not same(after[..., i], before[..., i], slack=10)]
    if not moved:
        return None
    return refuse(
        "pairs-wrong",
        f"Changing number 1 of a vector changed number {moved[0]} of your result, which belongs to "
        "another pair. Pair i is numbers 2i and 2i + 1, and it goes back into those two places. "
        "Which places do you read a pair from, and where do you put it?",
    )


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
    downstream=downstream.rope,
    axes={"x": "..., T, Dh", "positions": "T", "return": "..., T, Dh"},
    properties=(
        _one_formula_wrong,
        _pairs_turn_alone,
        holds(
            lambda turned, x, *_: torch.allclose(turned.norm(dim=-1), x.norm(dim=-1), rtol=1e-3),
            "Your vectors come out with different lengths from those that went in, and a turn "
            "never changes a length. Try one pair and one angle by hand, and compare both of your "
            "formulas with the lesson's, term by term.",
        ),
        separate_sequences("x"),
        separate_rows("x"),
    ),
    no_gradient=("positions",),
    picture=("token", "pair"),
)


def _angles(x: Tensor, positions: Tensor, base: float) -> Tensor:
    return positions.unsqueeze(-1) * ref.rope_frequencies(x.shape[-1], base)


def _adjacent(x: Tensor) -> tuple[Tensor, ...]:
    return x[..., 0::2], x[..., 1::2]


def _halves(x: Tensor) -> tuple[Tensor, ...]:
    return x.chunk(2, dim=-1)


def _interleave(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([a, b], dim=-1).flatten(-2)


def _side_by_side(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([a, b], dim=-1)


def _turned(
    angles: Function = _angles,
    split: Function = _adjacent,
    first: Function = lambda a, b, cos, sin: a * cos - b * sin,
    second: Function = lambda a, b, cos, sin: a * sin + b * cos,
    join: Function = _interleave,
) -> Function:
    """A right rope, of which each wrong one below changes one step."""

    def rope(x: Tensor, positions: Tensor, base: float) -> Tensor:
        angle = angles(x, positions, base)
        terms = (*split(x), angle.cos(), angle.sin())
        return join(first(*terms), second(*terms))

    return rope


def _at(move: Function) -> Function:
    return lambda x, positions, base: ref.rope(x, move(positions), base)


def _signed(p: int, q: int, r: int) -> Function:
    return _turned(
        first=lambda a, b, cos, sin: a * cos + p * b * sin,
        second=lambda a, b, cos, sin: q * a * sin + r * b * cos,
    )


def _mismatched(layout: Function, split: Function, join: Function) -> Function:
    """Spread the angles over Dh in one layout, and find each number's partner in the other."""

    def rope(x: Tensor, positions: Tensor, base: float) -> Tensor:
        angle = layout(*[_angles(x, positions, base)] * 2)
        a, b = split(x)
        return x * angle.cos() + join(-b, a) * angle.sin()

    return rope


def _overlapping(x: Tensor, positions: Tensor, base: float) -> Tensor:
    turned = x.clone()
    for i, angle in enumerate(_angles(x, positions, base).T):
        a, b, cos, sin = x[..., i], x[..., i + 1], angle.cos(), angle.sin()
        turned[..., i], turned[..., i + 1] = a * cos - b * sin, a * sin + b * cos
    return turned


def _by_head(x: Tensor, positions: Tensor, base: float) -> Tensor:
    if x.ndim < 4:
        return ref.rope(x, positions, base)
    return ref.rope(x.transpose(1, 2), torch.arange(x.shape[1]), base).transpose(1, 2)


ROPE.mistake(
    "rope-on-halves",
    "You pair number i with number i + Dh / 2, as many released models do. Here the pairs are "
    "neighbours: (0, 1), (2, 3), and so on. Weights trained one way do not work the other way.",
    _turned(split=_halves, join=_side_by_side),
    _turned(lambda *args: -_angles(*args), _halves, join=_side_by_side),
    convention=True,
)
ROPE.mistake(
    "rope-clockwise",
    "Your pairs turn clockwise. Here they turn anticlockwise: a small turn takes (1, 0) upwards, "
    "towards (0, 1). Which of the two sines has the minus?",
    _at(lambda at: -at),
    convention=True,
)
ROPE.mistake(
    "pairs-not-interleaved",
    "You turn the pairs correctly, and then lay all the first numbers before all the second ones. "
    "Each should go back to the place that it came from, so they have to alternate.",
    _turned(join=_side_by_side),
)
ROPE.mistake(
    "pairs-stacked-in-front",
    "You turn the pairs correctly, and then stack their first and second numbers along the first "
    "axis, as `stack` does with no `dim`. To alternate, the two must lie along a new last axis.",
    _turned(join=lambda a, b: torch.stack([a, b]).reshape(*a.shape[:-1], -1)),
    _turned(join=lambda a, b: torch.stack([a, b]).flatten(-2)),
)
ROPE.mistake(
    "halves-interleaved",
    "You take the two halves of the vector as partners, and then put them back alternating. The "
    "pairs should be neighbours on the way in as well: (0, 1), (2, 3), and so on.",
    _turned(split=_halves),
)
ROPE.mistake(
    "rope-layouts-mixed",
    "Your angles are laid out for one way of pairing, and your partners for the other, so the two "
    "numbers of a pair turn by different angles. Repeating a whole list gives 0, 1, 0, 1; "
    "neighbours need 0, 0, 1, 1.",
    _mismatched(_side_by_side, _adjacent, _interleave),
    _mismatched(_interleave, _halves, _side_by_side),
)
ROPE.mistake(
    "rotation-signs",
    "The signs in your two formulas do not make a turn: they stretch or mirror the pair. Exactly "
    "one of the four terms has a minus, and it is one with a sine. Try the pair (0, 1) and a "
    "quarter turn.",
    *(_signed(*signs) for signs in ((1, 1, 1), (-1, -1, 1), (-1, 1, -1), (1, 1, -1), (-1, -1, -1))),
)
ROPE.mistake(
    "sin-and-cos-swapped",
    "Your sines and cosines have changed places. At position 0 the angle is 0, and the pair "
    "should come out as it went in. Which of the two is 1 there?",
    _turned(
        first=lambda a, b, cos, sin: a * sin - b * cos,
        second=lambda a, b, cos, sin: a * cos + b * sin,
    ),
    _turned(first=lambda a, b, cos, sin: a * sin - b * cos),
    _turned(second=lambda a, b, cos, sin: a * cos + b * sin),
)
ROPE.mistake(
    "pair-order-swapped",
    "The two numbers of each pair have changed places, on the way in or on the way out. The one "
    "at the even index is the first.",
    _turned(join=lambda a, b: _interleave(b, a)),
    _turned(split=lambda x: _adjacent(x)[::-1]),
)
ROPE.mistake(
    "pair-overwritten",
    "Your second formula uses the new first number, because the old one has already been "
    "overwritten. Both need the original pair. Keep the two new numbers apart from the old ones "
    "until both are worked out.",
    _turned(second=lambda a, b, cos, sin: (a * cos - b * sin) * sin + b * cos),
)
ROPE.mistake(
    "rotation-terms",
    "One of your formulas has a term missing, or uses the same factor twice. Each new number "
    "needs both old ones: its own times the cosine, and its partner times the sine.",
    _turned(first=lambda a, b, cos, sin: a * cos, second=lambda a, b, cos, sin: b * cos),
    _turned(
        first=lambda a, b, cos, sin: a * (cos + sin), second=lambda a, b, cos, sin: b * (cos + sin)
    ),
    _turned(first=lambda a, b, cos, sin: a * cos, second=lambda a, b, cos, sin: b * sin),
    _turned(
        first=lambda a, b, cos, sin: a * (cos - sin), second=lambda a, b, cos, sin: b * (sin + cos)
    ),
    *(
        _turned(first=first)
        for first in (
            lambda a, b, cos, sin: a * (cos - sin),
            lambda a, b, cos, sin: (a - b) * cos,
            lambda a, b, cos, sin: a * cos,
            lambda a, b, cos, sin: a,
        )
    ),
    *(
        _turned(second=second)
        for second in (
            lambda a, b, cos, sin: a * (sin + cos),
            lambda a, b, cos, sin: b * (sin + cos),
            lambda a, b, cos, sin: (a + b) * sin,
            lambda a, b, cos, sin: (a + b) * cos,
            lambda a, b, cos, sin: b * cos,
            lambda a, b, cos, sin: b,
        )
    ),
)
ROPE.mistake(
    "positions-ignored",
    "You number the tokens 0, 1, 2, ... yourself. Use `positions`: they may start later, or be "
    "spread out.",
    _at(lambda at: torch.arange(len(at))),
)
ROPE.mistake(
    "positions-shifted",
    "Every token is turned as if its position were out by the same amount. Print the positions "
    "that you use: where do they start, and where does that number come from? Only a token at "
    "position 0 should not turn at all.",
    _at(lambda at: at + 1),
    _at(lambda at: at - 1),
    _at(lambda at: at - at[0]),
    _at(lambda at: torch.arange(1, len(at) + 1)),
)
ROPE.mistake(
    "positions-rounded",
    "You round the positions to whole numbers. They may be fractions, which is how a model is "
    "stretched to a longer text.",
    _at(lambda at: at.long()),
    _at(lambda at: torch.arange(512)[at.long()]),  # looked up in a table
    _at(lambda at: at.float().round()),
    traces=lambda x, at, base: [at.long()] * bool((at != at.long()).any()),
)
ROPE.mistake(
    "angle-ignores-position",
    "Every token turns by the same angle, so no score depends on where a token is. An angle "
    "should be the position times the pair's speed.",
    _at(torch.ones_like),
)
ROPE.mistake(
    "angle-follows-head",
    "When there are heads, your angle follows the head's index. It should follow the token's "
    "position, and the tokens are the second-to-last axis.",
    _by_head,
)
ROPE.mistake(
    "one-speed-for-all",
    "All your pairs turn at the same speed, so positions a full turn apart look alike. Each pair "
    "has its own speed.",
    _turned(lambda x, at, base: at.unsqueeze(-1).float()),
)
ROPE.mistake(
    "angle-is-a-sum",
    "You add the position and the speed. An angle is their product: how far, times how fast.",
    _turned(lambda x, at, base: at.unsqueeze(-1) + ref.rope_frequencies(x.shape[-1], base)),
)
ROPE.mistake(
    "angles-not-a-table",
    "You multiply the positions and the speeds entry by entry, or lay the table out the wrong way "
    "round. Every position has to meet every speed, in a (T, Dh / 2) table. Which of the two "
    "needs an extra axis, and where?",
    _turned(lambda x, at, base: at * ref.rope_frequencies(x.shape[-1], base)),
    _turned(lambda *args: _angles(*args).T),
)
ROPE.mistake(
    "angle-not-in-radians",
    "Your angles are scaled, as if converted to or from degrees or whole turns. Position times "
    "speed is in radians already, which is what `cos` and `sin` take.",
    *(
        _at(lambda at, unit=unit: at * unit)
        for unit in (math.pi / 180, 180 / math.pi, 2 * math.pi, math.pi)
    ),
)
ROPE.mistake(
    "turned-twice",
    "Each pair turns twice as far as it should. Is the turn applied twice, or is there a stray 2 "
    "in the angle?",
    _at(lambda at: 2 * at),
)
ROPE.mistake(
    "frequencies-from-wrong-width",
    "Your speeds are worked out from the wrong size. They depend on Dh, the last axis of `x` as "
    "it comes in.",
    _turned(
        lambda x, at, base: (
            at.unsqueeze(-1) * base ** (-2 * torch.arange(x.shape[-1] // 2) / x.shape[-2])
        )
    ),
    _turned(lambda x, at, base: at.unsqueeze(-1) * ref.rope_frequencies(x.shape[-2], base)),
    _turned(lambda x, at, base: at.unsqueeze(-1) * ref.rope_frequencies(x.shape[-1] // 2, base)),
)
ROPE.mistake(
    "some-pairs-not-turned",
    "Some pairs come out as they went in, and all Dh / 2 of them should turn. Does a loop or a "
    "slice stop early, or have their speeds come out as 0?",
    _turned(lambda x, *rest: _angles(x, *rest) * (torch.arange(x.shape[-1] // 2) < 1)),
    _turned(
        lambda x, *rest: _angles(x, *rest) * (torch.arange(x.shape[-1] // 2) < x.shape[-1] // 2 - 1)
    ),
)
ROPE.mistake(
    "positions-added",
    "You add something to the vector, so its length changes. RoPE turns each pair, and returns "
    "the turned pair alone.",
    lambda x, *rest: x + ref.rope(x, *rest),
    lambda x, *rest: x + _interleave(_angles(x, *rest).sin(), _angles(x, *rest).cos()),
)
ROPE.mistake(
    "rope-does-nothing",
    "Your function returns `x` as it came in, so no score can depend on position. If you build "
    "the turned vectors under another name, is that the one which you return?",
    lambda x, positions, base: x,
)
ROPE.mistake(
    "position-inside-power",
    "The position is inside your power. The power gives the speed alone, and the position "
    "multiplies the result. Check your brackets.",
    _turned(
        lambda x, at, base: (
            (at.unsqueeze(-1) * base) ** (-torch.arange(0, x.shape[-1], 2) / x.shape[-1])
        )
    ),
    _turned(lambda x, at, base: ref.rope_frequencies(x.shape[-1], base) ** at.unsqueeze(-1)),
)
ROPE.mistake(
    "one-wave-twice",
    "You use the cosine where the sine belongs, or the reverse, so both of your factors are the "
    "same. Was a line copied and not quite edited?",
    _turned(
        first=lambda a, b, cos, sin: (a - b) * cos, second=lambda a, b, cos, sin: (a + b) * cos
    ),
    _turned(
        first=lambda a, b, cos, sin: (a - b) * sin, second=lambda a, b, cos, sin: (a + b) * sin
    ),
)
ROPE.mistake(
    "positions-reversed",
    "Your tokens get their positions in reverse order, or all get the same one. Token t should "
    "turn by `positions[t]`.",
    _at(lambda at: at.flip(0)),
    _at(lambda at: at[-1:]),
    _at(lambda at: at[:1]),
)
ROPE.mistake(
    "pair-half-used-twice",
    "Both numbers of your pair are read from the same place. One slice should start at index 0, "
    "and the other at index 1.",
    _turned(split=lambda x: (x[..., 0::2], x[..., 0::2])),
    _turned(split=lambda x: (x[..., 1::2], x[..., 1::2])),
)
ROPE.mistake(
    "angle-for-each-number",
    "The two numbers of a pair get different speeds, so the pair is bent out of shape. Both "
    "should share the speed of their pair.",
    lambda x, at, base: (
        x * (angle := at.unsqueeze(-1) * base ** (-torch.arange(x.shape[-1]) / x.shape[-1])).cos()
        + _interleave(-x[..., 1::2], x[..., 0::2]) * angle.sin()
    ),
)
ROPE.mistake(
    "pairs-overlap",
    "Your pairs are (0, 1), (1, 2), and so on, so they overlap and the end of the vector is never "
    "turned. Where does pair i start?",
    _overlapping,
)
ROPE.mistake(
    "position-outside-the-wave",
    "You take the cosine and sine of the speed, and multiply by the position afterwards, which "
    "stretches the vector. The position belongs inside, in the angle.",
    lambda x, at, base: at.unsqueeze(-1) * ref.rope(x, torch.ones_like(at), base),
)

inherit(ROPE, ROPE_FREQUENCIES, skip="one-frequency-per-number")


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
    downstream=fainter_rotations,
    examine=partial(examine_tester, watch=watch_rope_test),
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
    "queries and keys both turned, and do you allow 1e-3 for rounding? For promise 3, do the "
    "gaps between the positions really grow?",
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
        case(*attention_inputs(draw, 1, 4, 8), 2, 30.0),  # T = Dh, so that a missing transpose runs
        case(*attention_inputs(draw, 3, 4, 6), 1, 10_000.0, about="a single head"),
        case(*attention_inputs(draw, 2, 1, 8), 4, 50.0, about="a single token"),
        low_score_case(draw, 10_000.0),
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
    downstream=downstream.rope_attention,
    axes=MULTI_HEAD_ATTENTION.axes,
    properties=(separate_sequences("x"), causal("x")),
)


def _turning(turn_q: Function, turn_k: Function, turn_v: Function) -> Function:
    """Make an answer that applies turn(heads, positions, base) to each of q, k and v."""

    def attend(x: Tensor, *args: Any) -> Tensor:
        *weights, w_o, n_heads, base = args
        at = torch.arange(x.shape[1])
        turns = zip((turn_q, turn_k, turn_v), weights, strict=True)
        q, k, v = (turn(ref.split_heads(x @ w, n_heads), at, base) for turn, w in turns)
        return ref.merge_heads(ref.attention(q, k, v, ref.causal_mask(len(at)))) @ w_o

    return attend


def _still(heads: Tensor, positions: Tensor, base: float) -> Tensor:
    return heads


def _before_split(heads: Tensor, positions: Tensor, base: float) -> Tensor:
    return ref.split_heads(ref.rope(ref.merge_heads(heads), positions, base), heads.shape[1])


def _before_projection(
    x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor, n_heads: int, base: float
) -> Tensor:
    turned = ref.rope(x, torch.arange(x.shape[1]), base)
    q, k, v = (ref.split_heads(h, n_heads) for h in (turned @ w_q, turned @ w_k, x @ w_v))
    return ref.merge_heads(ref.attention(q, k, v, ref.causal_mask(x.shape[1]))) @ w_o


ROPE_ATTENTION.mistake(
    "rope-missing",
    "Nothing is turned, so this is attention that cannot tell how far back a token is. If you "
    "call `rope`, do you keep what it returns, and do the positions differ from token to token?",
    _turning(_still, _still, _still),
)
ROPE_ATTENTION.mistake(
    "values-turned",
    "You turn the values too. Position should change who attends to whom, and leave what is "
    "passed along as it is.",
    _turning(ref.rope, ref.rope, ref.rope),
)
ROPE_ATTENTION.mistake(
    "keys-not-turned",
    "You turn the queries, but not the keys. A score depends on the distance alone only when both "
    "are turned.",
    _turning(ref.rope, _still, _still),
    _turning(ref.rope, _still, ref.rope),
)
ROPE_ATTENTION.mistake(
    "queries-not-turned",
    "You turn the keys, but not the queries. A score depends on the distance alone only when both "
    "are turned.",
    _turning(_still, ref.rope, _still),
    _turning(_still, ref.rope, ref.rope),
)
ROPE_ATTENTION.mistake(
    "rope-before-split",
    "You turn the vectors before splitting them into heads, so the speeds are spread over all D "
    "numbers, and one head gets the fast pairs and another the slow. Each head should have the "
    "full range.",
    _turning(_before_split, _before_split, _still),
)
ROPE_ATTENTION.mistake(
    "rope-before-projection",
    "You turn `x` before projecting it, and the projection then mixes up the pairs. It is the "
    "queries and the keys that should be turned.",
    _before_projection,
    lambda x, *rest: ref.multi_head_attention(
        ref.rope(x, torch.arange(x.shape[1]), rest[-1]), *rest[:-1]
    ),
)
ROPE_ATTENTION.mistake(
    "keys-turned-backwards",
    "Your queries and keys turn in opposite directions, so a score depends on the sum of the "
    "positions. Turn both the same way, and the dot product finds the difference.",
    _turning(ref.rope, _at(lambda at: -at), _still),
)
ROPE_ATTENTION.mistake(
    "positions-from-wrong-axis",
    "Your positions count the heads, the sequences or the features. They should count the tokens, "
    "which are axis 1 of `x` but axis 2 once the heads are split.",
    *(
        using(
            ref.rope_attention,
            rope=lambda h, at, base, axis=axis: ref.rope(h, torch.arange(h.shape[axis]), base),
        )
        for axis in (1, 0, 3)
    ),
)
ROPE_ATTENTION.mistake(
    "rope-on-output",
    "You turn the result of attention. By then the scores have been worked out without any "
    "position. It is the queries and the keys that should be turned.",
    lambda x, *rest: ref.rope(
        ref.multi_head_attention(x, *rest[:-1]), torch.arange(x.shape[1]), rest[-1]
    ),
)
ROPE_ATTENTION.mistake(
    "keys-made-from-queries",
    "Your keys are the turned queries, turned again. Was a line copied and not quite edited?",
    lambda x, w_q, w_k, *rest: _turning(ref.rope, _at(lambda at: 2 * at), _still)(
        x, w_q, w_q, *rest
    ),
)

add_head_mistakes(ROPE_ATTENTION, answers=1)
ROPE_ATTENTION.mistake(
    "rope-clockwise",
    "Your scores are those of pairs that turn clockwise, and here they turn anticlockwise. "
    "Swapping the sine with the cosine, or the two numbers of a pair, has the same effect. You "
    "may call your own `rope`.",
    using(ref.rope_attention, rope=_at(lambda at: -at)),
    convention=True,
)
# A score cannot show a slip that moves or mirrors the queries and the keys alike.
inherit(
    ROPE_ATTENTION,
    ROPE,
    skip="pairs-not-interleaved halves-interleaved sin-and-cos-swapped pair-order-swapped "
    "pairs-stacked-in-front "
    "positions-ignored positions-shifted positions-rounded angle-ignores-position "
    "angle-follows-head angle-is-a-sum angles-not-a-table rope-does-nothing "
    "positions-reversed log-of-base-missing",
    answers=1,
)


# The lesson

TRACE = TRACE_SO_FAR.instead_of("+ positions").after(
    "k, and also v",
    Step(
        "rope, on q and k",
        lambda rope, q, T: rope(q, torch.arange(T), 10_000.0),
        makes="q",
        in_block=True,
    ),
)
_EXERCISES = [ROPE_FREQUENCIES, ROPE, ACTS_LIKE_ROPE, ROPE_ATTENTION]
LESSON = Lesson(
    "RoPE",
    "How does attention know how far back a token is?",
    exercises=_EXERCISES,
    pieces={"RoPE": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
