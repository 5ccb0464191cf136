"""Lesson 06, Normalisation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import separate_rows, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit
from course_lib.exercises.lesson_05_residuals import RESIDUAL_STEP
from course_lib.exercises.lesson_05_residuals import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_layers import SQUARE, random_layer
from course_lib.shape_trace import Step

# layer_norm


def _layer_norm_cases(draw: Draw) -> list[Case]:
    def drawn(*shape: int, size: float = 1.0) -> list[Tensor]:
        return [draw.normal(*shape) * size, draw.gain(shape[-1]), draw.normal(shape[-1])]

    x = tensor([[1.0, 2.0, 6.0], [-4.0, 0.0, 1.0]])
    gain, bias = tensor([1.0, 2.0, 0.5]), tensor([0.0, 1.0, -1.0])
    return [
        case(x, gain, bias, 1e-5),
        case(x / 100, gain, bias, 1e-3, about="numbers small enough for eps to matter"),
        case(*drawn(4, 4), 1e-5),
        case(*drawn(5), 0.1),
        case(*drawn(2, 3, 6, size=3), 1e-6),
        case(*drawn(3, 1, 2, 5, size=0.002), 1e-5, about="numbers small enough for eps to matter"),
        case(torch.zeros(1, 3), gain, bias, 1e-2, about="a vector of zeros", gradient=False),
    ]


LAYER_NORM = Exercise(
    ref.layer_norm,
    points=2,
    hints=(
        "Work out one token's vector by hand: its mean, how far each number is from that mean, "
        "and the typical size of those distances.",
        "Subtract the mean. The variance is the mean of the squares of what is left. Divide by "
        "the square root of (variance + eps). Multiply by the gain, and add the bias last.",
        "Both means are `.mean(dim=-1, keepdim=True)`. Beware of `.var()` and `.std()`: unless "
        "you pass `correction=0`, they divide by D - 1.",
    ),
    cases=_layer_norm_cases,
    downstream=downstream.layer_norm,
    axes={"x": "..., D", "gain": "D", "bias": "D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
    builtins=("layer_norm", "native_layer_norm"),
)


def _mean(x: Tensor, axis: Any = -1) -> Tensor:
    """The axis may also be None, for all of them, or a slice of the axes."""
    if isinstance(axis, slice):
        axis = tuple(range(x.ndim))[axis] or None
    return x.mean() if axis is None else x.mean(axis, keepdim=True)


def _root(square: Tensor, eps: float) -> Tensor:
    return (square + eps).sqrt()


def _standardised(
    centre: Function = _mean,
    spread: Function = lambda centred, x: _mean(centred * centred),
    root: Function = _root,
    finish: Function = lambda normed, gain, bias: normed * gain + bias,
) -> Function:
    """A right layer_norm, of which each wrong one below changes one step."""

    def norm(x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Tensor:
        centred = x - centre(x)
        return finish(centred / root(spread(centred, x), eps), gain, bias)

    return norm


def _standardised_along(axis: Any) -> list[Function]:
    """The mean and the variance on this axis, and then each of them alone."""
    return [
        _standardised(lambda x: _mean(x, axis), lambda c, x: _mean(c * c, axis)),
        _standardised(spread=lambda c, x: _mean(c * c, axis)),
        _standardised(spread=lambda c, x: _mean((x - _mean(x, axis)) ** 2, axis)),
        _standardised(lambda x: _mean(x, axis)),
        _standardised(lambda x: _mean(x, axis), lambda c, x: x.var(-1, False, True)),
    ]


def _add_root_mistakes(exercise: Exercise, rooted: Callable[[Function], Function]) -> None:
    """Catalogue the slips that both norms allow, in turning a mean square into a divisor."""
    exercise.mistake(
        "eps-missing",
        "`eps` plays no part in your result. It hardly matters for ordinary vectors, but it is "
        "what stops a vector of tiny numbers from being divided by almost 0.",
        rooted(lambda square, eps: square.sqrt()),
    )
    exercise.mistake(
        "eps-outside-root",
        "You add `eps` after taking the square root. It goes under the root, and for small "
        "vectors the two differ a great deal. Check your brackets.",
        rooted(lambda square, eps: square.sqrt() + eps),
    )
    exercise.mistake(
        "eps-misused",
        "`eps` is not simply added to the mean square. It should be, once, just before the square "
        "root.",
        rooted(lambda square, eps: (square - eps).sqrt()),
        rooted(lambda square, eps: (square + eps**2).sqrt()),
        rooted(lambda square, eps: (square + 2 * eps).sqrt()),
        rooted(lambda square, eps: (square * eps).sqrt()),
        rooted(lambda square, eps: square.clamp(min=eps).sqrt()),
        rooted(lambda square, eps: square.sqrt().clamp(min=eps)),
    )
    exercise.mistake(
        "root-missing",
        "You divide by the mean square itself, so a vector twice as large comes out half as "
        "large. It should come out the same. Which step undoes the squaring?",
        rooted(lambda square, eps: square + eps),
        rooted(lambda square, eps: (square + eps) / 2),
        rooted(lambda square, eps: square + eps**0.5),
        rooted(lambda square, eps: (square + eps) ** 2),
    )
    exercise.mistake(
        "root-twice",
        "You take a square root twice. A standard deviation or an RMS is a root already.",
        rooted(lambda square, eps: _root(square.sqrt(), eps)),
        rooted(lambda square, eps: _root(square, eps).sqrt()),
    )
    exercise.mistake(
        "multiplies-by-size",
        "You multiply by the vector's size where you should divide, so large vectors get larger "
        "still. Note that `rsqrt` is one over the root.",
        rooted(lambda square, eps: 1 / _root(square, eps)),
    )


LAYER_NORM.mistake(
    "variance-over-n-minus-1",
    "Your variance divides by D - 1, as `.var()` and `.std()` do unless told otherwise. Here it "
    "should divide by D.",
    _standardised(spread=lambda c, x: x.var(-1, keepdim=True)),
)
LAYER_NORM.mistake(
    "std-plus-eps",
    "You divide by the standard deviation plus `eps`. That differs in two ways: `.std()` divides "
    "by D - 1 unless told otherwise, and `eps` belongs under the root.",
    _standardised(
        spread=lambda c, x: x.var(-1, keepdim=True), root=lambda square, eps: square.sqrt() + eps
    ),
)
LAYER_NORM.mistake(
    "mean-not-subtracted",
    "Your vectors are not centred on 0. Take each token's mean away first, and use the centred "
    "numbers both for the variance and for the result.",
    _standardised(lambda x: 0, lambda c, x: x.var(-1, False, True)),
    _standardised(lambda x: 0),
)
LAYER_NORM.mistake(
    "mean-added",
    "You add the mean where it should be taken away.",
    _standardised(lambda x: -_mean(x)),
    _standardised(lambda x: -_mean(x), lambda c, x: x.var(-1, False, True)),
)
LAYER_NORM.mistake(
    "variance-not-centred",
    "Your variance is the mean square of `x` itself. It should measure the distances from the "
    "mean.",
    _standardised(spread=lambda c, x: _mean(x * x)),
)
LAYER_NORM.mistake(
    "squares-summed",
    "You add up the squares and do not divide by D, so wide vectors come out too small. Their "
    "mean is wanted.",
    _standardised(spread=lambda c, x: (c * c).sum(-1, True)),
)
LAYER_NORM.mistake(
    "not-squared",
    "Your spread is not a mean of squares. Square each distance first, and average after that.",
    _standardised(spread=lambda c, x: _mean(c.abs())),
    _standardised(spread=lambda c, x: _mean(c) ** 2),
)
LAYER_NORM.mistake(
    "norm-wrong-axis",
    "You take statistics across tokens or sequences, so one token's result depends on others, the "
    "future included. Each token should use its own D numbers alone. Which `dim` do you give?",
    *(wrong for axis in (0, 1, -2, slice(-1)) for wrong in _standardised_along(axis)),
)
LAYER_NORM.mistake(
    "norm-over-everything",
    "You take statistics over many tokens at once, so one token's result depends on others, the "
    "future included. What does `.mean()` do when it is given no `dim`?",
    *(
        wrong
        for axis in (None, (-2, -1), slice(1, None), slice(-2, None))
        for wrong in _standardised_along(axis)
    ),
)
LAYER_NORM.mistake(
    "norm-no-keepdim",
    "A mean has lost its last axis, so broadcasting lines it up with the features instead of the "
    "tokens. What does `keepdim=True` do to its shape?",
    _standardised(lambda x: x.mean(-1), lambda c, x: (c * c).mean(-1)),
    _standardised(lambda x: x.mean(-1), lambda c, x: x.var(-1, False)),
    _standardised(lambda x: x.mean(-1)),
    _standardised(spread=lambda c, x: (c * c).mean(-1)),
)
LAYER_NORM.mistake(
    "not-divided",
    "You centre each vector, but never divide by its spread, so large vectors stay large.",
    _standardised(root=lambda square, eps: 1),
)
LAYER_NORM.mistake(
    "only-mean-divided",
    "Only the mean is divided by the spread, because `/` is worked out before `-`. Check your "
    "brackets.",
    lambda x, gain, bias, eps: (x - _mean(x) / _root(x.var(-1, False, True), eps)) * gain + bias,
    lambda x, gain, bias, eps: gain * x - _mean(x) / _root(x.var(-1, False, True), eps) + bias,
    lambda x, gain, bias, eps: x - _mean(x) / _root(x.var(-1, False, True), eps) * gain + bias,
)
LAYER_NORM.mistake(
    "gain-missing",
    "The gain plays no part in your result. It lets the model choose each feature's size again, "
    "after the normalising.",
    _standardised(finish=lambda normed, gain, bias: normed + bias),
    _standardised(finish=lambda normed, gain, bias: normed),
)
LAYER_NORM.mistake(
    "bias-missing",
    "The bias plays no part in your result. It is added at the very end.",
    _standardised(finish=lambda normed, gain, bias: normed * gain),
)
LAYER_NORM.mistake(
    "bias-before-gain",
    "You add the bias and then multiply by the gain, which scales the bias too. The bias comes "
    "last.",
    _standardised(finish=lambda normed, gain, bias: (normed + bias) * gain),
)
LAYER_NORM.mistake(
    "gain-or-bias-misapplied",
    "The normalising is right, but not the last step: the gain should multiply, and the bias "
    "should be added.",
    _standardised(finish=lambda normed, gain, bias: normed + gain + bias),
    _standardised(finish=lambda normed, gain, bias: normed / gain + bias),
    _standardised(finish=lambda normed, gain, bias: normed * gain - bias),
    _standardised(finish=lambda normed, gain, bias: normed * gain * bias),
    _standardised(finish=lambda normed, gain, bias: normed * (gain + bias)),
    _standardised(finish=lambda normed, gain, bias: normed @ gain + bias),
)
LAYER_NORM.mistake(
    "gain-before-norm",
    "You apply the gain before normalising, which then undoes much of it. It belongs on the "
    "normalised vector.",
    lambda x, gain, bias, eps: ref.layer_norm(x * gain, gain**0, bias, eps),
    lambda x, gain, bias, eps: ref.layer_norm(x * gain + bias, gain**0, bias * 0, eps),
)
LAYER_NORM.mistake(
    "eps-after-division",
    "You add `eps` to the quotient, where it guards nothing. It belongs under the root, with the "
    "variance. Check your brackets.",
    lambda x, gain, bias, eps: ref.layer_norm(x, gain, bias, 0) + eps * gain,
    lambda x, gain, bias, eps: ref.layer_norm(x, gain, bias, 0) + eps,
)
LAYER_NORM.mistake(
    "centring-reversed",
    "You take `x` away from the mean, so every number comes out on the wrong side of 0. It is the "
    "mean that should be taken away.",
    lambda x, gain, bias, eps: ref.layer_norm(-x, gain, bias, eps),
)
LAYER_NORM.mistake(
    "centre-not-the-mean",
    "What you take away from each vector is not its mean. The mean is the sum of its D numbers, "
    "divided by D.",
    *(
        _standardised(centre, spread)
        for centre in (
            lambda x: x.sum(-1, True),
            lambda x: x.median(-1, True).values,
            lambda x: x.amax(-1, True),
            lambda x: x.amin(-1, True),
        )
        for spread in (lambda c, x: _mean(c * c), lambda c, x: x.var(-1, False, True))
    ),
)
LAYER_NORM.mistake(
    "norm-not-used",
    "Your result is the gain and the bias applied to `x` as it came in. If you work out a "
    "normalised vector, is that the one which you use?",
    lambda x, gain, bias, eps: x * gain + bias,
)
LAYER_NORM.mistake(
    "variance-shortcut-miswritten",
    "Your variance is not the mean of the squares minus the square of the mean. Check the sign "
    "between the two, and that both squares are there.",
    _standardised(spread=lambda c, x: _mean(x * x) - _mean(x)),
    _standardised(spread=lambda c, x: _mean(x * x) + _mean(x) ** 2),
)
LAYER_NORM.mistake(
    "gain-or-bias-twice",
    "The gain or the bias is applied twice. Each is used once.",
    lambda x, gain, bias, eps: ref.layer_norm(x, gain * gain, bias, eps),
    lambda x, gain, bias, eps: ref.layer_norm(x, gain, 2 * bias, eps),
)
LAYER_NORM.mistake(
    "gain-plus-one",
    "You multiply by 1 + gain, as models do whose gains start at 0. Here gains start at 1, and "
    "are used as they are.",
    lambda x, gain, bias, eps: ref.layer_norm(x, 1 + gain, bias, eps),
    convention=True,
)
LAYER_NORM.mistake(
    "gain-in-the-divisor",
    "The gain and the bias are inside your division. They apply to its result. Check your "
    "brackets.",
    lambda x, gain, bias, eps: (x - _mean(x)) / (_root(x.var(-1, False, True), eps) * gain + bias),
)
LAYER_NORM.mistake(
    "eps-before-averaging",
    "You add `eps` to the sum of the squares, so it is divided by D with them. It should be added "
    "to their mean.",
    lambda x, gain, bias, eps: ref.layer_norm(x, gain, bias, eps / x.shape[-1]),
)
LAYER_NORM.mistake(
    "divided-before-centring",
    "You divide first and take the mean away afterwards, when it is no longer the mean. Centre "
    "first. Check your brackets.",
    lambda x, gain, bias, eps: (x / _root(x.var(-1, False, True), eps) - _mean(x)) * gain + bias,
)
LAYER_NORM.mistake(
    "scaled-to-a-range",
    "You squeeze each vector between its smallest and its largest number. LayerNorm uses the mean "
    "and the variance.",
    lambda x, gain, bias, eps: (
        (x - x.amin(-1, True)) / (x.amax(-1, True) - x.amin(-1, True) + eps) * gain + bias
    ),
)

_add_root_mistakes(LAYER_NORM, lambda root: _standardised(root=root))


# rms_norm


def _rms_norm_cases(draw: Draw) -> list[Case]:
    return [
        case(*full.args[:2], full.args[3], about=full.about, gradient=full.gradient)
        for full in _layer_norm_cases(draw)
    ]


RMS_NORM = Exercise(
    ref.rms_norm,
    points=1,
    hints=(
        "Read the name backwards, and it is the recipe: square, mean, root.",
        "It is `layer_norm` with no mean subtracted and no bias. Divide `x` by the square root of "
        "(the mean of its squares + eps), then multiply by the gain.",
        "`(x * x).mean(dim=-1, keepdim=True)` is each token's mean square. Add `eps` before you "
        "take `.sqrt()`.",
    ),
    cases=_rms_norm_cases,
    downstream=downstream.rms_norm,
    axes={"x": "..., D", "gain": "D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
    builtins=("rms_norm", "fused_rms_norm"),
)


def _rescaled(square: Function = lambda x: _mean(x * x), root: Function = _root) -> Function:
    return lambda x, gain, eps: x / root(square(x), eps) * gain


RMS_NORM.mistake(
    "mean-subtracted",
    "You take the mean away, as LayerNorm does, and as `.var()` and `.std()` do inside. RMSNorm "
    "leaves that out: it only rescales.",
    lambda x, gain, eps: ref.rms_norm(x - _mean(x), gain, eps),
    _rescaled(lambda x: x.var(-1, False, True)),
    _rescaled(lambda x: x.var(-1, True, True)),
    _rescaled(lambda x: x.var(-1, True, True), lambda square, eps: square.sqrt() + eps),
    lambda x, gain, eps: (x - _mean(x)) / _root(_mean(x * x), eps) * gain,
)
RMS_NORM.mistake(
    "squares-summed",
    "You divide by the vector's length, which is the root of the sum of its squares, so wide "
    "vectors come out too small. The root of their mean is wanted.",
    _rescaled(lambda x: (x * x).sum(-1, True)),
    lambda x, gain, eps: x / x.norm(dim=-1, keepdim=True).clamp(min=eps) * gain,
    _rescaled(lambda x: (x * x).sum(-1, True), lambda square, eps: square.sqrt() + eps),
)
RMS_NORM.mistake(
    "mean-before-square",
    "You take the mean and then square it, so positive and negative numbers cancel. Square first.",
    _rescaled(lambda x: _mean(x) ** 2),
)
RMS_NORM.mistake(
    "not-squared",
    "What you take the mean of is not the squares: they are missing, or a root undoes them too "
    "soon. RMS is the root of the mean of the squares.",
    _rescaled(lambda x: _mean(x.abs())),
    _rescaled(_mean),
    _rescaled(lambda x: _mean(x.abs()) ** 2),
    _rescaled(lambda x: _mean(x.abs()), lambda size, eps: size + eps),
    _rescaled(lambda x: _mean(2 * x)),
    lambda x, gain, eps: x / _mean(_root(x * x, eps)) * gain,
)
RMS_NORM.mistake(
    "mean-over-wrong-count",
    "You divide the sum of the squares by the wrong count. There are D of them, the size of the "
    "last axis.",
    _rescaled(lambda x: (x * x).sum(-1, True) / (x.shape[-1] - 1)),
    _rescaled(lambda x: (x * x).sum(-1, True) / len(x)),
)
RMS_NORM.mistake(
    "norm-wrong-axis",
    "You take the mean square across tokens or sequences, so one token's result depends on "
    "others, the future included. Each token should use its own D numbers alone. Which `dim` do "
    "you give?",
    *(_rescaled(lambda x, axis=axis: _mean(x * x, axis)) for axis in (-2, 0, 1, slice(-1))),
)
RMS_NORM.mistake(
    "norm-over-everything",
    "You take one mean square for many tokens, so one token's result depends on others, the "
    "future included. What does `.mean()` do when it is given no `dim`?",
    _rescaled(lambda x: (x * x).mean()),
    *(
        _rescaled(lambda x, axes=axes: _mean(x * x, axes))
        for axes in ((-2, -1), slice(1, None), slice(-2, None))
    ),
)
RMS_NORM.mistake(
    "norm-no-keepdim",
    "The mean square has lost its last axis, so broadcasting lines it up with the features "
    "instead of the tokens. What does `keepdim=True` do to its shape?",
    _rescaled(lambda x: (x * x).mean(-1)),
)
RMS_NORM.mistake(
    "gain-missing",
    "The gain plays no part in your result. It lets the model choose each feature's size again, "
    "after the normalising.",
    lambda x, gain, eps: ref.rms_norm(x, gain**0, eps),
)
RMS_NORM.mistake(
    "gain-misapplied",
    "The normalising is right, but the gain should multiply the result. Is it added, or inside "
    "the brackets of the division?",
    lambda x, gain, eps: ref.rms_norm(x, 1 / gain, eps),
    lambda x, gain, eps: ref.rms_norm(x, gain**0, eps) + gain,
)
RMS_NORM.mistake(
    "gain-before-norm",
    "You apply the gain before measuring the vector, so the normalising undoes much of it. It "
    "belongs on the normalised vector.",
    lambda x, gain, eps: ref.rms_norm(x * gain, gain**0, eps),
)
RMS_NORM.mistake(
    "gain-twice",
    "The gain is applied twice. Once is enough, and `rms_norm` includes it.",
    lambda x, gain, eps: ref.rms_norm(x, gain * gain, eps),
)
RMS_NORM.mistake(
    "gain-plus-one",
    "You multiply by 1 + gain, as models do whose gains start at 0. Here gains start at 1, and "
    "are used as they are.",
    lambda x, gain, eps: ref.rms_norm(x, 1 + gain, eps),
    convention=True,
)
RMS_NORM.mistake(
    "returns-the-rms",
    "You return the root mean square itself, or one over it. It is `x` that should come out, "
    "divided by that.",
    lambda x, gain, eps: _root(_mean(x * x), eps) * gain,
    lambda x, gain, eps: gain / _root(_mean(x * x), eps),
)
RMS_NORM.mistake(
    "squares-on-top",
    "You divide the squares of `x`, so every sign is lost. The squares are only for measuring. "
    "Was `x` overwritten by them?",
    lambda x, gain, eps: x * ref.rms_norm(x, gain, eps),
)
RMS_NORM.mistake(
    "not-divided",
    "Your result is `x` times the gain, with no normalising. If you work out the root mean "
    "square, do you divide by it?",
    lambda x, gain, eps: x * gain,
)
RMS_NORM.mistake(
    "eps-after-division",
    "You add `eps` to the quotient, where it guards nothing. It belongs under the root, with the "
    "mean square. Check your brackets.",
    lambda x, gain, eps: ref.rms_norm(x, gain, 0) + eps * gain,
    lambda x, gain, eps: ref.rms_norm(x, gain, 0) + eps,
)
RMS_NORM.mistake(
    "eps-added-to-x",
    "You add `eps` to the numbers before squaring them. It should be added to their mean square.",
    lambda x, gain, eps: x / _mean((x + eps) ** 2).sqrt() * gain,
)
RMS_NORM.mistake(
    "divides-by-largest",
    "You divide by the largest number in the vector. The root mean square takes all of them into "
    "account.",
    _rescaled(lambda x: (x * x).amax(-1, True)),
)
RMS_NORM.mistake(
    "eps-before-averaging",
    "You add `eps` to the sum of the squares, so it is divided by D with them. It should be added "
    "to their mean.",
    lambda x, gain, eps: ref.rms_norm(x, gain, eps / x.shape[-1]),
)
RMS_NORM.mistake(
    "count-outside-root",
    "You take the root of the sum, and divide by D afterwards. The mean comes first, and the root "
    "last.",
    lambda x, gain, eps: x / _root((x * x).sum(-1, True), eps) * x.shape[-1] * gain,
    _rescaled(lambda x: _mean(x * x) / x.shape[-1]),
    lambda x, gain, eps: x / (x.norm(dim=-1, keepdim=True) / x.shape[-1] + eps) * gain,
)

_add_root_mistakes(RMS_NORM, lambda root: _rescaled(root=root))


# pre_norm_step


def _pre_norm_step_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[3.0, -4.0], [1.0, 7.0]]), SQUARE, tensor([1.0, 2.0]), 1e-5),
        case(draw.normal(5), random_layer(draw, 5), draw.gain(5), 0.1),
        case(draw.normal(2, 3, 4) * 3, random_layer(draw, 4), draw.gain(4), 1e-6),
        case(
            draw.normal(2, 6) / 100,
            random_layer(draw, 6),
            draw.gain(6),
            1e-3,
            about="numbers small enough for eps to matter",
        ),
    ]


PRE_NORM_STEP = Exercise(
    ref.pre_norm_step,
    points=2,
    hints=(
        "`x` travels along two paths: one through the layer, and one straight past it. Only one "
        "of them is normalised.",
        "Normalise `x`, keeping the result under a new name. Give that to the layer. Add what "
        "comes out to the original `x`.",
        "Your `residual_step` does the addition already. Give it `x` and a new layer that "
        "normalises first: `lambda h: layer(...)`, with the `rms_norm` of `h` in the brackets.",
    ),
    cases=_pre_norm_step_cases,
    downstream=downstream.pre_norm_step,
    axes={"x": "..., D", "gain": "D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
)


def _step(wiring: Function) -> Function:
    """Make an answer from wiring(x, layer, norm)."""
    return lambda x, layer, gain, eps: wiring(x, layer, lambda h: ref.rms_norm(h, gain, eps))


PRE_NORM_STEP.mistake(
    "post-norm",
    "You normalise after the addition, which is post-norm, as in the first transformer. Here the "
    "layer's input is normalised and the sum is left alone, so that `x` has a clear path through "
    "every layer.",
    _step(lambda x, layer, norm: norm(x + layer(x))),
    convention=True,
)
PRE_NORM_STEP.mistake(
    "skip-carries-normalised",
    "You add the layer's output to the normalised vector, so the original `x` is lost. Only the "
    "layer should read the normalised copy. Did the copy overwrite the name `x`?",
    _step(lambda x, layer, norm: norm(x) + layer(norm(x))),
)
PRE_NORM_STEP.mistake(
    "norm-missing",
    "The layer reads `x` as it is, so its input grows as the stream does. It should read a "
    "normalised copy. If you make one, is that what you hand to the layer?",
    _step(lambda x, layer, norm: x + layer(x)),
)
PRE_NORM_STEP.mistake(
    "skip-missing",
    "You return the layer's output alone, so `x` is replaced. This is still a residual step: the "
    "output should be added to `x`.",
    _step(lambda x, layer, norm: layer(norm(x))),
)
PRE_NORM_STEP.mistake(
    "norm-after-layer",
    "You normalise the layer's output. It is the layer's input that should be normalised. Which "
    "call is the inner one?",
    _step(lambda x, layer, norm: x + norm(layer(x))),
)
PRE_NORM_STEP.mistake(
    "norm-on-skip",
    "You normalise the copy that goes round the layer, and give the layer the raw one. It should "
    "be the other way round.",
    _step(lambda x, layer, norm: norm(x) + layer(x)),
)
PRE_NORM_STEP.mistake(
    "norm-twice",
    "You normalise a second time. Only the layer's input is normalised, once, and nothing follows "
    "the addition.",
    _step(lambda x, layer, norm: norm(x + layer(norm(x)))),
    _step(lambda x, layer, norm: x + norm(layer(norm(x)))),
    _step(lambda x, layer, norm: x + layer(norm(norm(x)))),
)
PRE_NORM_STEP.mistake(
    "layer-skipped",
    "You add the normalised copy to `x` without putting it through the layer.",
    _step(lambda x, layer, norm: x + norm(x)),
)
PRE_NORM_STEP.mistake(
    "skip-twice",
    "The input is added twice. `residual_step` and `pre_norm_step` each include the addition "
    "already.",
    _step(lambda x, layer, norm: 2 * x + layer(norm(x))),
    _step(lambda x, layer, norm: x + norm(x) + layer(norm(x))),
)
inherit(PRE_NORM_STEP, RESIDUAL_STEP, only="layer-subtracted layer-multiplied skip-averaged")
inherit(PRE_NORM_STEP, RMS_NORM)


# The lesson


def _norm(in_block: bool) -> Step:
    return Step(
        "rms_norm",
        lambda rms_norm, x, gain: rms_norm(x, gain, 1e-5),
        {"gain": "D"},
        in_block=in_block,
    )


TRACE = (
    TRACE_SO_FAR.before("q", _norm(in_block=True))
    .before("inside the MLP", _norm(in_block=True))
    .before("tied_head", _norm(in_block=False))
)
_EXERCISES = [LAYER_NORM, RMS_NORM, PRE_NORM_STEP]
LESSON = Lesson(
    "Normalisation",
    "What keeps the numbers from blowing up?",
    exercises=_EXERCISES,
    pieces={"norm": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
