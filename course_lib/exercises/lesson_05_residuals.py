"""Lesson 05, Residuals."""

from functools import reduce

import torch
from torch import tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.lesson_04_heads import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_layers import ADD_TEN, SQUARE, random_layer
from course_lib.shape_trace import Step

# residual_step


def _residual_step_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([3.0, -2.0]), SQUARE),
        case(draw.normal(3, 4), random_layer(draw, 4)),
        case(draw.normal(2, 3, 5), random_layer(draw, 5)),
    ]


RESIDUAL_STEP = Exercise(
    ref.residual_step,
    points=1,
    hints=(
        "The layer no longer replaces `x`. It proposes a change to it.",
        "`layer` is a function: call it on `x`. The result has the same shape as `x`, so the two "
        "can be added.",
        "Return the sum of `x` and `layer(x)`. Use `+`, because `+=` would overwrite the "
        "caller's tensor.",
    ),
    cases=_residual_step_cases,
    downstream=downstream.residual_step,
    axes={"x": "..., D", "return": "..., D"},
)

RESIDUAL_STEP.mistake(
    "skip-missing",
    "You return the layer's output alone, so `x` is replaced. It should be kept, with the layer's "
    "output added to it: that is the path along which gradients reach the early layers.",
    lambda x, layer: layer(x),
)
RESIDUAL_STEP.mistake(
    "layer-subtracted",
    "You take one of the two away from the other. The layer's output should be added to `x`.",
    lambda x, layer: x - layer(x),
    lambda x, layer: layer(x) - x,
)
RESIDUAL_STEP.mistake(
    "layer-multiplied",
    "You multiply `x` by the layer's output. Then a layer that outputs 0 wipes `x` out, when it "
    "should leave it as it is.",
    lambda x, layer: x * layer(x),
)
RESIDUAL_STEP.mistake(
    "skip-averaged",
    "You average `x` with the layer's output, so `x` is halved at every step and fades in a deep "
    "stack. It should be kept in full.",
    lambda x, layer: (x + layer(x)) / 2,
)
RESIDUAL_STEP.mistake(
    "skip-overwritten",
    "Your result is twice the layer's output. Was `x` given a new value before the addition? The "
    "original has to survive until then.",
    lambda x, layer: 2 * layer(x),
)
RESIDUAL_STEP.mistake(
    "layer-applied-to-sum",
    "The layer is applied to a sum, or applied twice. It should read `x` once, and nothing should "
    "follow the addition. Check your brackets.",
    lambda x, layer: layer(x + x),
    lambda x, layer: layer(x + layer(x)),
    lambda x, layer: x + layer(layer(x)),
    lambda x, layer: layer(x) + layer(layer(x)),
)
RESIDUAL_STEP.mistake(
    "skip-concatenated",
    "You lay `x` and the layer's output side by side, so the vector grows at every step. They "
    "should be added.",
    lambda x, layer: torch.cat([x, layer(x)], -1),
)
RESIDUAL_STEP.mistake(
    "activation-after-sum",
    "You apply ReLU after the addition, as the first residual networks did. In a transformer "
    "nothing touches the sum, so that `x` can pass through unchanged.",
    lambda x, layer: (x + layer(x)).relu(),
    convention=True,
)


# stack


def _stack_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([3.0, -2.0]), [SQUARE, ADD_TEN]),
        case(draw.normal(3, 4), [random_layer(draw, 4)]),
        case(draw.normal(2, 3, 5), [random_layer(draw, 5) for _ in range(4)]),
        case(draw.normal(2, 3), [], about="no layers at all"),
        case(draw.normal(2, 4), [random_layer(draw, 4) for _ in range(3)]),
    ]


STACK = Exercise(
    ref.stack,
    points=1,
    hints=(
        "Think of `x` as a running total that each layer reads, and then adds to.",
        "Loop over the layers. Each turn takes one residual step, and its result is the input of "
        "the next turn.",
        "In the loop, replace `x` by `residual_step(x, layer)`. Return `x` after the loop has "
        "ended.",
    ),
    cases=_stack_cases,
    downstream=downstream.stack,
    axes={"x": "..., D", "return": "..., D"},
)

STACK.mistake(
    "layers-read-the-start",
    "Every layer reads the original `x`, so the layers stand side by side and none can build on "
    "another. Each should read the result so far.",
    lambda x, layers: x + sum(layer(x) for layer in layers),
)
STACK.mistake(
    "first-layer-only",
    "Only the first layer takes effect. Is your `return` inside the loop?",
    lambda x, layers: ref.stack(x, layers[:1]),
    lambda x, layers: ref.stack(x, layers[:1]) if layers else None,
    lambda x, layers: x + layers[0](x),
)
STACK.mistake(
    "last-layer-only",
    "Only the last layer takes effect, and it reads the original `x`. Is each turn's result given "
    "to the next turn?",
    lambda x, layers: ref.stack(x, layers[-1:]),
    lambda x, layers: x + layers[-1](x),
)
STACK.mistake(
    "layer-left-out",
    "The first or the last layer is left out. Where does your loop start and stop?",
    lambda x, layers: ref.stack(x, layers[:-1]),
    lambda x, layers: ref.stack(x, layers[1:]),
)
STACK.mistake(
    "layers-reversed",
    "You go through the layers from last to first. They should run in the order of the list.",
    lambda x, layers: ref.stack(x, layers[::-1]),
)
STACK.mistake(
    "skip-from-the-start",
    "Each of your steps adds the original `x`, so what earlier layers added is dropped from the "
    "skip. A step should keep the result so far.",
    lambda x, layers: reduce(lambda h, layer: x + layer(h), layers, x),
)
STACK.mistake(
    "one-skip-round-all",
    "You chain the layers and add `x` once, at the end. Each layer needs a skip of its own.",
    lambda x, layers: x + reduce(lambda h, layer: layer(h), layers, x),
)
STACK.mistake(
    "skip-twice",
    "`x` is added twice, so it doubles. `residual_step` includes the addition already.",
    using(ref.stack, residual_step=lambda x, layer: 2 * x + layer(x)),
    lambda x, layers: x + ref.stack(x, layers),
)
inherit(STACK, RESIDUAL_STEP, skip="skip-concatenated")


# The lesson


def _addition() -> Step:
    return Step(
        "residual_step", lambda residual_step, x: residual_step(x, torch.clone), in_block=True
    )


TRACE = TRACE_SO_FAR.after("merge_heads, w_o", _addition()).after("mlp", _addition()).sliding(L=1)
_EXERCISES = [RESIDUAL_STEP, STACK]
LESSON = Lesson(
    "Residuals",
    "Why does a deeper model learn less?",
    exercises=_EXERCISES,
    pieces={"add": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
