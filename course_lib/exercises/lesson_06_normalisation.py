"""The checks for lesson 06, Normalisation."""

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import separate_rows, separate_sequences
from course_lib.exercises.layers import SQUARE, random_layer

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
    axes={"x": "..., D", "gain": "D", "bias": "D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
    builtins=("layer_norm", "native_layer_norm"),
)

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
    axes={"x": "..., D", "gain": "D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
    builtins=("rms_norm", "fused_rms_norm"),
)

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
        "The layer's input is `rms_norm(x, gain, eps)`. Its output is added to `x` as it came in, "
        "and nothing happens after the addition.",
    ),
    cases=_pre_norm_step_cases,
    axes={"x": "..., D", "gain": "D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
)
