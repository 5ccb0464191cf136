"""Lesson 04, Heads."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import causal, holds, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.lesson_03_attention import ATTENTION, CAUSAL_MASK
from course_lib.exercises.lesson_03_attention import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_weights import attention_inputs
from course_lib.shape_trace import Step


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
    downstream=downstream.split_heads,
    axes={"x": "B, T, D", "return": "B, H, T, Dh"},
    properties=(_ONLY_MOVES_NUMBERS, separate_sequences("x")),
    picture=("token", "number within a head"),
)

SPLIT_HEADS.mistake(
    "split-by-one-reshape",
    "The shape is right, but the numbers are in the wrong places: each head holds pieces of the "
    "wrong tokens. A reshape keeps the numbers in their order, so it can cut an axis in two, but "
    "it cannot move H in front of T.",
    lambda x, h: x.reshape(len(x), h, x.shape[1], -1),
)
SPLIT_HEADS.mistake(
    "heads-not-moved-forward",
    "You cut the vectors correctly, but the result is (B, T, H, Dh). Attention works on the last "
    "two axes, so those must be T and Dh. What is left to do?",
    lambda x, h: x.unflatten(-1, (h, -1)),
)
SPLIT_HEADS.mistake(
    "heads-interleaved",
    "Your heads take turns, a number each, as when dealing cards. Head 0 should get the first Dh "
    "numbers in one piece. In your reshape, which comes first, H or Dh?",
    lambda x, h: x.unflatten(-1, (-1, h)).permute(0, 3, 1, 2),
)
SPLIT_HEADS.mistake(
    "head-count-and-width-swapped",
    "You make Dh heads of width H. `n_heads` is how many pieces there are, and not the size of "
    "each.",
    lambda x, h: x.unflatten(-1, (-1, h)).transpose(1, 2),
)
SPLIT_HEADS.mistake(
    "split-swaps-wrong-axes",
    "You cut the vectors correctly, and then put the axes in the wrong order. After the cut they "
    "are (B, T, H, Dh). Which two have to change places?",
    *(
        lambda x, h, order=order: x.unflatten(-1, (h, -1)).permute(order)
        for order in (
            (0, 1, 3, 2),
            (1, 0, 2, 3),
            (2, 0, 1, 3),
            (0, 2, 3, 1),
            (0, 3, 2, 1),
            (2, 1, 0, 3),
        )
    ),
)
SPLIT_HEADS.mistake(
    "split-swaps-before-cutting",
    "Your reshape and your transpose do not fit together, so tokens are mixed up with heads. Cut "
    "the last axis first, leaving B and T as they are, and move an axis only after that.",
    lambda x, h: x.mT.reshape(len(x), h, x.shape[1], -1),
    lambda x, h: x.reshape(len(x), h, -1, x.shape[1]).mT,
    lambda x, h: x.reshape(len(x), h, x.shape[1], -1).transpose(1, 2),
)
SPLIT_HEADS.mistake(
    "heads-all-alike",
    "All your heads hold the same numbers. Each should get its own piece of the vector.",
    lambda x, h: torch.stack([x[..., : x.shape[-1] // h]] * h, 1),
    lambda x, h: torch.stack([x] * h, 1),
)
SPLIT_HEADS.mistake(
    "heads-folded-into-batch",
    "Your heads are laid out along the batch axis. They should have an axis of their own. "
    "`torch.stack` makes a new axis, and `torch.cat` does not.",
    lambda x, h: torch.cat(x.chunk(h, -1)),
    lambda x, h: ref.split_heads(x, h).flatten(0, 1),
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
    downstream=downstream.merge_heads,
    axes={"x": "B, H, T, Dh", "return": "B, T, D"},
    properties=(_ONLY_MOVES_NUMBERS, separate_sequences("x")),
    picture=("token", "number"),
)

MERGE_HEADS.mistake(
    "merge-by-one-reshape",
    "The shape is right, but each row holds pieces of several tokens, and some of those are from "
    "the future. A reshape can only join axes that are next to each other, and T stands between H "
    "and Dh.",
    lambda x: x.reshape(len(x), x.shape[2], -1),
)
MERGE_HEADS.mistake(
    "merge-interleaved",
    "Your heads' numbers alternate. Head 0's Dh numbers should come first, in one piece, then "
    "head 1's. In which order are H and Dh just before you join them?",
    lambda x: x.permute(0, 2, 3, 1).flatten(2),
)
MERGE_HEADS.mistake(
    "merge-swaps-wrong-axes",
    "The axes are in the wrong order when you join them, so tokens are mixed up. Just before the "
    "reshape they should be (B, T, H, Dh).",
    *(
        lambda x, order=order: x.permute(order).reshape(len(x), x.shape[2], -1)
        for order in (
            (0, 1, 3, 2),
            (1, 0, 2, 3),
            (0, 3, 2, 1),
            (0, 3, 1, 2),
            (2, 0, 1, 3),
            (2, 1, 0, 3),
        )
    ),
)
MERGE_HEADS.mistake(
    "heads-pooled",
    "You add or average the heads, which loses what each one found. They should lie side by side, "
    "in a vector H times as long.",
    lambda x: x.sum(1),
    lambda x: x.mean(1),
)
MERGE_HEADS.mistake(
    "heads-not-joined",
    "You move the axes correctly, but H and Dh are still separate. They should become one axis, "
    "of size D.",
    lambda x: x.transpose(1, 2),
)
MERGE_HEADS.mistake(
    "merge-joins-wrong-axes",
    "You join the wrong pair of axes. H and Dh should become D, and T should stay as it is. Does "
    "each of your names for the sizes match its axis in (B, H, T, Dh)?",
    lambda x: x.flatten(2),
    lambda x: x.flatten(1, 2),
    lambda x: x.transpose(1, 2).flatten(1, 2),
    lambda x: x.transpose(1, 2).reshape(*x.shape[:2], -1),
)
MERGE_HEADS.mistake(
    "heads-reversed",
    "Your heads are laid out last first. Head 0 should come first, to undo `split_heads`.",
    lambda x: ref.merge_heads(x.flip(1)),
)
MERGE_HEADS.mistake(
    "merge-joins-before-swapping",
    "You reshape first and transpose afterwards, and by then the tokens are mixed up. Bring H "
    "next to Dh first, and join them last.",
    lambda x: x.reshape(len(x), -1, x.shape[2]).mT,
    lambda x: x.reshape(len(x), x.shape[2], -1).mT,
)
MERGE_HEADS.mistake(
    "one-head-kept",
    "You keep a single head, and lose what the others found. All H should lie side by side.",
    lambda x: x[:, 0],
    lambda x: x[:, -1],
)

# multi_head_attention


def lower_the_scores(w_q: Tensor, w_k: Tensor, feature_0: float) -> None:
    """Bring every score of one head of width 4 near -60, where each token has this feature 0.

    Then a blocked score that is merely very low stands out.
    """
    w_q[:, 2], w_k[:, 2] = 0.0, 0.0  # in the pair that RoPE turns most slowly
    w_q[0, 2], w_k[0, 2] = 12 / feature_0, -10 / feature_0


def low_score_case(draw: Draw, *rest: float) -> Case:
    x, w_q, w_k, w_v, w_o = attention_inputs(draw, 1, 3, 4)
    x[..., 0] = 1.0
    lower_the_scores(w_q, w_k, 1.0)
    return case(x, w_q, w_k, w_v, w_o, 1, *rest, about="scores far below 0", gradient=False)


def _multi_head_attention_cases(draw: Draw) -> list[Case]:
    return [
        case(*attention_inputs(draw, 1, 3, 4), 2),
        case(*attention_inputs(draw, 2, 5, 12), 3),
        case(*attention_inputs(draw, 3, 4, 8), 4),
        case(*attention_inputs(draw, 1, 3, 6), 2),  # T = Dh, so that a missing transpose runs
        case(*attention_inputs(draw, 2, 3, 5), 1, about="a single head"),
        case(*attention_inputs(draw, 2, 1, 6), 2, about="a single token"),
        low_score_case(draw),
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
    downstream=downstream.multi_head_attention,
    axes={"x": "B, T, D", "return": "B, T, D"}
    | dict.fromkeys(("w_q", "w_k", "w_v", "w_o"), "D, D"),
    properties=(separate_sequences("x"), causal("x")),
    builtins=("multi_head_attention_forward", "native_multi_head_attention"),
)


def _scaled_by(attend: Function, factor: Callable[[int], float]) -> Function:
    """Multiply the scores by factor(H)."""
    return using(attend, attention=lambda q, *rest: ref.attention(q * factor(q.shape[1]), *rest))


def _without(attend: Function, *places: int) -> Function:
    """Skip the projections at these places among the arguments."""

    def wrong(*args: Any) -> Tensor:
        return attend(*(torch.eye(len(a)) if i in places else a for i, a in enumerate(args)))

    return wrong


def _finite_fill(q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
    return (q @ k.mT / math.sqrt(q.shape[-1])).masked_fill(~mask, -1e9).softmax(-1)


def pieces_of(x: Tensor, n_heads: int) -> list[Tensor]:
    """Cut x itself into heads, in each way that one might."""
    if n_heads == 1 or x.shape[-1] % n_heads:
        return []
    heads = ref.split_heads(x, n_heads)
    return [heads, heads.transpose(1, 2), heads[:, 0]]


def add_head_mistakes(exercise: Exercise, answers: int | None = None) -> None:
    """Catalogue the slips of any exercise that begins (x, w_q, w_k, w_v, w_o, n_heads)."""
    attend = exercise.oracle
    exercise.mistake(
        "scale-from-model-width",
        "You divide the scores by the square root of D, the width of the whole model. Each score "
        "is a dot product within one head, so it has only Dh terms.",
        _scaled_by(attend, lambda heads: heads**-0.5),
    )
    exercise.mistake(
        "scale-from-head-count",
        "You divide the scores by the square root of the number of heads. The scale should come "
        "from Dh, the number of terms in each score.",
        using(
            attend,
            attention=lambda q, *rest: ref.attention(
                q * math.sqrt(q.shape[-1] / q.shape[1]), *rest
            ),
        ),
    )
    exercise.mistake(
        "w_o-missing",
        "You lay the heads side by side and stop. Without `w_o`, what each head found stays in "
        "its own slice of the vector, and is never combined with the others.",
        _without(attend, 4),
    )
    exercise.mistake(
        "projection-missing",
        "`x` goes in as queries, keys or values without being projected. Each of the three needs "
        "its own matrix, so that a token can ask for one thing and offer another.",
        *(_without(attend, *places) for places in ((3,), (1,), (2,), (1, 2), (1, 2, 3))),
    )
    exercise.mistake(
        "one-projection-for-all",
        "Your queries, keys and values all come from the same matrix. Each has its own. Was a "
        "line copied and not quite edited?",
        lambda x, w_q, w_k, w_v, *rest: attend(x, w_q, w_q, w_q, *rest),
    )
    exercise.mistake(
        "heads-not-split",
        "Your result is that of one wide head, whatever `n_heads` is. Each head should get its "
        "own slice of q, k and v, and so its own weights.",
        lambda *args: attend(*args[:5], 1, *args[6:]),
    )
    exercise.mistake(
        "mask-ignored",
        "Every position can read every other, so the model could copy the answer instead of "
        "predicting it. This attention should be causal. Which mask does it get?",
        using(attend, causal_mask=lambda n: torch.ones(n, n, dtype=torch.bool)),
    )
    exercise.mistake(
        "mask-hides-self",
        "Your mask stops a position from looking at itself, so the first has nothing to look at. "
        "What should the diagonal be?",
        *(
            using(
                attend, causal_mask=lambda n: ref.causal_mask(n).tril(-1), attention_weights=weigh
            )
            for weigh in (ref.attention_weights, _finite_fill)
        ),
    )
    exercise.mistake(
        "mask-wrong-size",
        "Your mask is built for the wrong size. It needs a row and a column for each token, and "
        "in `x` the tokens are axis 1.",
        *(
            lambda x, *rest, size=size: using(
                attend, causal_mask=lambda n: ref.causal_mask(size(x, rest[4]))
            )(x, *rest)
            for size in (lambda x, h: len(x), lambda x, h: x.shape[-1], lambda x, h: h)
        ),
    )
    exercise.mistake(
        "heads-scrambled",
        "You split and merge the heads with a reshape alone. The shapes come out right, but each "
        "head holds pieces of the wrong tokens, so the mask no longer hides the future. A reshape "
        "cannot move H past T.",
        using(
            attend,
            split_heads=SPLIT_HEADS.known("split-by-one-reshape").answers[0],
            merge_heads=MERGE_HEADS.known("merge-by-one-reshape").answers[0],
        ),
    )
    exercise.mistake(
        "heads-interleaved",
        "Your heads take turns at the numbers of a vector, as when dealing cards. Here head 0 "
        "gets the first Dh in one piece, which is what trained weights will expect.",
        using(
            attend,
            split_heads=SPLIT_HEADS.known("heads-interleaved").answers[0],
            merge_heads=MERGE_HEADS.known("merge-interleaved").answers[0],
        ),
        convention=True,
    )
    exercise.mistake(
        "split-interleaved",
        "You split the heads by taking turns at the numbers, and merge them as whole pieces. Head "
        "0 should get the first Dh numbers. In your reshape, which comes first, H or Dh?",
        using(attend, split_heads=SPLIT_HEADS.known("heads-interleaved").answers[0]),
    )
    exercise.mistake(
        "input-added",
        "You add `x` on to the result. The residual addition is made outside, by the code that "
        "calls this layer.",
        lambda x, *rest: x + attend(x, *rest),
    )
    exercise.mistake(
        "w_o-too-early",
        "You apply `w_o` before attention has mixed the tokens. Its job is to combine what the "
        "heads found, so it comes after they are merged.",
        lambda x, w_q, w_k, w_v, w_o, *rest: _without(attend, 4)(
            x, w_q, w_k, w_v @ w_o, w_o, *rest
        ),
        lambda x, w_q, w_k, w_v, w_o, *rest: _without(attend, 4)(
            x @ w_o, w_q, w_k, w_v, w_o, *rest
        ),
    )
    exercise.mistake(
        "attends-across-heads",
        "You cut the vectors into heads, but leave the axes as (B, T, H, Dh). Attention works on "
        "the last two, so a token's heads look at each other, and no token looks at another.",
        using(
            attend,
            split_heads=lambda x, h: x.unflatten(-1, (h, -1)),
            attention=lambda q, k, v, mask: ref.attention(q, k, v, ref.causal_mask(q.shape[-2])),
            merge_heads=lambda x: x.flatten(2),
        ),
        using(
            attend,
            split_heads=lambda x, h: x.unflatten(-1, (h, -1)),
            merge_heads=lambda x: x.flatten(2),
        ),
    )
    exercise.mistake(
        "heads-averaged",
        "Your result is divided by the number of heads, or the heads are averaged. They should "
        "lie side by side at full size, and `w_o` combines them.",
        lambda *args: attend(*args) / args[5],
        using(attend, merge_heads=lambda x: ref.merge_heads(x.mean(1, True).expand_as(x))),
        using(attend, merge_heads=lambda x: ref.merge_heads(x.sum(1, True).expand_as(x))),
    )
    exercise.mistake(
        "one-head-for-all",
        "All your heads give the same result. If you loop over them, does each turn take its own "
        "slice?",
        *(
            using(attend, merge_heads=lambda x, h=h: ref.merge_heads(x[:, h, None].expand_as(x)))
            for h in (0, -1)
        ),
    )
    exercise.mistake(
        "w_o-twice",
        "You apply `w_o` twice. It is used once, after the heads are merged.",
        lambda *args: attend(*args) @ args[4],
    )
    exercise.mistake(
        "projections-transposed",
        "You use `w_q`, `w_k` and `w_v` transposed. Every weight matrix here is stored as (in, "
        "out), ready to stand on the right of `@` as it is.",
        lambda x, w_q, w_k, w_v, *rest: attend(x, w_q.T, w_k.T, w_v.T, *rest),
    )
    exercise.mistake(
        "projections-chained",
        "Your keys or values are projected from an earlier projection. All three should be made "
        "from `x` itself.",
        lambda x, w_q, w_k, w_v, *rest: attend(x, w_q, w_q @ w_k, w_q @ w_k @ w_v, *rest),
    )
    exercise.mistake(
        "projects-split-heads",
        "You project while the vectors are split into heads, which are only Dh wide. Each head's "
        "query, key and value come from all D numbers of a token. Project first and split "
        "afterwards, and merge before you apply `w_o`.",
        lambda x, w_q, *rest: (
            ref.split_heads(x, rest[3]) @ w_q if rest[3] > 1 else attend(x, w_q, *rest)
        ),
        traces=lambda x, *rest: pieces_of(x, rest[4]),
        meets=("w_q", "w_k", "w_v"),
    )
    exercise.mistake(
        "activation-before-w_o",
        "You put the merged heads through an activation. They go straight into `w_o`: softmax is "
        "the only bend in this layer.",
        *(
            using(attend, merge_heads=lambda x, f=f: f(ref.merge_heads(x)))
            for f in (torch.relu, ref.softmax)
        ),
    )
    exercise.mistake(
        "values-pass-unmixed",
        "Each token gets its own value back, with nothing from the tokens before it. Is it "
        "attention's result that you merge, and does your mask leave the past open?",
        using(attend, attention=lambda q, k, v, mask: v),
    )
    inherit(exercise, SPLIT_HEADS, only="split-by-one-reshape head-count-and-width-swapped")
    inherit(
        exercise,
        MERGE_HEADS,
        only="merge-by-one-reshape merge-interleaved merge-swaps-wrong-axes heads-reversed",
    )
    inherit(exercise, CAUSAL_MASK, only="mask-looks-forward mask-one-ahead")
    inherit(
        exercise,
        ATTENTION,
        skip="own-causal-mask mask-transposed mask-one-row-for-all scale-from-values "
        "softmax-overflows",
        answers=answers,
    )


add_head_mistakes(MULTI_HEAD_ATTENTION)


# The lesson

TRACE = (
    TRACE_SO_FAR.instead_of(
        "q",
        Step(
            "q",
            lambda split_heads, x, w_q, H: split_heads(x @ w_q, H),
            {"w_q": "D D"},
            "q",
            in_block=True,
        ),
    )
    .instead_of(
        "k, and also v",
        Step(
            "k, and also v",
            lambda split_heads, x, w_k, H: split_heads(x @ w_k, H),
            {"w_k": "D D", "w_v": "D D"},
            "k",
            in_block=True,
            beside=True,
        ),
    )
    .after(
        "attention",
        Step(
            "merge_heads, w_o",
            lambda merge_heads, x, w_o: merge_heads(x) @ w_o,
            {"w_o": "D D"},
            in_block=True,
        ),
    )
    .highlighting("attention_weights", "attention")
    .sliding(H=8)
)
_EXERCISES = [SPLIT_HEADS, MERGE_HEADS, MULTI_HEAD_ATTENTION]
LESSON = Lesson(
    "Heads",
    "How can it read several at once?",
    exercises=_EXERCISES,
    pieces={"heads": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
