"""Layers for the learner's sees_future to examine: some leak, and some only look back.

All are differentiable and take any length, so that a test may disturb the input, cut it short or
follow gradients.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Downstream, Draw, case
from course_lib.checking.exercise import Function
from course_lib.exercises.judge_testers import Candidate, any_of


def _running_mean(x: Tensor) -> Tensor:
    return x.cumsum(1) / torch.arange(1, x.shape[1] + 1).unsqueeze(-1)


def _with_rounding(x: Tensor) -> Tensor:
    return _running_mean(x) + 1e-6 * (37 * x.detach().sum()).sin()


def _attend(x: Tensor, *, masked: bool) -> Tensor:
    mask = ref.causal_mask(x.shape[1]) | (not masked)
    return ref.attention(x.tanh(), x.tanh(), x, mask)


def _next_token(x: Tensor) -> Tensor:
    return torch.cat([x[:, 1:], torch.zeros_like(x[:, :1])], dim=1)


def _reads(reader: int, source: int) -> Function:
    def layer(x: Tensor) -> Tensor:
        at = torch.arange(x.shape[1])
        link = (at == reader).unsqueeze(-1) & (at == source)  # (T, T)
        return _running_mean(x) + link.to(x.dtype) @ x

    return layer


def _one_feature(x: Tensor) -> Tensor:
    return _running_mean(x) + _next_token(x) * (torch.arange(x.shape[-1]) == 2)


_CANDIDATES = (
    ("a layer that treats each position alone", torch.tanh, False, "accuses-own-position"),
    ("a running mean of the past", _running_mean, False, "accuses-the-past"),
    ("attention with a causal mask", lambda x: _attend(x, masked=True), False, "accuses-the-past"),
    ("a causal layer with rounding errors of 1e-6", _with_rounding, False, "accuses-rounding"),
    ("attention with no mask", lambda x: _attend(x, masked=False), True, "misses-open-leak"),
    ("a layer that adds the next token", lambda x: x + _next_token(x), True, "misses-next-token"),
    (
        "a layer that subtracts the next token",
        lambda x: x - _next_token(x),
        True,
        "misses-next-token",
    ),
    ("a layer in which only position 2 reads position 3", _reads(2, 3), True, "misses-middle"),
    ("a layer in which only position 0 reads position 1", _reads(0, 1), True, "misses-start"),
    ("a layer in which only position 4 of 0 to 5 reads the last", _reads(4, 5), True, "misses-end"),
    ("a layer in which only position 1 reads position 4", _reads(1, 4), True, "misses-far-leak"),
    ("a layer that leaks in feature 2 alone", _one_feature, True, "misses-one-feature"),
    (
        "a layer that adds a 500th of the next token",
        lambda x: x + _next_token(x) / 500,
        True,
        "misses-faint-leak",
    ),
)


def leak_cases(draw: Draw) -> list[Case]:
    return [case(Candidate(*candidate), draw.normal(2, 6, 4)) for candidate in _CANDIDATES]


def fainter_leaks(draw: Draw) -> Iterator[Downstream]:
    def on_longer(*candidate: Any) -> list[Case]:
        return [case(Candidate(*candidate), draw.normal(1, 12, 64)) for _ in range(4)]

    def faint(rate: float) -> Function:
        """However small or large a test's change is, the leak comes to about 1e-4."""
        return lambda x: x / 10 + 1e-4 * (rate * _next_token(x)).sin()

    about = "an `x` of shape (1, 12, 64)"
    why = "Lesson 09 tries it on your block, with an `x` of another shape than before."
    look = "Does it take every size from `x` itself, and try every position?"
    cases = on_longer("a running mean of the past", _running_mean, False, "size-limit")
    yield any_of(cases, about, why, look)
    cases = on_longer("only position 9 reads position 10", _reads(9, 10), True, "size-limit")
    yield any_of(cases, about, why, look)
    leaks = [
        Candidate("a layer with a leak of about 1e-4", faint(rate), True, "misses-faint-leak")
        for rate in (700.0, 1000.0, 1300.0)
    ]
    yield any_of(
        [case(leak, draw.normal(2, 6, 4)) for leak in leaks],
        "a very faint leak",
        "Lesson 09 relies on your test to clear your block, and training makes a faint leak loud.",
        "Only differences below 1e-5 are rounding. Is your tolerance larger than that?",
    )
    centred = "a layer that adds the next token, less that token's mean"
    unmoved = any_of(
        on_longer(centred, lambda x: x + _next_token(x - x.mean(-1, keepdim=True)), True, ""),
        "a leak behind a step that takes each token's mean away",
        "Many models have such a step, as lesson 06 will show.",
        "Do you add the same amount to every number of a token? Disturb it with random numbers.",
    )
    yield replace(unmoved, mistake=None)
