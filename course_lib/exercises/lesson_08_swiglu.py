"""The checks for lesson 08, SwiGLU."""

from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import separate_rows, separate_sequences

# silu


def _silu_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([-2.0, 0.0, 1.0, 3.0])),
        case(draw.normal(3, 3)),
        case(draw.normal(2, 3, 5) * 3),
        case(tensor(-0.5), about="a single number, with no axes"),
        case(tensor([-100.0, 100.0]), about="numbers far from 0", gradient=False),
    ]


SILU = Exercise(
    ref.silu,
    points=1,
    hints=(
        "The sigmoid of a number lies between 0 and 1. Think of it as how much of that number to "
        "let through.",
        "Work out the sigmoid of every entry, and multiply entry by entry with `x` itself.",
        "`torch.sigmoid(x)` is 1 / (1 + exp(-x)). Multiply with `*`, not `@`.",
    ),
    cases=_silu_cases,
    builtins=("silu",),
)

# swiglu


def _swiglu_cases(draw: Draw) -> list[Case]:
    def weights(width: int, hidden: int) -> list[Tensor]:
        return [draw.weight(width, hidden), draw.weight(width, hidden), draw.weight(hidden, width)]

    return [
        case(
            tensor([[1.0, -2.0]]),
            tensor([[1.0, 4, 0], [1, 1, -0.5]]),
            tensor([[2.0, 1, 1], [0, 1, -1]]),
            tensor([[1.0, 2], [3, -1], [0, 1]]),
        ),
        case(draw.normal(4, 4), *weights(4, 4)),
        case(draw.normal(3), *weights(3, 8)),
        case(draw.normal(2, 3, 4) * 3, *weights(4, 7)),
        case(draw.normal(3, 1, 2, 5), *weights(5, 6)),
    ]


SWIGLU = Exercise(
    ref.swiglu,
    points=2,
    hints=(
        "`x` is widened twice, side by side. One result is the content, and the other decides how "
        "much of the content gets through.",
        "Project `x` with `w_gate` and apply SiLU. Project `x` with `w_up` and apply nothing. "
        "Multiply the two entry by entry, and narrow the product with `w_down`.",
        "The gate is `silu(x @ w_gate)`. Multiply it by `(x @ w_up)` using `*`, and keep those "
        "brackets: `*` and `@` are worked from left to right.",
    ),
    cases=_swiglu_cases,
    axes={"x": "..., D", "w_gate": "D, F", "w_up": "D, F", "w_down": "F, D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
)

# matched_hidden_width

MATCHED_HIDDEN_WIDTH = Exercise(
    ref.matched_hidden_width,
    points=1,
    hints=(
        "Count the weights in each. How many matrices has the ReLU MLP, how many has SwiGLU, and "
        "how large is each matrix?",
        "The ReLU MLP has two matrices of D by 4D. SwiGLU has three of D by F. Set the two totals "
        "equal and solve for F.",
        "3 * D * F may be at most 8 * D * D. Multiply before you divide, and use `//`, which "
        "rounds down and gives an int.",
    ),
    cases=lambda draw: [case(width) for width in (3, 4, 5, 1, 48, 64, 128, 577)],
)
