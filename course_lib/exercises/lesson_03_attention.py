"""Lesson 03, Attention."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import holds, separate_sequences
from course_lib.checking.running import Answer
from course_lib.checking.values import same
from course_lib.checking.verdict import Verdict, refuse
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit
from course_lib.exercises.judge_testers import examine_tester
from course_lib.exercises.leaky_layers import fainter_leaks, leak_cases
from course_lib.exercises.lesson_00_tensors import ROWS_ARE_SHARES, SOFTMAX
from course_lib.exercises.lesson_02_bigram import TRACE as TRACE_SO_FAR
from course_lib.exercises.watch_testers import watch_leak_test
from course_lib.shape_trace import Step

# causal_mask

CAUSAL_MASK = Exercise(
    ref.causal_mask,
    points=1,
    hints=(
        "Draw a 3 by 3 grid. Row i is the position that is looking, and column j is the one "
        "looked at. Which squares are allowed?",
        "Entry [i, j] is True when j is at most i: the diagonal and everything below it. You can "
        "compare a column of positions with a row of them, or cut a triangle out of a square.",
        "`.tril()` keeps a matrix's lower triangle, diagonal included. Start from `torch.ones`, "
        "with `dtype=torch.bool`.",
    ),
    cases=lambda draw: [case(n) for n in (3, 1, 2, 5, 8, 70)],
    downstream=downstream.causal_mask,
    axes={"return": "n, n"},
    picture=("query", "key"),
)


def _all_true(n: int) -> Tensor:
    return torch.ones(n, n, dtype=torch.bool)


CAUSAL_MASK.mistake(
    "mask-inverted",
    "Your mask is True exactly where looking is forbidden. Some libraries use it that way round; "
    "in this course True means that a position may look.",
    lambda n: _all_true(n).triu(1),
)
CAUSAL_MASK.mistake(
    "mask-looks-forward",
    "Your mask lets each position look at itself and the future, and hides the past. The row is "
    "the one who looks, and the column is the one looked at. Which triangle is that?",
    lambda n: _all_true(n).triu(),
)
CAUSAL_MASK.mistake(
    "mask-hides-self",
    "Your mask stops a position from looking at itself. Then the first position has nothing to "
    "look at, and softmax has nothing to share out. What should the diagonal be?",
    lambda n: _all_true(n).tril(-1),
)
CAUSAL_MASK.mistake(
    "mask-one-ahead",
    "Your mask lets each position look one step ahead, which is exactly the token that it has to "
    "predict. Where should the triangle end?",
    lambda n: _all_true(n).tril(1),
)
CAUSAL_MASK.mistake(
    "mask-blocks-nothing",
    "Every position may look at every other, so the model could read the answer instead of "
    "predicting it. Where is the future blocked?",
    _all_true,
)
CAUSAL_MASK.mistake(
    "mask-only-self",
    "Each position may look only at itself, so it learns nothing from the tokens before it. The "
    "whole of the past should be open.",
    lambda n: torch.eye(n, dtype=torch.bool),
)
CAUSAL_MASK.mistake(
    "mask-not-boolean",
    "Your pattern is right, but it is made of numbers. A mask should hold True and False, so that "
    "`~` can flip it and `masked_fill` can read it. What is its dtype?",
    *(
        lambda n, dtype=dtype: ref.causal_mask(n).to(dtype)
        for dtype in (torch.float32, torch.int64, torch.int32, torch.uint8)
    ),
)
CAUSAL_MASK.mistake(
    "mask-is-additive",
    "Your mask holds 0 and -inf, ready to be added to the scores. Here a mask holds booleans, and "
    "attention puts in the -inf itself.",
    lambda n: ref.causal_mask(n).float().log(),
    convention=True,
)
CAUSAL_MASK.mistake(
    "mask-wrong-size",
    "Your mask has the right pattern, but it is one too large or too small. It should have "
    "exactly n rows and n columns.",
    lambda n: ref.causal_mask(n + 1),
    lambda n: ref.causal_mask(n - 1),
)
CAUSAL_MASK.mistake(
    "mask-mirrored",
    "Your triangle is in the wrong corner. Row 0 should allow column 0 alone, and each row after "
    "it one column more.",
    lambda n: ref.causal_mask(n).flip(0),
    lambda n: ref.causal_mask(n).flip(1),
)
CAUSAL_MASK.mistake(
    "mask-short-window",
    "Each position may look only a short way back. The whole of the past should be open.",
    *(lambda n, back=back: ref.causal_mask(n).triu(-back) for back in (1, 2, 3)),
)
CAUSAL_MASK.mistake(
    "mask-one-axis",
    "Your mask has a single axis. To compare every position with every other, one list of "
    "positions has to be a column, which `unsqueeze(-1)` makes, and the other a row.",
    lambda n: torch.ones(n, dtype=torch.bool),
)

# attention_weights


def _attention_cases(draw: Draw) -> list[Case]:
    def drawn(batch: tuple[int, ...], tq: int, tk: int, dk: int, dv: int) -> list[Tensor]:
        return [draw.normal(*batch, *shape) for shape in ((tq, dk), (tk, dk), (tk, dv))]

    # Every score is near -120, so a blocked score that is merely very low stands out, and so does
    # an exp with no shift, which rounds to 0 there.
    low_q, low_k, low_v = drawn((), 2, 3, 4, 2)
    low_q[:, 0], low_k[:, 0] = 12.0, -20.0
    return [
        case(
            tensor([[1.0, 0.0], [0.5, 2.0]]),
            tensor([[2.0, 1.0], [0.0, 1.0], [1.0, -1.0]]),
            tensor([[1.0], [10.0], [100.0]]),
            tensor([[True, True, False], [True, True, True]]),
        ),
        case(*drawn((), 3, 3, 3, 3), ref.causal_mask(3)),
        case(*drawn((2,), 4, 4, 3, 5), ref.causal_mask(4)),
        case(*drawn((2,), 3, 5, 6, 4), draw.mask(2, 3, 5)),
        case(*drawn((2, 3), 4, 6, 5, 7), draw.mask(2, 1, 4, 6)),
        case(*drawn((3,), 1, 4, 2, 5), torch.ones(1, 4, dtype=torch.bool), about="a single query"),
        case(
            low_q,
            low_k,
            low_v,
            tensor([[True, False, True], [False, True, True]]),
            about="scores that are all far below 0",
            gradient=False,
        ),
    ]


def _attention_weights_cases(draw: Draw) -> list[Case]:
    return [
        case(*full.args[:2], full.args[3], about=full.about, gradient=full.gradient)
        for full in _attention_cases(draw)
    ]


ATTENTION_WEIGHTS = Exercise(
    ref.attention_weights,
    points=3,
    hints=(
        "There are four steps: score every query against every key, scale the scores, block the "
        "forbidden ones, and share out. What score does softmax turn into a weight of 0?",
        "The scores are `q` times `k` with its last two axes swapped, divided by the square root "
        "of Dk. Where the mask is False, make the score -inf. Softmax comes last.",
        "`k.transpose(-2, -1)` swaps the axes, and `q.shape[-1]` is Dk. "
        "`scores.masked_fill(where, -math.inf)` fills the places that are True in `where`, so it "
        "needs the opposite of the mask: `~mask`.",
    ),
    cases=_attention_weights_cases,
    downstream=downstream.attention_weights,
    axes={"q": "..., Tq, Dk", "k": "..., Tk, Dk", "mask": "..., Tq, Tk", "return": "..., Tq, Tk"},
    properties=(
        holds(
            lambda weights, q, k, mask: bool((weights * ~mask).abs().max() < 1e-4),
            "Some keys get weight although the mask is False there. A blocked key must get none "
            "at all. What is its score at the moment that softmax sees it?",
        ),
        ROWS_ARE_SHARES,
        separate_sequences("q"),
    ),
    builtins=("scaled_dot_product_attention",),
    picture=("query", "key"),
)


def _scores(q: Tensor, k: Tensor) -> Tensor:
    return q @ k.mT / math.sqrt(q.shape[-1])


def _scored(score: Function) -> Function:
    """Right but for how the scores are made."""
    return lambda q, k, mask: score(q, k).masked_fill(~mask, -math.inf).softmax(-1)


def _divided(divisor: Function) -> Function:
    return _scored(lambda q, k: q @ k.mT / divisor(q, k))


def _shared(share: Function) -> Function:
    """Right but for what becomes of the scores and the mask."""
    return lambda q, k, mask: share(_scores(q, k), mask)


def _filled(share: Function, blocked: Function = torch.logical_not) -> list[Function]:
    """Both right fills, which part company once a slip leaves a row or column wholly blocked."""
    return [
        _shared(lambda s, mask, fill=fill: share(s.masked_fill(blocked(mask), fill)))
        for fill in (-math.inf, -1e9)
    ]


def _blocked_as(fill: float) -> Function:
    return _shared(lambda s, mask: s.masked_fill(~mask, fill).softmax(-1))


ATTENTION_WEIGHTS.mistake(
    "scale-missing",
    "Your scores are not scaled. A dot product of Dk terms grows like the square root of Dk, and "
    "large scores make softmax give nearly everything to one key. What should they be divided by?",
    _divided(lambda q, k: 1),
)
ATTENTION_WEIGHTS.mistake(
    "scale-without-root",
    "You divide the scores by Dk, which flattens the weights too much. A sum of Dk random terms "
    "grows only like the square root of Dk. If you wrote a power, check its brackets, and that "
    "you scale only once.",
    _divided(lambda q, k: q.shape[-1]),
    _divided(lambda q, k: q.shape[-1] / 2),
    _divided(lambda q, k: q.shape[-1] * 2),
    _divided(lambda q, k: q.shape[-1] ** 2),
)
ATTENTION_WEIGHTS.mistake(
    "scale-multiplied",
    "You multiply the scores by the scale where you should divide, so wide vectors give even "
    "larger scores. The scale is there to bring them back down.",
    _divided(lambda q, k: q.shape[-1] ** -0.5),
    _divided(lambda q, k: 1 / q.shape[-1]),
)
ATTENTION_WEIGHTS.mistake(
    "scale-from-wrong-axis",
    "Your scale comes from the number of tokens or of sequences. It should come from Dk, the "
    "number of terms in each dot product. Which axis of `q` is that?",
    _divided(lambda q, k: k.shape[-2] ** 0.5),
    _divided(lambda q, k: q.shape[-2] ** 0.5),
    _divided(lambda q, k: q.shape[0] ** 0.5),
    _divided(lambda q, k: k.shape[0] ** 0.5),
    _divided(lambda q, k: q.shape[1] ** 0.5),
    _divided(lambda q, k: k.shape[1] ** 0.5),
)
ATTENTION_WEIGHTS.mistake(
    "scale-hard-coded",
    "You divide the scores by the same number whatever Dk is. Read the width from the shape of "
    "`q`.",
    *(_divided(lambda q, k, n=n: math.sqrt(n)) for n in (2, 3, 4, 8, 16, 32, 64)),
)
ATTENTION_WEIGHTS.mistake(
    "scale-after-softmax",
    "You scale after the softmax, so a row of weights no longer adds up to 1, and softmax still "
    "sees the large scores. The scale belongs on the scores.",
    lambda q, k, mask: _divided(lambda q, k: 1)(q, k, mask) / math.sqrt(q.shape[-1]),
)
ATTENTION_WEIGHTS.mistake(
    "softmax-over-queries",
    "Your weights add up to 1 down each column. They should add up to 1 along each row: one query "
    "shares its attention out among the keys. Which axis is your softmax on?",
    *_filled(lambda s: s.softmax(-2)),
)
ATTENTION_WEIGHTS.mistake(
    "softmax-fixed-axis",
    "Your softmax runs along axis 0 or axis 1. It should run along the keys, which are the last "
    "axis however many come before it.",
    *_filled(lambda s: s.softmax(1)),
    *_filled(lambda s: s.softmax(0)),
    *_filled(lambda s: s.softmax(0 if s.ndim == 3 else 1)),  # F.softmax with no dim
)
ATTENTION_WEIGHTS.mistake(
    "softmax-missing",
    "You use the scores themselves as weights. Scores can be negative and of any size; weights "
    "must be shares that add up to 1. Which step is missing?",
    *_filled(lambda s: s),
    _shared(lambda s, mask: s * mask),
)
ATTENTION_WEIGHTS.mistake(
    "mask-ignored",
    "Blocked keys get their full weight, as if there were no mask, so a position could read its "
    "own answer. If you call `masked_fill`, do you keep what it returns? It does not change the "
    "scores in place.",
    _shared(lambda s, mask: s.softmax(-1)),
)
ATTENTION_WEIGHTS.mistake(
    "mask-inverted",
    "You block the keys that are allowed, and allow those that are blocked. In the mask, True "
    "means that a query may look, and `masked_fill` fills where it is given True.",
    *_filled(ref.softmax, lambda mask: mask),
)
ATTENTION_WEIGHTS.mistake(
    "blocked-scores-zero",
    "You set blocked scores to 0, or near it. But exp(0) is 1, so those keys still get weight. "
    "What score would softmax turn into a weight of 0?",
    _blocked_as(0.0),
)
ATTENTION_WEIGHTS.mistake(
    "blocked-scores-not-low-enough",
    "Your blocked scores are low, but real scores can be just as low, and then blocked keys get "
    "weight. What is lower than any score?",
    *(_blocked_as(-fill) for fill in (1.0, 5.0, 9.0, 10.0, 20.0, 30.0, 50.0, 99.0, 100.0)),
)
ATTENTION_WEIGHTS.mistake(
    "blocked-scores-high",
    "Your blocked scores are hugely positive, so the blocked keys take all the weight, or it "
    "becomes NaN. Check the sign of your fill.",
    _blocked_as(1e9),
    _blocked_as(math.inf),
)
ATTENTION_WEIGHTS.mistake(
    "mask-after-softmax",
    "You apply the mask after the softmax. By then the blocked keys have taken their share, so "
    "what is left of a row does not add up to 1. Block them while they are still scores.",
    *(
        _shared(lambda s, mask, fill=fill: s.softmax(-1).masked_fill(~mask, fill))
        for fill in (0.0, -math.inf, -1e9)
    ),
)
ATTENTION_WEIGHTS.mistake(
    "mask-added",
    "You add the mask's ones and zeros to the scores. That moves a score by 1 at most, so blocked "
    "keys still get weight. They should get none.",
    _shared(lambda s, mask: (s + mask).softmax(-1)),
    _shared(lambda s, mask: (s - mask.float()).softmax(-1)),
)
ATTENTION_WEIGHTS.mistake(
    "mask-times-infinity",
    "You multiply the mask by infinity, and 0 * inf is NaN, which spreads through the softmax. "
    "Put the -inf in place with `masked_fill` or `torch.where`.",
    _shared(lambda s, mask: (s + ~mask * -math.inf).softmax(-1)),
)
ATTENTION_WEIGHTS.mistake(
    "mask-transposed",
    "Your mask is transposed, so a causal one shows the future and hides the past. Its rows are "
    "the queries, and its columns are the keys.",
    *_filled(ref.softmax, lambda mask: ~mask.mT),
)
ATTENTION_WEIGHTS.mistake(
    "own-causal-mask",
    "You build a causal mask of your own, and do not use the one that you are given. The caller "
    "decides who may look at whom.",
    _shared(
        lambda s, mask: s.masked_fill(~torch.ones_like(s).tril().bool(), -math.inf).softmax(-1)
    ),
    lambda q, k, mask: ref.attention_weights(q, k, ref.causal_mask(q.shape[-2])),
    lambda q, k, mask: ref.attention_weights(q, k, ref.causal_mask(k.shape[-2])),
)
ATTENTION_WEIGHTS.mistake(
    "queries-and-keys-swapped",
    "Your scores have a row for each key and a column for each query. It should be a row for each "
    "query. Which of the two is on the left of the product?",
    _scored(lambda q, k: _scores(k, q)),
)
ATTENTION_WEIGHTS.mistake(
    "keys-not-transposed",
    "You multiply by `k` as it stands. A score is the dot product of a query with a key, so the "
    "two Dk axes have to meet in the product. Which axes of `k` must change places?",
    _scored(lambda q, k: q @ k / math.sqrt(q.shape[-1])),
)
ATTENTION_WEIGHTS.mistake(
    "keys-reshaped",
    "You reshape `k` where it should be transposed. A reshape keeps the numbers in their order, "
    "so each key's numbers end up scattered among the others.",
    _scored(lambda q, k: q @ k.reshape(k.mT.shape) / math.sqrt(q.shape[-1])),
)
ATTENTION_WEIGHTS.mistake(
    "transposes-wrong-axes",
    "Your transpose of `k` is right only for one number of axes. `.T` reverses all of them, and "
    "fixed axis numbers count from the front. Only the last two should change places.",
    *(
        _scored(lambda q, k, turn=turn: q @ turn(k) / math.sqrt(q.shape[-1]))
        for turn in (
            lambda k: k.permute(*reversed(range(k.ndim))),
            lambda k: k.transpose(0, 1),
            lambda k: k.transpose(1, 2),
            lambda k: k.t(),
        )
    ),
)
ATTENTION_WEIGHTS.mistake(
    "queries-transposed",
    "You transpose `q` in place of `k`, which compares features with features. A score should "
    "compare one token's query with another token's key.",
    _scored(lambda q, k: q.mT @ k / math.sqrt(q.shape[-1])),
)
ATTENTION_WEIGHTS.mistake(
    "scores-elementwise",
    "You multiply `q` and `k` entry by entry. Every query needs a dot product with every key, "
    "which is what a matrix product gives.",
    _scored(lambda q, k: q * k / math.sqrt(q.shape[-1])),
    _scored(lambda q, k: q * k.mT / math.sqrt(q.shape[-1])),
)
ATTENTION_WEIGHTS.mistake(
    "scores-from-one-side",
    "You score the queries against themselves, or the keys against themselves. A score should set "
    "a query against a key.",
    _scored(lambda q, k: _scores(q, q)),
    _scored(lambda q, k: _scores(k, k)),
)
ATTENTION_WEIGHTS.mistake(
    "scores-negated",
    "The key that matches worst gets the most weight. Is there a minus sign on the scores, or on "
    "the scale?",
    _scored(lambda q, k: -_scores(q, k)),
)
ATTENTION_WEIGHTS.mistake(
    "scale-miswritten",
    "You divide the scores by something near the square root of Dk, but not by that. Check the "
    "power, and that the scale is applied once to the product as a whole.",
    *(
        _divided(lambda q, k, f=f: f(q.shape[-1]))
        for f in (
            lambda d: d**0.25,
            lambda d: (2 * d) ** 0.5,
            lambda d: 2 * d**0.5,
            lambda d: (d + 1) ** 0.5,
            lambda d: (d - 1) ** 0.5,
            math.log,
            lambda d: int(d**0.5),
        )
    ),
)
ATTENTION_WEIGHTS.mistake(
    "root-of-scores",
    "You take the square root of the scores themselves, and a negative score has none. The root "
    "belongs on Dk alone. Check your brackets.",
    _scored(lambda q, k: (q @ k.mT / q.shape[-1]).sqrt()),
)
ATTENTION_WEIGHTS.mistake(
    "scores-not-dot-products",
    "Your scores are not plain dot products: they are cosines, distances, or have lost their "
    "signs. A score is the sum of the products of a query's numbers with a key's.",
    _scored(
        lambda q, k: _scores(q / q.norm(dim=-1, keepdim=True), k / k.norm(dim=-1, keepdim=True))
    ),
    _scored(lambda q, k: _scores(q, k).abs()),
    _scored(lambda q, k: _scores(q, k).relu()),
    _scored(lambda q, k: -torch.cdist(q, k) / math.sqrt(q.shape[-1])),
)
ATTENTION_WEIGHTS.mistake(
    "weights-uniform",
    "Every allowed key gets the same weight, whatever the query. The weights should come from the "
    "scores.",
    _scored(lambda q, k: 0 * _scores(q, k)),
)
ATTENTION_WEIGHTS.mistake(
    "softmax-no-exp",
    "You divide the scores by their total without `exp`. Scores can be negative, and weights "
    "cannot. Which function turns scores into shares?",
    _shared(lambda s, mask: s * mask / (s * mask).sum(-1, True)),
    *_filled(lambda s: s / s.sum(-1, True))[1:],
)
ATTENTION_WEIGHTS.mistake(
    "weights-from-relu",
    "You use ReLU where softmax belongs, so a row of weights does not add up to 1.",
    _filled(torch.relu)[0],
)
ATTENTION_WEIGHTS.mistake(
    "softmax-before-and-after-mask",
    "You apply softmax, then the mask, then softmax again. The second one treats the shares as "
    "scores, and flattens them. Mask the scores, and apply softmax once.",
    _shared(lambda s, mask: s.softmax(-1).masked_fill(~mask, -math.inf).softmax(-1)),
    _shared(lambda s, mask: (s.softmax(-1) * mask).softmax(-1)),
)
ATTENTION_WEIGHTS.mistake(
    "mask-one-row-for-all",
    "All your queries use the same row of the mask. Each has a row of its own.",
    _shared(lambda s, mask: s.masked_fill(~mask[..., :1, :], -math.inf).softmax(-1)),
)
ATTENTION_WEIGHTS.mistake(
    "blocked-scores-one",
    "You set blocked scores to 1, which is an ordinary score, so those keys still get weight. "
    "What score would softmax turn into a weight of 0?",
    _blocked_as(1.0),
)
ATTENTION_WEIGHTS.mistake(
    "softmax-gives-logs",
    "Your weights are the logarithms of the shares, so none is above 0. The shares themselves are "
    "wanted.",
    *_filled(lambda s: s.log_softmax(-1)),
)
ATTENTION_WEIGHTS.mistake(
    "renormalised-over-queries",
    "After masking, you divide by each column's total. It is each row that should add up to 1.",
    _shared(lambda s, mask: (kept := s.softmax(-1) * mask) / kept.sum(-2, True)),
)
ATTENTION_WEIGHTS.mistake(
    "scores-times-fill",
    "You multiply the blocked scores by a huge negative number, so those that were negative "
    "become the highest of all. Replace them, whatever they were.",
    _shared(lambda s, mask: (s * torch.where(mask, 1.0, -1e9)).softmax(-1)),
)

inherit(
    ATTENTION_WEIGHTS,
    SOFTMAX,
    only="softmax-over-everything softmax-no-keepdim softmax-not-normalised softmax-twice "
    "softmax-divides-by-mean softmax-is-sigmoid softmax-max-wrong-axis "
    "softmax-wrong-base softmax-extra-in-total softmax-overflows",
)


# attention


def _is_a_mix(result: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> bool:
    blocked = ~mask.unsqueeze(-1)  # (..., Tq, Tk, 1)
    lowest = torch.where(blocked, math.inf, v.unsqueeze(-3)).amin(-2)
    highest = torch.where(blocked, -math.inf, v.unsqueeze(-3)).amax(-2)
    return bool(((lowest - 1e-3 <= result) & (result <= highest + 1e-3)).all())


def _reads_later_keys(answer: Answer, case: Case) -> Verdict | None:
    """With no mask and equal scores, the first query has to take in the last value."""
    q, k, v, mask = case.args
    nudged = v.clone()
    nudged[..., -1, :] += 1 + v.abs().max()
    before, after = (answer.call((0 * q, k, given, mask | True)).value for given in (v, nudged))
    if not (isinstance(before, Tensor) and isinstance(after, Tensor)):
        return None
    if not same(before[..., 0, :], after[..., 0, :]):
        return None
    return refuse(
        "later-keys-ignored",
        "With a mask that allows every key, your first query still takes nothing from the last "
        "value. Only the mask decides what a query may look at, and it need not be causal. Does "
        "each query's sum run over all the keys, and take each key's own value?",
    )


ATTENTION = Exercise(
    ref.attention,
    points=2,
    hints=(
        "You have already written the hard part. What should a query do with its row of weights?",
        "Each query's result is the sum of the value vectors, each multiplied by its weight. A "
        "weighted sum of rows is a matrix product.",
        "`attention_weights(q, k, mask)` is (..., Tq, Tk), and `v` is (..., Tk, Dv). Multiply "
        "them with `@`, so that the two Tk axes meet.",
    ),
    cases=_attention_cases,
    downstream=downstream.attention,
    axes={**ATTENTION_WEIGHTS.axes, "v": "..., Tk, Dv", "return": "..., Tq, Dv"},
    properties=(
        _reads_later_keys,
        holds(
            _is_a_mix,
            "A query's result should be a weighted average of the values that it may look at, so "
            "it has to lie between the smallest and the largest of them. Yours does not. So "
            "either the weights are not shares among the allowed keys, or the sum does not take "
            "each key's value, times that key's weight, exactly once.",
        ),
        separate_sequences("q"),
    ),
    builtins=("scaled_dot_product_attention",),
)


def _mixed(mix: Function) -> Function:
    """Right but for what is done with the weights and the values."""
    return lambda q, k, v, mask: mix(ref.attention_weights(q, k, mask), v)


ATTENTION.mistake(
    "values-not-mixed",
    "You return the weights. They say how much of each value to take; the mix of values itself is "
    "wanted.",
    _mixed(lambda weights, v: weights),
)
ATTENTION.mistake(
    "mixes-keys-or-queries",
    "You mix the keys or the queries. Those only decide the weights. What a token passes on is "
    "its value.",
    lambda q, k, v, mask: ref.attention(q, k, k, mask),
    lambda q, k, v, mask: ref.attention(q, k, q, mask),
)
ATTENTION.mistake(
    "weights-transposed",
    "You use the weights transposed, so each token takes in the tokens that look at it. A query's "
    "own row should weigh the values.",
    _mixed(lambda weights, v: weights.mT @ v),
    _mixed(lambda weights, v: torch.einsum("...ij,...id->...jd", weights, v)),
)
ATTENTION.mistake(
    "mix-elementwise",
    "You multiply the weights and the values entry by entry. Each query needs a sum over the keys: "
    "every key's value, times that key's weight. A matrix product gives that.",
    _mixed(lambda weights, v: weights * v),
)
ATTENTION.mistake(
    "mix-wrong-way-round",
    "In your last product, the axes that meet are not the two Tk axes. The weights are (..., Tq, "
    "Tk) and the values (..., Tk, Dv). Which goes on the left, and does either need a transpose?",
    _mixed(lambda weights, v: v @ weights),
    _mixed(lambda weights, v: weights @ v.mT),
)
ATTENTION.mistake(
    "mix-averaged",
    "You divide the mix by the number of keys. The weights add up to 1 already, so their weighted "
    "sum is an average as it stands.",
    _mixed(lambda weights, v: weights @ v / v.shape[-2]),
)
ATTENTION.mistake(
    "best-key-only",
    "Each query takes the value of its best key alone. It should take some of each, in proportion "
    "to the weights; a hard choice would give training no gradient to follow.",
    _mixed(lambda weights, v: (weights == weights.amax(-1, True)).float() @ v),
)
ATTENTION.mistake(
    "softmax-after-mixing",
    "You apply softmax to the mixed values. It belongs on the scores, once, before they weigh the "
    "values.",
    _mixed(lambda weights, v: (weights @ v).softmax(-1)),
    lambda q, k, v, mask: (_scores(q, k).masked_fill(~mask, -math.inf) @ v).softmax(-1),
)
ATTENTION.mistake(
    "input-added",
    "You add the queries or the values on to the mix. Attention returns the mix alone.",
    lambda q, k, v, mask: q + ref.attention(q, k, v, mask),
    _mixed(lambda weights, v: v + weights @ v),
)
ATTENTION.mistake(
    "scale-from-values",
    "Your scale comes from Dv, the width of the values. It should come from Dk, the number of "
    "terms in each score.",
    lambda q, k, v, mask: ref.attention(q * math.sqrt(q.shape[-1] / v.shape[-1]), k, v, mask),
)
ATTENTION.mistake(
    "scaled-again",
    "You scale the mix of values. The scale belongs on the scores alone, and `attention_weights` "
    "has seen to that.",
    lambda q, k, v, mask: ref.attention(q, k, v, mask) / math.sqrt(q.shape[-1]),
)
ATTENTION.mistake(
    "values-transformed",
    "You put the values through softmax or another function before mixing them. They should be "
    "mixed as they are.",
    _mixed(lambda weights, v: weights @ v.softmax(-1)),
    _mixed(lambda weights, v: weights @ v.relu()),
)
ATTENTION.mistake(
    "weights-applied-twice",
    "The weights are applied twice, or squared. Each value should be multiplied by its weight "
    "once.",
    _mixed(lambda weights, v: (weights * weights) @ v),
    _mixed(lambda weights, v: weights @ weights @ v),
)

inherit(ATTENTION, ATTENTION_WEIGHTS)


# sees_future

SEES_FUTURE = Exercise(
    ref.sees_future,
    points=3,
    hints=(
        "You cannot look inside the layer, but you can experiment on it. If you change the input "
        "at position t, which outputs is a causal layer allowed to change?",
        "Run the layer once on `x`. Then, for each position t, change a copy of `x` at t, run the "
        "layer again, and compare the outputs before t. A leak may be at any one position.",
        "For t from 1 to T - 1: take `x.clone()`, add random numbers to `[:, t]` with "
        "`torch.randn_like`, and compare `[:, :t]` of the two outputs using `torch.allclose` with "
        "`atol=1e-5`. Return True at the first difference, and False only after the loop.",
    ),
    cases=leak_cases,
    downstream=fainter_leaks,
    axes={"x": "B, T, D"},
    examine=partial(examine_tester, watch=watch_leak_test),
)

# Each wrong test below is this one with a single thing changed.


def _leak_test(
    changed: Callable[[int], Iterable[int]] = lambda n: range(1, n),
    compared: Callable[[Tensor, int], Tensor] = lambda difference, t: difference[:, :t],
    tolerance: float = 1e-5,
) -> Callable[..., bool]:
    def test(layer: Callable[[Tensor], Tensor], x: Tensor) -> bool:
        for t in changed(x.shape[1]):
            other = x.clone()
            other[:, t] += 1
            if (compared(layer(other) - layer(x), t).abs() > tolerance).any():
                return True
        return False

    return test


SEES_FUTURE.mistake(
    "always-true",
    "Your test reports a leak in every layer, even the sound ones. Changing the input at position "
    "t may rightly change the output at t and after it. Which outputs are you comparing?",
    _leak_test(compared=lambda difference, t: difference[:, : t + 1]),
    _leak_test(compared=lambda difference, t: difference),
)
SEES_FUTURE.mistake(
    "always-false",
    "Your test never finds a leak, even in attention with no mask. Do the two runs really get "
    "different inputs, and is there anything in the slices that you compare?",
    _leak_test(changed=lambda n: [0]),
)
SEES_FUTURE.mistake(
    "inverted",
    "Your test tells the two kinds of layer apart perfectly, but its answer is the wrong way "
    "round. True should mean that the layer does see the future.",
    lambda layer, x: not _leak_test()(layer, x),
)
SEES_FUTURE.mistake(
    "accuses-own-position",
    "Your test accuses a layer in which each position reads only its own input. That is allowed: "
    "only a later input counts as the future. Does your comparison include a changed position?",
    lambda layer, x: bool(0 < (layer(x + 9) - layer(x)).abs().max() < 3),
)
SEES_FUTURE.mistake(
    "accuses-the-past",
    "Your test accuses a layer that reads only earlier positions, which is what a causal layer is "
    "for. After you change position t, do you compare the outputs before t, or those after it?",
    _leak_test(compared=lambda difference, t: difference[:, t + 1 :]),
)
SEES_FUTURE.mistake(
    "accuses-rounding",
    "Your test accuses a causal layer whose outputs wobble by about 1e-6, as real arithmetic "
    "does. The docstring counts differences below 1e-5 as rounding. How close is close enough in "
    "your comparison?",
    _leak_test(tolerance=0.0),
)
SEES_FUTURE.mistake(
    "misses-open-leak",
    "Attention with no mask slipped through, although each of its outputs reads every later "
    "input. How large must a difference be before your test notices, and in how many entries?",
    _leak_test(tolerance=0.9),
)
SEES_FUTURE.mistake(
    "misses-next-token",
    "A layer that looks just one step ahead slipped through. When you change position t, do you "
    "compare the output right before it? And does a difference count whichever its sign?",
    _leak_test(compared=lambda difference, t: difference[:, : t - 1]),
    _leak_test(compared=lambda difference, t: difference[:, :t].relu()),
)
SEES_FUTURE.mistake(
    "misses-middle",
    "A layer that leaks at one position in the middle slipped through. Every position needs its "
    "turn at being changed, and a difference at any one turn has to decide the result, whatever "
    "the other turns find.",
    _leak_test(changed=lambda n: [n - 1]),
    _leak_test(changed=lambda n: [1]),
)
SEES_FUTURE.mistake(
    "misses-start",
    "A layer in which only the first position looks ahead slipped through. Where does your loop "
    "start, and is position 0 among the outputs that you compare?",
    _leak_test(changed=lambda n: range(2, n)),
)
SEES_FUTURE.mistake(
    "misses-end",
    "A layer that leaks only its last token slipped through. Does your loop get as far as "
    "changing the last position?",
    _leak_test(changed=lambda n: range(1, n - 1)),
)
SEES_FUTURE.mistake(
    "misses-far-leak",
    "A layer that looks three steps ahead slipped through. A change at position t can show at any "
    "earlier output. Do you compare all of them, or only the nearest?",
    _leak_test(compared=lambda difference, t: difference[:, t - 1]),
)
SEES_FUTURE.mistake(
    "misses-one-feature",
    "A layer that leaks in just one of its D features slipped through. Do you change every "
    "feature, and is a difference in any one of them enough?",
    _leak_test(compared=lambda difference, t: difference[:, :t, 0]),
)
SEES_FUTURE.mistake(
    "misses-faint-leak",
    "A faint leak slipped through, and training would soon make it a loud one. Only differences "
    "below 1e-5 are rounding. Is your tolerance larger than that, or your change very small?",
    _leak_test(tolerance=1e-2),
)


# The lesson

TRACE = TRACE_SO_FAR.after(
    "embed",
    Step("+ positions", lambda x, positions: x + positions, {"positions": "T D"}),
    Step("mask", lambda causal_mask, T: causal_mask(T), makes="mask", shown=False),
    Step("q", lambda x, w_q: x @ w_q, {"w_q": "D D"}, "q", in_block=True),
    Step(
        "k, and also v",
        lambda x, w_k: x @ w_k,
        {"w_k": "D D", "w_v": "D D"},
        "k",
        in_block=True,
        beside=True,
    ),
    Step(
        "attention_weights",
        lambda attention_weights, q, k, mask: attention_weights(q, k, mask),
        makes="patterns",
        in_block=True,
    ),
    Step("attention", lambda attention, q, k, mask: attention(q, k, k, mask), in_block=True),
)
_EXERCISES = [CAUSAL_MASK, ATTENTION_WEIGHTS, ATTENTION, SEES_FUTURE]
LESSON = Lesson(
    "Attention",
    "How can one token read another?",
    exercises=_EXERCISES,
    pieces={"attention": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
