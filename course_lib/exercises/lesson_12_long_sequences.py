"""Lesson 12, Long sequences."""

from typing import Any

import torch
from torch import Tensor, arange

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.lesson_10_real_model import (
    GROUPED_AXES,
    GROUPED_SIZES,
    TURNING_SLIPS,
    add_split_mistake,
    inherit_inner_steps,
)
from course_lib.exercises.lesson_10_real_model import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_weights import grouped_weights
from course_lib.shape_trace import Step

# cache_mask

CACHE_MASK = Exercise(
    ref.cache_mask,
    points=1,
    hints=(
        "Picture the causal mask of the whole text, past and new together. Which of its rows "
        "belong to the new tokens?",
        "New token i is at position n_past + i, and may look at every position up to that one.",
        "The keys stand at `torch.arange(n_past + n_new)`, and the queries at "
        "`torch.arange(n_past, n_past + n_new)`. Make the queries a column with `.unsqueeze(-1)`, "
        "and compare the two with `<=`.",
    ),
    cases=lambda draw: [
        case(1, 2),
        case(4, 3),
        case(2, 5),
        case(5, 1, about="a single new token"),
        case(0, 3, about="no past"),
    ],
    downstream=downstream.cache_mask,
    axes={"return": "n_new, n_past+n_new"},
    picture=("new token", "key"),
)


def _allowed(rule: Function) -> Function:
    """Make an answer from rule(query's position, key's position, n_past)."""
    return lambda past, new: rule(arange(past, past + new).unsqueeze(-1), arange(past + new), past)


CACHE_MASK.mistake(
    "mask-starts-at-zero",
    "Your triangle starts in the top left corner, as if the first new token were at position 0. "
    "It comes after the past, and may see all of it.",
    _allowed(lambda query, key, past: key <= query - past),
)
CACHE_MASK.mistake(
    "mask-is-square",
    "Your mask is square. It needs a row for each new token, and a column for every token, past "
    "and new.",
    lambda past, new: ref.causal_mask(new),
    lambda past, new: ref.causal_mask(past + new),
)
CACHE_MASK.mistake(
    "new-tokens-unmasked",
    "Every new token may look at everything. That is right for a single one, but a prompt comes "
    "as several, and they must not see the ones after them.",
    lambda past, new: torch.ones(new, past + new, dtype=torch.bool),
)
CACHE_MASK.mistake(
    "past-hidden",
    "The new tokens may not look at the past, so the cache would go unused.",
    _allowed(lambda query, key, past: (key <= query) & (key >= past)),
)
CACHE_MASK.mistake(
    "self-hidden",
    "A new token may not look at itself. It should.",
    _allowed(lambda query, key, past: key < query),
)
CACHE_MASK.mistake(
    "one-step-ahead",
    "Each new token may look at the one after it, which is its answer.",
    _allowed(lambda query, key, past: key <= query + 1),
)
CACHE_MASK.mistake(
    "mask-inverted",
    'Your mask has True for the future. True should mean "may look".',
    _allowed(lambda query, key, past: key > query),
    _allowed(lambda query, key, past: key >= query),
)
CACHE_MASK.mistake(
    "past-on-the-right",
    "Your columns for the past come after the new ones. Keys are in the order of the text.",
    lambda past, new: torch.cat([ref.causal_mask(new), torch.ones(new, past).bool()], 1),
)

# cached_attention


def _cached_cases(draw: Draw) -> list[Case]:
    def one(sizes: tuple[int, ...], past: int, about: str = "") -> Case:
        b, t, d, h, kv, dh = sizes
        cache = draw.normal(2, b, kv, past, dh)
        weights = grouped_weights(draw, d, h, kv, dh)
        return case(draw.normal(b, t, d), *cache, *weights, h, 15.0 * t, about=about)

    return [
        one((1, 2, 8, 4, 2, 2), 3),
        one(GROUPED_SIZES[1], 3),
        one(GROUPED_SIZES[2], 0, "an empty cache"),
        one((3, 1, 10, 3, 1, 4), 5, "a single new token"),
    ]


CACHED_ATTENTION = Exercise(
    ref.cached_attention,
    points=3,
    hints=(
        "Compared with `grouped_query_attention`, the queries are only the new tokens', but the "
        "keys and values are everybody's. At which position does the first new token stand?",
        "P is `past_k.shape[2]`. Turn the new queries and keys at positions P to P + T - 1. Join "
        "the past and the new along axis 2. Repeat the heads only for the call to `attention`.",
        "`k = torch.cat([past_k, turned_new_k], dim=2)`, and `v` likewise, unturned. Attend with "
        "`cache_mask(P, T)`, and return the projected output, `k` and `v`.",
    ),
    cases=_cached_cases,
    downstream=downstream.cached_attention,
    axes=GROUPED_AXES | {"past_k": "B, Hkv, P, Dh", "past_v": "B, Hkv, P, Dh", "w_o": "H*Dh, D"},
)


def _cached(
    turned: str = "qk",
    start: Function = lambda name, past_k: past_k.shape[2],
    join: Function = lambda past, new: torch.cat([past, new], 2),
    keep: Function = lambda joined, new, group: joined,
    backwards: str = "",
) -> Function:
    """Make an answer from what it turns, from where, and how it joins and returns the cache."""

    def attend(x: Tensor, past_k: Tensor, past_v: Tensor, *rest: Any) -> Any:
        *weights, w_o, n_heads, base = rest
        kv_heads, n_new = past_k.shape[1], x.shape[1]
        group, new = n_heads // kv_heads, {}
        for name, w in zip("qkv", weights, strict=True):
            h = ref.split_heads(x @ w, n_heads if name == "q" else kv_heads)
            at = start(name, past_k) + arange(n_new)
            new[name] = ref.rope(h, at, base) if name in turned else h
        k, v = (
            join(new[name], past) if name in backwards else join(past, new[name])
            for name, past in (("k", past_k), ("v", past_v))
        )
        mask = ref.cache_mask(k.shape[2] - n_new, n_new)
        mixed = ref.attention(new["q"], ref.repeat_kv(k, group), ref.repeat_kv(v, group), mask)
        return ref.merge_heads(mixed) @ w_o, keep(k, new["k"], group), keep(v, new["v"], group)

    return attend


def _turning_the_past(x: Tensor, past_k: Tensor, *rest: Any) -> Any:
    return ref.cached_attention(x, ref.rope(past_k, arange(past_k.shape[2]), rest[-1]), *rest)


CACHED_ATTENTION.mistake(
    "positions-restart",
    "Your new queries or keys are turned as if the text began with them. They carry on from the "
    "end of the past.",
    _cached(start=lambda name, past_k: 0),
    _cached(start=lambda name, past_k: past_k.shape[2] * (name == "q")),
    _cached(start=lambda name, past_k: past_k.shape[2] * (name == "k")),
)
CACHED_ATTENTION.mistake(
    "positions-off-by-one",
    "Your new positions are out by one. If P tokens have gone before, at 0 to P - 1, where is the "
    "next?",
    *(_cached(start=lambda name, past_k, by=by: past_k.shape[2] + by) for by in (1, -1)),
)
CACHED_ATTENTION.mistake(
    "past-length-from-wrong-axis",
    "You take the number of heads or of features for the length of the past. In `past_k`, the "
    "tokens are on axis 2.",
    *(_cached(start=lambda name, past_k, axis=axis: past_k.shape[axis]) for axis in (1, 3)),
    traces=lambda x, past_k, *_: [ref.cache_mask(past_k.shape[i], x.shape[1]) for i in (1, 3)],
)
CACHED_ATTENTION.mistake(
    "past-length-includes-new",
    "Your mask counts the new tokens as part of the past too, so it has T columns too many. Do "
    "you measure the past before the new keys are joined on, or after?",
    using(ref.cached_attention, cache_mask=lambda past, new: ref.cache_mask(past + new, new)),
    traces=lambda x, past_k, *_: [ref.cache_mask(past_k.shape[2] + x.shape[1], x.shape[1])],
)
add_split_mistake(CACHED_ATTENTION, lambda x, past_k, past_v, *rest: ref.rope_attention(x, *rest))
CACHED_ATTENTION.mistake(
    "past-turned-again",
    "You turn the past keys. They were turned when they were new. Turn only the new keys, before "
    "you join them on.",
    _turning_the_past,
)
CACHED_ATTENTION.mistake(
    "new-before-past",
    "You put the new keys or values before the past ones. Both should be in the order of the text.",
    *(_cached(backwards=which) for which in ("kv", "k", "v")),
)
CACHED_ATTENTION.mistake(
    "kv-not-repeated",
    "The keys and the values reach `attention` with fewer heads than the queries have. Both need "
    "to be repeated for that call.",
    using(ref.cached_attention, repeat_kv=lambda x, n: x),
)
CACHED_ATTENTION.mistake(
    "joined-on-wrong-axis",
    "You join the past and the new along the wrong axis. It is the tokens that grow in number.",
    *(_cached(join=lambda *both, axis=axis: torch.cat(both, axis)) for axis in (0, 1, 3)),
)
CACHED_ATTENTION.mistake(
    "cache-holds-only-new",
    "Your output is right, but you return only the new keys and values, so the past would be "
    "forgotten at the next call.",
    _cached(keep=lambda joined, new, group: new),
)
CACHED_ATTENTION.mistake(
    "cache-not-extended",
    "Your output is right, but you return the cache as it came, without the new tokens.",
    _cached(keep=lambda joined, new, group: joined[:, :, : -new.shape[2]]),
)
CACHED_ATTENTION.mistake(
    "cache-holds-repeats",
    "Your output is right, but you return the keys and values after `repeat_kv`. The cache should "
    "keep only the Hkv different heads.",
    _cached(keep=lambda joined, new, group: ref.repeat_kv(joined, group)),
)
CACHED_ATTENTION.mistake(
    "cache-not-returned",
    "You return the output alone. The next call needs the keys and the values too.",
    lambda *args: ref.cached_attention(*args)[0],
)
CACHED_ATTENTION.mistake(
    "mask-arguments-swapped",
    "You hand `cache_mask` its two numbers the wrong way round. The past comes first.",
    using(ref.cached_attention, cache_mask=lambda past, new: ref.cache_mask(new, past)),
)
for _id, (_turned, _message) in TURNING_SLIPS.items():
    CACHED_ATTENTION.mistake(_id, _message, _cached(turned=_turned))
inherit(
    CACHED_ATTENTION,
    CACHE_MASK,
    only="mask-starts-at-zero mask-is-square new-tokens-unmasked past-hidden one-step-ahead",
)
inherit_inner_steps(CACHED_ATTENTION)

# rescale_positions

RESCALE_POSITIONS = Exercise(
    ref.rescale_positions,
    points=1,
    hints=(
        "Every position is multiplied by the same number. What number takes 256 to 64?",
        "The factor is the trained length over the new one. It should never be above 1.",
        "Multiply `positions` by `min(1.0, trained_length / new_length)`.",
    ),
    cases=lambda draw: [
        case(arange(4), 2, 4),
        case(arange(7), 3, 10),
        case(arange(20, 23), 16, 40, about="positions that start past 0"),
        case(arange(5.0), 8, 5, about="a text shorter than the trained length"),
    ],
    downstream=downstream.rescale_positions,
    axes={"positions": "T", "return": "T"},
    no_gradient=("positions",),
    any_dtype=True,
)

RESCALE_POSITIONS.mistake(
    "factor-upside-down",
    "Your positions spread further apart. They should be squeezed into the trained length.",
    lambda at, trained, new: at * max(1.0, new / trained),
    lambda at, trained, new: at * (new / trained),
)
RESCALE_POSITIONS.mistake(
    "short-text-stretched",
    "You also rescale a text that is shorter than the trained length. The model knows those "
    "positions already, so leave them.",
    lambda at, trained, new: at * (trained / new),
)
RESCALE_POSITIONS.mistake(
    "comparison-reversed",
    "You leave a long text as it is, and rescale a short one. It should be the other way round: "
    "check your comparison, or your choice of `min` or `max`.",
    lambda at, trained, new: at * max(1.0, trained / new),
)
RESCALE_POSITIONS.mistake(
    "positions-rounded",
    "You round, so neighbouring tokens share a position, or the factor becomes 0. RoPE is "
    "happy with fractions. They are lost by `//` or `int`, and by being stored in a tensor of "
    "whole numbers, as `positions` may be.",
    lambda at, trained, new: ref.rescale_positions(at, trained, new).floor(),
    lambda at, trained, new: ref.rescale_positions(at, trained, new).round(),
    lambda at, trained, new: at * min(1, trained // new),
)
RESCALE_POSITIONS.mistake(
    "factor-from-positions",
    "You work the factor out from the positions that you were given, which may be only a few "
    "of the text's. Use `new_length`.",
    lambda at, trained, new: at * min(1.0, trained / len(at)),
    lambda at, trained, new: at * min(1.0, trained / at.max()),
)
RESCALE_POSITIONS.mistake(
    "positions-cut-off",
    "You cut the positions off at the trained length, or wrap them round. Every one should be "
    "scaled, so that they stay evenly spaced and in order.",
    lambda at, trained, new: at.clamp(max=trained),
    lambda at, trained, new: at.clamp(max=trained - 1),
    lambda at, trained, new: at % trained,
)
RESCALE_POSITIONS.mistake(
    "last-positions-matched",
    "You make the last position land on the last trained one. That is close, but here the "
    "factor is the ratio of the lengths themselves, with no minus 1.",
    lambda at, trained, new: at * min(1.0, (trained - 1) / (new - 1)),
)


# The lesson

TRACE = (
    TRACE_SO_FAR.instead_of(
        "mask", Step("mask", lambda cache_mask, P, T: cache_mask(P, T), makes="mask", shown=False)
    )
    .before(
        "repeat_kv",
        Step(
            "k, with the cache",
            lambda k, Hkv, P, Dh: torch.cat([torch.ones(1, Hkv, P, Dh), k], dim=2),
            makes="k",
            in_block=True,
            beside=True,
        ),
    )
    .highlighting("repeat_kv", "attention_weights")
    .sliding(T=1, Hkv=2, P=50)
)
_EXERCISES = [CACHE_MASK, CACHED_ATTENTION, RESCALE_POSITIONS]
LESSON = Lesson(
    "Long sequences",
    "What goes wrong when the text gets long?",
    exercises=_EXERCISES,
    pieces={"KV cache": _EXERCISES},
    trace=TRACE,
)
