"""Lesson 11, Inside the model."""

from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import separate_rows
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.lesson_00_tensors import SOFTMAX
from course_lib.exercises.lesson_09_transformer import TRANSFORMER
from course_lib.exercises.lesson_10_real_model import TRACE as TRACE_SO_FAR
from course_lib.shape_trace import Step, Trace

# record_stream

RECORD_STREAM = Exercise(
    ref.record_stream,
    points=2,
    hints=(
        "This is the loop of your `transformer`, with a list beside it. What is in the list before "
        "the first block runs?",
        "Start the list with the embedding. After each block, add its result. There is no final "
        "norm and no head.",
        "Each block reads `states[-1]`, and you append what it returns. Finish with "
        "`torch.stack(states)`.",
    ),
    cases=TRANSFORMER.cases,
    downstream=downstream.record_stream,
    axes={"ids": "B, T", "return": "L+1, B, T, D"},
)


def _afterwards(change: Function) -> Function:
    """Make an answer from change(the right states, weights, eps)."""
    return lambda ids, w, *rest: change(ref.record_stream(ids, w, *rest), w, rest[-1])


def _stepping(step: Function) -> Function:
    """Make an answer in which each state is step(the states so far, the block)."""

    def record(ids: Tensor, w: dict[str, Any], *rest: Any) -> Tensor:
        states = [w["table"][ids]]
        for b in w["blocks"]:
            states.append(step(states, lambda x, b=b: ref.block(x, b, *rest)))
        return torch.stack(states)

    return record


RECORD_STREAM.mistake(
    "embedding-not-recorded",
    "Your record begins after the first block. The embedding is state 0.",
    _afterwards(lambda states, w, eps: torch.stack(list(states[1:]))),
    _afterwards(lambda states, w, eps: states[1:]),
)
RECORD_STREAM.mistake(
    "last-state-not-recorded",
    "You record what goes into each block, so what comes out of the last one is missing.",
    _afterwards(lambda states, w, eps: torch.stack(list(states[:-1]))),
    _afterwards(lambda states, w, eps: torch.cat([states[:1], states[:-1]])),
)
RECORD_STREAM.mistake(
    "states-normalised",
    "You apply the final norm. The record should hold the stream just as the blocks leave it.",
    _afterwards(lambda states, w, eps: ref.rms_norm(states, w["final_gain"], eps)),
    _afterwards(
        lambda states, w, eps: torch.cat(
            [states[:-1], ref.rms_norm(states[-1:], w["final_gain"], eps)]
        )
    ),
)
RECORD_STREAM.mistake(
    "updates-not-states",
    "You record what each block adds. The running total is wanted.",
    _afterwards(lambda states, w, eps: torch.cat([states[:1], states.diff(dim=0)])),
)
RECORD_STREAM.mistake(
    "states-joined-wrongly",
    "The states are right, but they should lie along a new axis, in front. `cat` makes no new "
    "axis, and `stack` puts it where `dim` says.",
    _afterwards(lambda states, w, eps: states.flatten(0, 1)),
    *(_afterwards(lambda states, w, eps, axis=axis: states.movedim(0, axis)) for axis in (1, -1)),
)
RECORD_STREAM.mistake(
    "only-last-state",
    "You return only the last state. Is every state added to your list, inside the loop?",
    _afterwards(lambda states, w, eps: states[-1]),
    _afterwards(lambda states, w, eps: states[-1:]),
)
RECORD_STREAM.mistake(
    "one-block-recorded",
    "Your record holds the embedding and just one more state. Check your indentation: each state "
    "is added inside the loop, and `return` comes after it.",
    _afterwards(lambda states, w, eps: states[:2]),
    _afterwards(lambda states, w, eps: states[[0, -1]]),
)
RECORD_STREAM.mistake(
    "blocks-out-of-order",
    "You run the blocks backwards, or the same one every time. Each takes one turn, in the order "
    "of the list.",
    *(
        lambda ids, w, *rest, pick=pick: ref.record_stream(
            ids, w | {"blocks": pick(w["blocks"])}, *rest
        )
        for pick in (lambda b: b[::-1], lambda b: b[:1] * len(b), lambda b: b[-1:] * len(b))
    ),
)
RECORD_STREAM.mistake(
    "blocks-not-chained",
    "Every block reads the embedding. Each should read what the one before it gave.",
    _stepping(lambda states, block: block(states[0])),
)
RECORD_STREAM.mistake(
    "residual-added-twice",
    "You add each block's result to the stream. A block has its residual additions inside it, so "
    "its result is already the new stream.",
    _stepping(lambda states, block: states[-1] + block(states[-1])),
)

# logit_lens


def _lens_cases(draw: Draw) -> list[Case]:
    return [
        case(draw.normal(2) * 3, draw.gain(2), draw.normal(3, 2), 0.3),
        case(draw.normal(4, 4) * 2, draw.gain(4), draw.weight(4, 4), 1e-5),
        case(draw.normal(2, 3, 5) * 9, draw.gain(5), draw.weight(7, 5), 1e-5),
        case(draw.normal(3, 4) / 9, draw.gain(4), draw.weight(6, 4), 0.02, about="small numbers"),
    ]


LOGIT_LENS = Exercise(
    ref.logit_lens,
    points=1,
    hints=(
        "What does your `transformer` do after its last block? And what turns logits into "
        "probabilities?",
        "Three of your functions, one after another: the norm, the head and the softmax.",
        "Pass `rms_norm(states, final_gain, eps)` to `tied_head` with the table, and the result "
        "to `softmax`.",
    ),
    cases=_lens_cases,
    downstream=downstream.logit_lens,
    axes={"states": "..., D", "final_gain": "D", "table": "V, D", "return": "..., V"},
    properties=(separate_rows("states"),),
)

LOGIT_LENS.mistake(
    "final-norm-missing",
    "The states reach the head with no norm, so their size decides how sure the lens looks. "
    "The head has only ever seen normalised vectors.",
    using(ref.logit_lens, rms_norm=lambda x, gain, eps: x),
)
LOGIT_LENS.mistake(
    "final-gain-missing",
    "You normalise, but `final_gain` plays no part. The head was trained with it.",
    using(
        ref.logit_lens, rms_norm=lambda x, gain, eps: ref.rms_norm(x, torch.ones_like(gain), eps)
    ),
)
LOGIT_LENS.mistake(
    "layer-norm-used",
    "You centre the states. This model's final norm is RMSNorm.",
    using(ref.logit_lens, rms_norm=lambda x, gain, eps: ref.layer_norm(x, gain, 0 * gain, eps)),
)
LOGIT_LENS.mistake(
    "softmax-missing",
    "You return logits. The lens should give probabilities, which add up to 1 over the tokens.",
    using(ref.logit_lens, softmax=lambda logits: logits),
)
LOGIT_LENS.mistake(
    "likeliest-token-returned",
    "You return the likeliest token. The probability of every token is wanted.",
    using(ref.logit_lens, softmax=lambda logits: logits.argmax(-1)),
)
LOGIT_LENS.mistake(
    "head-missing",
    "Your softmax runs over the D numbers of a state. They first have to be scored against "
    "the table, to give V logits.",
    using(ref.logit_lens, tied_head=lambda x, table: x),
)
LOGIT_LENS.mistake(
    "table-not-transposed",
    "You multiply by the table as it stands, and its tokens are in its rows. Your `tied_head` "
    "deals with that.",
    using(ref.logit_lens, tied_head=lambda x, table: x @ table),
)
inherit(LOGIT_LENS, SOFTMAX, only="softmax-wrong-axis softmax-gives-logs softmax-twice")

# head_score


def _score_cases(draw: Draw) -> list[Case]:
    def patterns(batch: int, heads: int, tokens: int) -> Tensor:
        scores = 2 * draw.normal(batch, heads, tokens, tokens)
        return scores.masked_fill(~ref.causal_mask(tokens), -torch.inf).softmax(-1)

    return [
        case(torch.tensor([[[[1, 0, 0], [0.9, 0.1, 0], [0.1, 0.7, 0.2]]]]), 1),
        case(patterns(2, 3, 5), 2),
        case(patterns(3, 2, 7), 3),
        case(patterns(2, 4, 3), 0, about="a distance of 0"),
        case(patterns(3, 2, 4), 3, about="only one query that can look so far back"),
        case(draw.normal(2, 3, 4, 4).softmax(-1), 1, about="weights made with no mask"),
    ]


HEAD_SCORE = Exercise(
    ref.head_score,
    points=2,
    hints=(
        "For the query at position t, which key is wanted? Which is the first query that has one?",
        "Collect `patterns[:, :, t, t - distance]` for every t from `distance` to the end. Average "
        "over those and over the batch, and keep the heads apart.",
        "`patterns.diagonal(-distance, -2, -1)` has the shape (B, H, T - distance). Take its mean "
        "over the first axis and the last.",
    ),
    cases=_score_cases,
    downstream=downstream.head_score,
    axes={"patterns": "B, H, T, T", "return": "H"},
    no_gradient=("patterns",),
    loops_are_fine=True,
)


def _summing_up(reduce: Function) -> Function:
    """Make an answer from reduce(the right weights as (B, H, T - distance), T)."""
    return lambda patterns, d: reduce(patterns.diagonal(-d, -2, -1), patterns.shape[-1])


HEAD_SCORE.mistake(
    "looks-ahead",
    "You read the key that is after the query, where a causal head has no weight. Rows are "
    "queries, so an earlier key is below the main diagonal.",
    lambda patterns, d: patterns.diagonal(d, -2, -1).mean((0, 2)),
)
HEAD_SCORE.mistake(
    "early-queries-counted",
    "You average over all T queries. The first `distance` of them have no key so far back, and "
    "should not be counted.",
    _summing_up(lambda weights, tokens: weights.sum(-1).mean(0) / tokens),
)
HEAD_SCORE.mistake(
    "index-wraps-round",
    "You read a key for every query, but the first `distance` of them have none so far back. A "
    "negative index counts from the end of the row. Where should your queries start?",
    lambda p, d: p.roll(d, -1).diagonal(0, -2, -1).mean((0, 2)),
    lambda p, d: p.roll(d, -1).diagonal(0, -2, -1).sum(2).mean(0) / (p.shape[-1] - d),
)
HEAD_SCORE.mistake(
    "queries-left-out",
    "Some queries that do have such a key are left out. Check where your loop starts and ends, "
    "and that each turn adds to what the earlier ones found.",
    *(
        _summing_up(lambda w, tokens, kept=kept, share=share: share(w[..., kept], w).mean(0))
        for kept in (slice(1, None), slice(-1), slice(1), slice(-1, None))
        for share in (lambda some, w: some.mean(2), lambda some, w: some.sum(2) / w.shape[2])
    ),
)
HEAD_SCORE.mistake(
    "sum-not-mean",
    "You add the weights up, over the queries or over the batch. Both should be averaged.",
    _summing_up(lambda weights, tokens: weights.sum((0, 2))),
    _summing_up(lambda weights, tokens: weights.sum(2).mean(0)),
    _summing_up(lambda weights, tokens: weights.mean(2).sum(0)),
)
HEAD_SCORE.mistake(
    "averaged-over-wrong-axes",
    "You read the right weights, but average over the wrong axes. The batch and the queries "
    "should go, and the heads should stay.",
    *(
        _summing_up(lambda weights, tokens, axes=axes: weights.mean(axes))
        for axes in [(0, 1, 2), (2,), (0,), (1, 2), (0, 1)]
    ),
)
HEAD_SCORE.mistake(
    "first-text-only",
    "You score only the first text of the batch. Average over all of them.",
    _summing_up(lambda weights, tokens: weights[0].mean(-1)),
)
HEAD_SCORE.mistake(
    "distance-off-by-one",
    "You look one place too near, or too far. A distance of 0 is the query's own position.",
    *(lambda p, d, by=by: p.diagonal(by - d, -2, -1).mean((0, 2)) for by in (1, -1)),
)
HEAD_SCORE.mistake(
    "distance-taken-as-position",
    "Every query reads the same key, the one at position `distance`. The key should move along "
    "with the query.",
    lambda patterns, d: patterns[..., d].mean((0, 2)),
    lambda patterns, d: patterns[..., d:, d].mean((0, 2)),
)


# The lesson


def _stream(record_stream: Function, ids: Tensor, V: int, D: int, F: int, H: int, L: int) -> Tensor:
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("w_q", "w_k", "w_v", "w_o"), (D, D))
    shapes |= {"attention_gain": (D,), "mlp_gain": (D,)}
    shapes |= {"w_gate": (D, F), "w_up": (D, F), "w_down": (F, D)}
    block = {name: torch.ones(shape) for name, shape in shapes.items()}
    weights = {"table": torch.ones(V, D), "blocks": [block] * L, "final_gain": torch.ones(D)}
    return record_stream(ids, weights, H, 10_000.0, 1e-5)


TRACE = Trace(
    (
        *TRACE_SO_FAR.steps[:-2],
        Step("record_stream", _stream, makes="states"),
        *TRACE_SO_FAR.steps[-2:],
    ),
    TRACE_SO_FAR.sliders,
).sliding(Hkv=2)
_EXERCISES = [RECORD_STREAM, LOGIT_LENS, HEAD_SCORE]
LESSON = Lesson(
    "Inside the model",
    "Where do the two banks part?",
    exercises=_EXERCISES,
    pieces={"look inside": _EXERCISES},
    trace=TRACE,
)
