"""Lesson 10, A real model."""

from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import causal, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.lesson_03_attention import ATTENTION
from course_lib.exercises.lesson_04_heads import (
    MERGE_HEADS,
    MULTI_HEAD_ATTENTION,
    SPLIT_HEADS,
    pieces_of,
)
from course_lib.exercises.lesson_09_transformer import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_weights import grouped_weights
from course_lib.shape_trace import Step

# repeat_kv


def _repeat_cases(draw: Draw) -> list[Case]:
    return [
        case(torch.tensor([10.0, 20.0]).reshape(1, 2, 1, 1), 2),
        case(draw.normal(2, 3, 5, 6), 4),
        case(draw.normal(3, 2, 4, 5), 3),
        case(draw.normal(2, 1, 3, 4), 5, about="a single head"),
        case(draw.normal(2, 4, 3, 5), 1, about="groups of one"),
    ]


REPEAT_KV = Exercise(
    ref.repeat_kv,
    points=1,
    hints=(
        "Which axis holds the heads? And should the copies of head 0 stand together, or take turns "
        "with the other heads?",
        "Only the head axis grows. Each head is followed at once by its own copies.",
        "`repeat_interleave` keeps copies together, and `repeat` does not. Give it the number of "
        "copies, and `dim=1`.",
    ),
    cases=_repeat_cases,
    downstream=downstream.repeat_kv,
    axes={"x": "B, Hkv, T, Dh", "return": "B, H, T, Dh"},
)

REPEAT_KV.mistake(
    "kv-heads-take-turns",
    "Your KV heads come in the order 0, 1, 0, 1. Neighbouring query heads share a KV head, so the "
    "order should be 0, 0, 1, 1. Which kind of repeat keeps the copies together?",
    lambda x, n: x.repeat(1, n, 1, 1),
)
REPEAT_KV.mistake(
    "kv-repeated-on-wrong-axis",
    "You repeat the sequences, the tokens or the features. It is the heads that are too few. Which "
    "axis holds them?",
    *(lambda x, n, axis=axis: x.repeat_interleave(n, axis) for axis in (0, 2, 3)),
    *(lambda x, n, axis=axis: torch.cat([x] * n, axis) for axis in (0, 2, 3)),
)
REPEAT_KV.mistake(
    "kv-flattened",
    "Your result has a single axis. Without `dim`, `repeat_interleave` flattens its input first.",
    lambda x, n: x.repeat_interleave(n),
)
REPEAT_KV.mistake(
    "copies-on-own-axis",
    "Your copies are on a fifth axis of their own. They should count as more heads, so that axis "
    "has to be joined to the head axis.",
    *(lambda x, n, axis=axis: torch.stack([x] * n, axis) for axis in (2, 1)),
)
REPEAT_KV.mistake(
    "copies-poured-into-heads",
    "The shape is right, but you copy single tokens or numbers and then reshape, so each head "
    "holds a jumble. The copies should be of whole heads.",
    *(
        lambda x, n, axis=axis: x.repeat_interleave(n, axis).reshape(len(x), -1, *x.shape[2:])
        for axis in (2, 3)
    ),
)
REPEAT_KV.mistake(
    "n-taken-as-total",
    "You make about n heads in all. `n` is the number of copies of each head.",
    lambda x, n: x.repeat_interleave(n // x.shape[1], 1),
)
REPEAT_KV.mistake(
    "copies-off-by-one",
    "Each head appears one time too many, or too few. `n` counts the original as well.",
    *(lambda x, n, more=more: x.repeat_interleave(n + more, 1) for more in (1, -1)),
)
REPEAT_KV.mistake(
    "multiplied-not-repeated",
    "You multiply the numbers by n. `*` repeats a list, but it does arithmetic on a tensor.",
    lambda x, n: x * n,
)

# grouped_query_attention

# B, T, D, H, Hkv, Dh
GROUPED_SIZES = [(1, 3, 8, 4, 2, 2), (2, 5, 24, 6, 2, 4), (2, 4, 7, 6, 3, 4), (3, 2, 12, 3, 1, 4)]


def _grouped_cases(draw: Draw) -> list[Case]:
    sizes = [*GROUPED_SIZES, (2, 3, 12, 2, 2, 6)]
    abouts = ["", "", "H * Dh larger than D", "one KV head", "no sharing of heads"]
    return [
        case(draw.normal(b, t, d), *grouped_weights(draw, d, h, kv, dh), h, 15.0 * t, about=about)
        for (b, t, d, h, kv, dh), about in zip(sizes, abouts, strict=True)
    ]


GROUPED_AXES = {"x": "B, T, D", "w_q": "D, H*Dh", "w_k": "D, Hkv*Dh", "w_v": "D, Hkv*Dh"}

GROUPED_QUERY_ATTENTION = Exercise(
    ref.grouped_query_attention,
    points=2,
    hints=(
        "Start from your `rope_attention`. All the heads have the same width, so `x @ w_k` holds "
        "fewer of them than `x @ w_q`. How many?",
        "Find Dh from `w_q` and `n_heads`, and then Hkv from `w_k`. Split the keys and the values "
        "into Hkv heads. Turn the queries and the keys. Then repeat both the keys and the values.",
        "`group = w_q.shape[1] // w_k.shape[1]`. Split the keys and values into `n_heads // group` "
        "heads, and hand `repeat_kv(k, group)` and `repeat_kv(v, group)` to `attention`.",
    ),
    cases=_grouped_cases,
    downstream=downstream.grouped_query_attention,
    axes=GROUPED_AXES | {"w_o": "H*Dh, D", "return": "B, T, D"},
    properties=(separate_sequences("x"), causal("x")),
)


def _grouped(
    turned: str = "qk",
    repeated: str = "kv",
    kv_heads: Function = lambda x, w_q, w_k, n: n * w_k.shape[1] // w_q.shape[1],
    copies: Function = lambda n_heads, kv_heads: n_heads // kv_heads,
) -> Function:
    """Make an answer from which of q, k and v it turns and repeats, and how it counts heads."""

    def attend(x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, *rest: Any) -> Tensor:
        w_o, n_heads, base = rest
        few = kv_heads(x, w_q, w_k, n_heads)
        heads = []
        for name, w in zip("qkv", (w_q, w_k, w_v), strict=True):
            h = ref.split_heads(x @ w, n_heads if name == "q" else few)
            h = ref.rope(h, torch.arange(x.shape[1]), base) if name in turned else h
            heads.append(ref.repeat_kv(h, copies(n_heads, few)) if name in repeated else h)
        q, k, v = heads
        return ref.merge_heads(ref.attention(q, k, v, ref.causal_mask(x.shape[1]))) @ w_o

    return attend


TURNING_SLIPS = {
    "rope-missing": ("", "Nothing is turned. The queries and the keys still need RoPE."),
    "values-turned": ("qkv", "You turn the values too. Only the queries and the keys are turned."),
    "keys-not-turned": ("q", "You turn the queries, but not the keys. Both need turning."),
    "queries-not-turned": ("k", "You turn the keys, but not the queries. Both need turning."),
}
for _id, (_turned, _message) in TURNING_SLIPS.items():
    GROUPED_QUERY_ATTENTION.mistake(_id, _message, _grouped(turned=_turned))


def add_split_mistake(exercise: Exercise, wrong: Function) -> None:
    def narrow_heads(x: Tensor, *rest: Any) -> list[Tensor]:
        *_, w_q, w_k, w_v, _, n_heads, _ = rest
        if w_k.shape == w_q.shape or w_k.shape[1] % n_heads:
            return []
        return [ref.split_heads(x @ w, n_heads) for w in (w_k, w_v)]

    exercise.mistake(
        "kv-split-into-query-heads",
        "You split the keys or the values into `n_heads` heads, which makes them narrower than the "
        "queries. They have fewer heads, of the same width. How many fit in `w_k`?",
        wrong,
        traces=narrow_heads,
    )
    exercise.mistake(
        "projects-split-heads",
        MULTI_HEAD_ATTENTION.known("projects-split-heads").message,
        lambda x, *rest: ref.split_heads(x, rest[-2]) @ rest[-6],
        traces=lambda x, *rest: pieces_of(x, rest[-2]),
        meets=("w_q", "w_k", "w_v"),
    )


add_split_mistake(GROUPED_QUERY_ATTENTION, ref.rope_attention)
GROUPED_QUERY_ATTENTION.mistake(
    "kv-not-repeated",
    "The keys or the values reach `attention` with fewer heads than the queries have. Both need "
    "to be repeated.",
    *(_grouped(repeated=which) for which in ("", "k", "v")),
)
GROUPED_QUERY_ATTENTION.mistake(
    "head-width-from-x",
    "You find the head width from the width of `x`. That works only where the heads add up to "
    "exactly D. Find it from `w_q`.",
    _grouped(kv_heads=lambda x, w_q, w_k, n: w_k.shape[1] // (x.shape[-1] // n)),
)


def _copied_kv_times(x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, *rest: Any) -> list[Tensor]:
    n_heads = rest[1]
    kv_heads = n_heads * w_k.shape[1] // w_q.shape[1]
    copied = ref.repeat_kv(ref.split_heads(x @ w_v, kv_heads), kv_heads)
    return [copied] * (kv_heads > 1 and kv_heads**2 != n_heads)


GROUPED_QUERY_ATTENTION.mistake(
    "group-size-confused",
    "The number of KV heads and the size of a group are mixed up, or one of them is `n_heads`. "
    "The two multiply to give `n_heads`; work them out for 6 query heads and 2 KV heads.",
    _grouped(copies=lambda n_heads, kv_heads: kv_heads),
    _grouped(copies=lambda n_heads, kv_heads: n_heads),
    _grouped(kv_heads=lambda x, w_q, w_k, n: w_q.shape[1] // w_k.shape[1]),
    traces=_copied_kv_times,
)
GROUPED_QUERY_ATTENTION.mistake(
    "mask-missing",
    "Every token looks at every other, later ones included. This layer needs a causal mask.",
    using(ref.grouped_query_attention, causal_mask=lambda n: torch.ones(n, n, dtype=torch.bool)),
)
GROUPED_QUERY_ATTENTION.mistake(
    "w_o-missing",
    "You return the merged heads. They still have to go through `w_o`.",
    lambda x, w_q, w_k, w_v, w_o, *rest: ref.grouped_query_attention(
        x, w_q, w_k, w_v, torch.eye(len(w_o)), *rest
    ),
)


def inherit_inner_steps(exercise: Exercise) -> None:
    inherit(exercise, REPEAT_KV, only="kv-heads-take-turns")
    inherit(exercise, ATTENTION, only="scale-missing scale-without-root softmax-over-queries")
    inherit(exercise, SPLIT_HEADS, only="split-by-one-reshape")
    inherit(exercise, MERGE_HEADS, only="merge-by-one-reshape")


inherit_inner_steps(GROUPED_QUERY_ATTENTION)

# halves_to_pairs

HALVES_TO_PAIRS = Exercise(
    ref.halves_to_pairs,
    points=2,
    hints=(
        "Write down the new order of the columns for one head of width 6. Then, what changes for "
        "the second head?",
        "Within a head, take column 0 of the first half, column 0 of the second half, column 1 of "
        "the first half, and so on. Each head starts Dh columns after the last.",
        "Reshape to `(D, n_heads, 2, Dh // 2)`, swap the last two axes, and reshape back.",
    ),
    cases=lambda draw: [
        case(torch.arange(6.0).reshape(1, 6), 1),
        case(draw.normal(3, 12), 2),
        case(draw.normal(5, 24), 3),
        case(draw.normal(12, 12), 2),
        case(draw.normal(2, 8), 4, about="heads of a single pair"),
    ],
    downstream=downstream.halves_to_pairs,
    axes={"w": "D, H*Dh", "return": "D, H*Dh"},
    no_gradient=("w",),
    loops_are_fine=True,
)


def _swapping(axes: Function, first: int = 2, second: int = 3) -> Function:
    """Make an answer that cuts the columns into axes(n_heads), and swaps two axes."""
    return lambda w, n: w.reshape(len(w), *axes(n)).transpose(first, second).reshape(w.shape)


HALVES_TO_PAIRS.mistake(
    "pairs-to-halves",
    "You go the other way, from pairs to halves. The input has two long runs in each head, and "
    "the output should alternate between them.",
    _swapping(lambda n: (n, -1, 2)),
)
HALVES_TO_PAIRS.mistake(
    "halves-of-whole-matrix",
    "You halve the whole matrix, so columns move from one head to another. Each head has two "
    "halves of its own.",
    lambda w, n: ref.halves_to_pairs(w, 1),
    _swapping(lambda n: (2, n, -1), 1, 3),
    _swapping(lambda n: (n, 2, -1), 1, 2),
    _swapping(lambda n: (n, 2, -1), 1, 3),
)
HALVES_TO_PAIRS.mistake(
    "columns-not-moved",
    "The columns come back in their old order. `reshape` alone never moves a number, and neither "
    "does joining the halves with `cat`.",
    lambda w, n: w.clone(),
)
HALVES_TO_PAIRS.mistake(
    "rows-reordered",
    "You reorder the rows. A query's numbers come from the columns of `w`.",
    lambda w, n: ref.halves_to_pairs(w.T, n).T,
)
HALVES_TO_PAIRS.mistake(
    "second-half-first",
    "Your pairs are b0 a0, b1 a1. The number from the first half should come first.",
    lambda w, n: w.reshape(len(w), n, 2, -1).flip(2).transpose(2, 3).reshape(w.shape),
)
HALVES_TO_PAIRS.mistake(
    "first-head-only",
    "Only the first head's columns come out right. Each later head starts Dh columns further on; "
    "is that offset added?",
    lambda w, n: ref.halves_to_pairs(w, n)[:, : w.shape[1] // n].repeat(1, n),
    lambda w, n: ref.halves_to_pairs(w, n)[:, : w.shape[1] // n],
)
HALVES_TO_PAIRS.mistake(
    "axes-not-joined",
    "The order is right, but the columns are still cut into several axes. Join them again.",
    lambda w, n: w.reshape(len(w), n, 2, -1).transpose(2, 3),
    lambda w, n: w.reshape(len(w), n, 2, -1).transpose(2, 3).flatten(-2),
)
HALVES_TO_PAIRS.mistake(
    "head-width-from-rows",
    "You find the head width from the number of rows. `w` need not be square: use its columns.",
    lambda w, n: w.reshape(len(w), n, 2, len(w) // n // 2).transpose(2, 3).reshape(w.shape),
)


# The lesson

TRACE = (
    TRACE_SO_FAR.instead_of(
        "k, and also v",
        Step(
            "k, and also v",
            lambda split_heads, x, w_k, Hkv: split_heads(x @ w_k, Hkv),
            {"w_k": "D Hkv·Dh", "w_v": "D Hkv·Dh"},
            "k",
            in_block=True,
            beside=True,
        ),
    )
    .before(
        "attention_weights",
        Step(
            "repeat_kv",
            lambda repeat_kv, k, H, Hkv: repeat_kv(k, H // Hkv),
            makes="k",
            in_block=True,
        ),
    )
    .sliding(Hkv=8)
)
_EXERCISES = [REPEAT_KV, GROUPED_QUERY_ATTENTION, HALVES_TO_PAIRS]
LESSON = Lesson(
    "A real model",
    "Will your functions run somebody else's weights?",
    exercises=_EXERCISES,
    pieces={"shared KV": _EXERCISES},
    trace=TRACE,
)
