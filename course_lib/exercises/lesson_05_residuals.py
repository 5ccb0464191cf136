"""The checks for lesson 05, Residuals."""

from torch import tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.exercises.layers import ADD_TEN, SQUARE, random_layer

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
    axes={"x": "..., D", "return": "..., D"},
)

# stack


def _stack_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([3.0, -2.0]), [SQUARE, ADD_TEN]),
        case(draw.normal(3, 4), [random_layer(draw, 4)]),
        case(draw.normal(2, 3, 5), [random_layer(draw, 5) for _ in range(4)]),
        case(draw.normal(2, 3), [], about="no layers at all"),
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
    axes={"x": "..., D", "return": "..., D"},
)
