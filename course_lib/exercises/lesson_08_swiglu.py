"""Lesson 08, SwiGLU."""

import math

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import separate_rows, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit
from course_lib.exercises.lesson_07_rope import TRACE as TRACE_SO_FAR
from course_lib.shape_trace import Step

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
    downstream=downstream.silu,
    builtins=("silu",),
)

SILU.mistake(
    "sigmoid-alone",
    "You return the sigmoid by itself, which never rises above 1. It says how much of each number "
    "to let through; the number itself is missing.",
    torch.sigmoid,
)
SILU.mistake(
    "silu-is-relu",
    "Your function is ReLU, with a sharp corner at 0 and nothing below it. SiLU is smooth, and "
    "dips a little below 0.",
    torch.relu,
    lambda x: x.relu() * x.sigmoid(),
)
SILU.mistake(
    "sigmoid-mirrored",
    "Your sigmoid is mirrored: it lets negative numbers through and blocks positive ones. Check "
    "the sign inside `exp`.",
    lambda x: x * (-x).sigmoid(),
    lambda x: x / (1 + x.exp()),
)
SILU.mistake(
    "sigmoid-miswritten",
    "What you multiply by is not the sigmoid, which always lies between 0 and 1. Compare yours "
    "with 1 / (1 + exp(-x)), sign by sign and bracket by bracket.",
    lambda x: x / (1 - (-x).exp()),
    lambda x: x + (-x).exp(),
    lambda x: x * (1 + (-x).exp()),
    lambda x: x / (-x).exp(),
    lambda x: x / x.sigmoid(),
    lambda x: x / (1 - x.exp()),
)
SILU.mistake(
    "sigmoid-added",
    "You add the sigmoid to the number. They should be multiplied.",
    lambda x: x + x.sigmoid(),
)
SILU.mistake(
    "silu-other-curve",
    "You use another curve in place of the sigmoid. Each number should be multiplied by its own "
    "sigmoid, and by nothing else.",
    lambda x: x * x.tanh(),
    lambda x: x * x.softmax(-1),
    torch.nn.functional.gelu,
    lambda x: x * (1.702 * x).sigmoid(),
)
SILU.mistake(
    "product-inside-sigmoid",
    "Your multiplication is inside the sigmoid. The sigmoid should see `x` alone. Check your "
    "brackets.",
    lambda x: (x * x).sigmoid(),
)
SILU.mistake(
    "sigmoid-overflows",
    "Your formula is right, but `exp` of a large number is inf, and inf / inf is NaN. Is there a "
    "way to write the sigmoid with only one `exp`?",
    lambda x: x * x.exp() / (1 + x.exp()),
)
SILU.mistake(
    "silu-factor-twice",
    "One of your two factors is used twice. SiLU is the number, once, times its sigmoid, once.",
    lambda x: x * ref.silu(x),
    lambda x: ref.silu(x) * x.sigmoid(),
    lambda x: x.sigmoid() ** 2,
    lambda x: x * x.sigmoid().sigmoid(),
)
SILU.mistake(
    "silu-look-alike",
    "Your curve looks like SiLU, but it is one of its relatives. SiLU is exactly the number times "
    "its own sigmoid.",
    torch.nn.functional.softplus,
    torch.nn.functional.mish,
    torch.nn.functional.hardswish,
    torch.nn.functional.elu,
    lambda x: x * (2 * x).sigmoid(),
    lambda x: x * x.abs().sigmoid(),
)
SILU.mistake(
    "matrix-product",
    "You use `@`, which adds the products up. Each number should be multiplied by its own sigmoid "
    "alone.",
    lambda x: x @ x.sigmoid(),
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
    downstream=downstream.swiglu,
    axes={"x": "..., D", "w_gate": "D, F", "w_up": "D, F", "w_down": "F, D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
)


def _gated(combine: Function) -> Function:
    """Make an answer from combine(x @ w_gate, x @ w_up)."""
    return lambda x, w_gate, w_up, w_down: combine(x @ w_gate, x @ w_up) @ w_down


SWIGLU.mistake(
    "silu-on-wrong-branch",
    "Your SiLU is on the `w_up` branch. It belongs on the gate. Either would train, but trained "
    "weights only work the way that they were trained.",
    _gated(lambda gate, up: gate * ref.silu(up)),
)
SWIGLU.mistake(
    "silu-around-product",
    "Your SiLU is around the product of the two branches. It should shape the gate alone, before "
    "the multiplication. Check your brackets.",
    _gated(lambda gate, up: ref.silu(gate * up)),
)
SWIGLU.mistake(
    "silu-on-both-branches",
    "You apply SiLU to both branches. Only the gate gets it; the content passes as it is.",
    _gated(lambda gate, up: ref.silu(gate) * ref.silu(up)),
)
SWIGLU.mistake(
    "silu-missing",
    "You multiply the two projections with no SiLU. The gate needs it, so that it is nearly shut "
    "for negative numbers.",
    _gated(lambda gate, up: gate * up),
)
SWIGLU.mistake(
    "up-branch-missing",
    "`w_up` plays no part, so this is an ordinary MLP with SiLU. The gate needs a second "
    "projection to act on.",
    _gated(lambda gate, up: ref.silu(gate)),
)
SWIGLU.mistake(
    "branches-added",
    "You add the two branches. A gate has to multiply: that is how one feature can switch another "
    "off.",
    _gated(lambda gate, up: ref.silu(gate) + up),
    _gated(lambda gate, up: ref.silu(gate + up)),
)
SWIGLU.mistake(
    "gate-is-sigmoid",
    "Your gate is a plain sigmoid, which makes this the older GLU. SiLU is the sigmoid times the "
    "number itself.",
    _gated(lambda gate, up: gate.sigmoid() * up),
    _gated(lambda gate, up: gate * up.sigmoid()),
)
SWIGLU.mistake(
    "gate-other-activation",
    "Your gate uses another activation. The Swi in SwiGLU is for Swish, which is another name for "
    "SiLU.",
    *(
        _gated(lambda gate, up, f=f: f(gate) * up)
        for f in (torch.relu, torch.tanh, ref.softmax, torch.nn.functional.gelu)
    ),
)
SWIGLU.mistake(
    "gate-multiplied-twice",
    "The gate's projection is multiplied in twice, or goes through SiLU twice. `silu` already "
    "includes the product with its input.",
    _gated(lambda gate, up: gate * ref.silu(gate) * up),
    _gated(lambda gate, up: ref.silu(ref.silu(gate)) * up),
)
SWIGLU.mistake(
    "silu-before-projection",
    "Your SiLU acts on `x`, or on the weights, before the projection. It should act on the "
    "projection's result.",
    lambda x, w_gate, w_up, w_down: ((ref.silu(x) @ w_gate) * (x @ w_up)) @ w_down,
    lambda x, w_gate, w_up, w_down: ((x @ ref.silu(w_gate)) * (x @ w_up)) @ w_down,
)
SWIGLU.mistake(
    "silu-on-output",
    "You apply SiLU to the output. Nothing should follow `w_down`.",
    lambda *args: ref.silu(ref.swiglu(*args)),
    lambda *args: ref.silu(_gated(torch.mul)(*args)),
)
SWIGLU.mistake(
    "w_down-missing",
    "You return the gated vector, which is F wide. It still has to be narrowed to D.",
    lambda x, w_gate, w_up, w_down: ref.silu(x @ w_gate) * (x @ w_up),
)
SWIGLU.mistake(
    "brackets-missing",
    "Your gate multiplies `x` itself, before the `w_up` projection. `*` and `@` are worked from "
    "left to right, so the second projection needs its own brackets.",
    lambda x, w_gate, w_up, w_down: ref.silu(x @ w_gate) * x @ w_up @ w_down,
)
SWIGLU.mistake(
    "input-added",
    "You add `x` on to the result. The residual addition is made outside, by the code that calls "
    "this layer.",
    lambda x, *weights: x + ref.swiglu(x, *weights),
)
SWIGLU.mistake(
    "branches-matrix-multiplied",
    "You combine the two branches with `@`. Each gate controls the one feature beside it, so they "
    "are multiplied entry by entry.",
    _gated(lambda gate, up: ref.silu(gate) @ up),
)
SWIGLU.mistake(
    "branches-not-multiplied",
    "You divide one branch by the other, or subtract them. The gate should multiply the content.",
    _gated(lambda gate, up: ref.silu(gate) / up),
    _gated(lambda gate, up: ref.silu(gate) - up),
)
SWIGLU.mistake(
    "gate-after-w_down",
    "You narrow the content before gating it. The gate is F wide, so it has to act before "
    "`w_down` does. Check your brackets.",
    lambda x, w_gate, w_up, w_down: ref.silu(x @ w_gate) * (x @ w_up @ w_down),
    lambda x, w_gate, w_up, w_down: (ref.silu(x @ w_gate) @ w_down) * (x @ w_up @ w_down),
)
SWIGLU.mistake(
    "gate-missing",
    "`w_gate` plays no part, so nothing controls the content. There should be two projections, "
    "multiplied together.",
    _gated(lambda gate, up: up),
    _gated(lambda gate, up: ref.silu(up)),
)
SWIGLU.mistake(
    "projections-chained",
    "You apply the projections one after another. `w_gate` and `w_up` both read `x`, side by "
    "side, and their results are multiplied.",
    lambda x, w_gate, w_up, w_down: ref.silu(x @ w_gate) @ w_up @ w_down,
)

inherit(SWIGLU, SILU, only="sigmoid-mirrored sigmoid-miswritten sigmoid-added")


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
    downstream=downstream.matched_hidden_width,
)

MATCHED_HIDDEN_WIDTH.mistake(
    "width-not-whole",
    "You return a float. A width has to be a whole number, and `/` gives a float even when the "
    "division is exact.",
    lambda width: 8 * width / 3,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "width-rounded-up",
    "You sometimes round up, and then SwiGLU has more weights than the MLP. It may have no more.",
    lambda width: round(8 * width / 3),
    lambda width: math.ceil(8 * width / 3),
    lambda width: 8 * width // 3 + 1,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "rounded-too-early",
    "You round before you have finished multiplying, so the result is smaller than it could be. "
    "Divide last.",
    lambda width: 8 * (width // 3),
    lambda width: 2 * width,
    lambda width: 2 * (4 * width // 3),
    lambda width: 4 * (2 * width // 3),
)
MATCHED_HIDDEN_WIDTH.mistake(
    "same-width",
    "You keep F at 4 * width. SwiGLU has three matrices where the MLP has two, so at the same F "
    "it is half as large again.",
    lambda width: 4 * width,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "one-mlp-matrix-counted",
    "Your F is about half of what fits. How many matrices has the ReLU MLP?",
    lambda width: 4 * width // 3,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "ratio-upside-down",
    "Your F is larger than the MLP's. SwiGLU has more matrices, so each has to be smaller. Is "
    "your fraction upside down?",
    lambda width: 6 * width,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "factor-four-missing",
    "You match an MLP whose hidden width is D. The one to match has a hidden width of 4 * width.",
    lambda width: 2 * width // 3,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "weights-not-width",
    "You return a number of weights. The hidden width F is wanted, and each matrix holds D * F.",
    lambda width: 8 * width * width // 3,
    lambda width: 8 * width * width,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "equal-not-allowed",
    "When the two can have exactly as many weights, you stop one short. Equal is allowed.",
    lambda width: (8 * width - 1) // 3,
)
MATCHED_HIDDEN_WIDTH.mistake(
    "ratio-approximated",
    "You multiply by a rounded decimal, which is out by 1 or more for some widths. Keep the ratio "
    "as a fraction of whole numbers.",
    *(
        lambda width, ratio=ratio: int(ratio * width)
        for ratio in (2.67, 2.66, 2.7, 2.6, 2.68, 2.64)
    ),
)


# The lesson

TRACE = TRACE_SO_FAR.instead_of("mlp").instead_of(
    "inside the MLP",
    Step(
        "gate, and also up",
        lambda silu, x, w_gate: silu(x @ w_gate),
        {"w_gate": "D F", "w_up": "D F"},
        "hidden",
        in_block=True,
    ),
    Step(
        "swiglu",
        lambda swiglu, x, w_gate, w_up, w_down: swiglu(x, w_gate, w_up, w_down),
        {"w_down": "F D"},
        in_block=True,
    ),
)
_EXERCISES = [SILU, SWIGLU, MATCHED_HIDDEN_WIDTH]
LESSON = Lesson(
    "SwiGLU",
    "Can one feature control another?",
    exercises=_EXERCISES,
    pieces={"SwiGLU": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
