"""Layers for the learner's sees_future to examine: some leak, and some only look back.

All are differentiable and take any length, so that a test may disturb the input, cut it short or
follow gradients.
"""

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, case
from course_lib.checking.exercise import Function
from course_lib.exercises.judge_testers import Candidate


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
