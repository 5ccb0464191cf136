"""The checks for lesson 04, Heads."""

import math

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import causal, holds, separate_sequences


def _numbered(*shape: int) -> Tensor:
    """Count 0, 1, 2, ..., so that an example shows where each number went."""
    return torch.arange(float(math.prod(shape))).reshape(shape)


_ONLY_MOVES_NUMBERS = holds(
    lambda result, x, *_: torch.equal(result.flatten().sort().values, x.flatten().sort().values),
    "Your result does not hold the same numbers as `x`. This step only moves numbers about: none "
    "should be changed, lost or repeated.",
)

# split_heads


def _split_heads_cases(draw: Draw) -> list[Case]:
    return [
        case(_numbered(1, 3, 4), 2),
        case(draw.normal(2, 5, 12), 3),
        case(draw.normal(3, 2, 20), 4),
        case(draw.normal(2, 3, 5), 1, about="a single head"),
        case(draw.normal(2, 1, 6), 3, about="a single token"),
    ]


SPLIT_HEADS = Exercise(
    ref.split_heads,
    points=2,
    hints=(
        "It takes two moves: cut each token's vector into pieces, then bring the axis of heads in "
        "front of the axis of tokens.",
        "A reshape never changes the order of the numbers, so it can cut D into (H, Dh), but it "
        "cannot move H past T. A transpose does that.",
        "Reshape to (B, T, H, Dh), where Dh is `D // n_heads`. Then swap axes 1 and 2.",
    ),
    cases=_split_heads_cases,
    axes={"x": "B, T, D", "return": "B, H, T, Dh"},
    properties=(_ONLY_MOVES_NUMBERS, separate_sequences("x")),
)

# merge_heads


def _merge_heads_cases(draw: Draw) -> list[Case]:
    return [
        case(_numbered(1, 2, 3, 2)),
        case(draw.normal(2, 3, 5, 4)),
        case(draw.normal(3, 4, 2, 5)),
        case(draw.normal(2, 1, 3, 5), about="a single head"),
        case(draw.normal(2, 3, 1, 4), about="a single token"),
    ]


MERGE_HEADS = Exercise(
    ref.merge_heads,
    points=1,
    hints=(
        "Undo the two moves of `split_heads`, the last one first.",
        "A reshape can only join axes that are next to each other. H and Dh are to be joined, and "
        "T stands between them.",
        "Swap axes 1 and 2 to get (B, T, H, Dh). Then use `.reshape` to make that (B, T, H * Dh).",
    ),
    cases=_merge_heads_cases,
    axes={"x": "B, H, T, Dh", "return": "B, T, D"},
    properties=(_ONLY_MOVES_NUMBERS, separate_sequences("x")),
)

# multi_head_attention


def attention_inputs(draw: Draw, batch: int, tokens: int, width: int) -> list[Tensor]:
    """Draw x, w_q, w_k, w_v and w_o."""
    return [draw.normal(batch, tokens, width), *(draw.weight(width, width) for _ in range(4))]


def _multi_head_attention_cases(draw: Draw) -> list[Case]:
    return [
        case(*attention_inputs(draw, 1, 3, 4), 2),
        case(*attention_inputs(draw, 2, 5, 12), 3),
        case(*attention_inputs(draw, 3, 4, 8), 4),
        case(*attention_inputs(draw, 2, 3, 5), 1, about="a single head"),
        case(*attention_inputs(draw, 2, 1, 6), 2, about="a single token"),
    ]


MULTI_HEAD_ATTENTION = Exercise(
    ref.multi_head_attention,
    points=3,
    hints=(
        "You have every piece: `split_heads`, `causal_mask`, `attention` and `merge_heads`. Write "
        "down the shape after each step.",
        "Project `x` three times, to get queries, keys and values, and split each into heads. "
        "`attention` treats H as one more batch axis. Merge its result, and project once more.",
        "The queries are `split_heads(x @ w_q, n_heads)`, and the keys and values likewise. The "
        "mask is for T tokens, which is `x.shape[1]`. `w_o` comes after `merge_heads`.",
    ),
    cases=_multi_head_attention_cases,
    axes={"x": "B, T, D", "return": "B, T, D"}
    | dict.fromkeys(("w_q", "w_k", "w_v", "w_o"), "D, D"),
    properties=(separate_sequences("x"), causal("x")),
    builtins=("multi_head_attention_forward", "native_multi_head_attention"),
)
