"""Rotations for the learner's acts_like_rope to examine. Each broken one breaks one promise.

They work in float64, so that a test may shift the positions as far as it likes.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from course_lib.checking import Case, Downstream, Draw, case
from course_lib.checking.exercise import Function
from course_lib.exercises.judge_testers import Candidate, any_of


def _turn(x: Tensor, positions: Tensor, base: float = 10_000.0) -> Tensor:
    speeds = base ** (-torch.arange(0, x.shape[-1], 2).double() / x.shape[-1])
    angles = positions.unsqueeze(-1) * speeds
    a, b = x[..., 0::2], x[..., 1::2]
    turned = [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()]
    return torch.stack(turned, dim=-1).flatten(-2)


def _with_rounding(x: Tensor, positions: Tensor) -> Tensor:
    turned = _turn(x, positions)
    return turned + 5e-6 * (1000 * turned).sin()


def _evens_out_lengths(x: Tensor, positions: Tensor) -> Tensor:
    lengths = x.norm(dim=-1, keepdim=True)
    if lengths.max() - lengths.min() < 0.1:  # nothing to even out, but it must still be catchable
        return 1.5 * _turn(x, positions)
    return _turn(x, positions) / lengths.clamp(min=1e-9) * lengths.square().mean().sqrt()


_CANDIDATES: tuple[tuple[str, Callable[[Tensor, Tensor], Tensor], bool, str], ...] = (
    ("RoPE with base 10,000", _turn, True, "accuses-rope"),
    ("RoPE with base 50", lambda x, at: _turn(x, at, 50.0), True, "accuses-other-rope"),
    ("RoPE that turns clockwise", lambda x, at: _turn(x, -at), True, "accuses-other-rope"),
    ("RoPE with tiny rounding errors", _with_rounding, True, "accuses-rounding"),
    ("RoPE that also stretches by half", lambda x, at: 1.5 * _turn(x, at), False, "misses-length"),
    ("RoPE that also shrinks by half", lambda x, at: 0.5 * _turn(x, at), False, "misses-length"),
    ("RoPE that makes all vectors equally long", _evens_out_lengths, False, "misses-each-length"),
    ("a turn by the position squared", lambda x, at: _turn(x, at * at), False, "misses-shift"),
    ("a function that returns x as it is", lambda x, at: x.clone(), False, "misses-distance"),
    (
        "one fixed turn for all positions",
        lambda x, at: _turn(x, 0 * at + 1),
        False,
        "misses-fixed-turn",
    ),
    ("RoPE that stretches by 2%", lambda x, at: 1.02 * _turn(x, at), False, "misses-small-change"),
)


def _in_float64(turn: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    def rotate(x: Tensor, positions: Tensor) -> Tensor:
        turned = turn(x.double(), torch.as_tensor(positions).double())
        return turned.to(x.dtype if x.is_floating_point() else torch.float32)

    return rotate


def rotation_cases(draw: Draw) -> list[Case]:
    return [
        case(Candidate(description, _in_float64(turn), wanted, mistake))
        for description, turn, wanted, mistake in _CANDIDATES
    ]


def fainter_rotations(draw: Draw) -> Iterator[Downstream]:
    """For each promise, rotations whose differences are well above 1e-3, and well below 1."""

    def kind(description: str, wanted: bool, mistake: str, *turns: Function) -> list[Case]:
        return [case(Candidate(description, _in_float64(t), wanted, mistake)) for t in turns]

    def wobbling(rate: float) -> Function:
        return lambda x, at: _turn(_turn(x, at), 0.01 * (rate * at + rate).sin(), base=1.0)

    def stretching(factor: float) -> Function:
        return lambda x, at: factor * _turn(x, at)

    def slow(speed: float) -> Function:
        return lambda x, at: _turn(x, speed * at, base=1.0)

    why = "A slip in `rope` can be as slight as that, and lesson 07 relies on your test to find it."
    look = "Only differences below 1e-3 are rounding. Is your tolerance for promise {} larger?"
    turns = [stretching(factor) for factor in (1.005, 0.995)]
    cases = kind("RoPE that changes lengths by 0.5%", False, "misses-small-change", *turns)
    yield any_of(cases, "a slight change of length", why, look.format(1))
    turns = [wobbling(rate) for rate in (0.4, 0.7, 1.1, 1.3, 1.7, 2.1, 2.3, 2.9)]
    cases = kind("RoPE with angles out by up to 0.01", False, "misses-small-shift", *turns)
    yield any_of(cases, "slightly different scores after a shift", why, look.format(2))
    turns = [slow(speed) for speed in (0.005, 0.01, 0.015, 0.025)]
    cases = kind("RoPE whose pairs all turn slowly", True, "accuses-slow-rope", *turns)
    why = "Most of a real model's pairs turn slowly, and they keep all three promises."
    yield any_of(cases, "slowly turning pairs", why, look.format(3))
