"""The checks for lesson 00, From scalars to tensors."""

import math

from torch import tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import holds, separate_rows, separate_sequences

# linear


def _linear_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[1.0, -2.0]]), tensor([[1.0, 0, 2], [3, 1, -1]]), tensor([0.5, 10, -20])),
        case(draw.normal(3, 3), draw.weight(3, 3), draw.normal(3)),
        case(draw.normal(4), draw.weight(4, 2), draw.normal(2)),
        case(draw.normal(2, 3, 5), draw.weight(5, 4), draw.normal(4)),
        case(draw.normal(3, 1, 2, 4), draw.weight(4, 5), draw.normal(5)),
    ]


LINEAR = Exercise(
    ref.linear,
    points=1,
    hints=(
        "One neuron multiplies each input by a weight, adds the products up, and adds its bias. "
        "Which tensor operation multiplies and adds up in one go?",
        "A matrix product pairs the last axis of its left side with the first axis of the matrix "
        "on its right. Both `x` and `w` have an axis of size I: put them so that those two meet.",
        "Use `@` with `x` on the left, and no transpose. That gives (..., O), and `b`, which is "
        "(O,), can be added to it as it is.",
    ),
    cases=_linear_cases,
    axes={"x": "..., I", "w": "I, O", "b": "O", "return": "..., O"},
    properties=(separate_sequences("x"), separate_rows("x")),
    builtins=("linear",),
)

# softmax


def _softmax_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[2.0, 0.5, 1.0], [-1.0, 0.0, 3.0]])),
        case(draw.normal(4)),
        case(draw.normal(3, 3)),
        case(draw.normal(2, 3, 5) * 2),
        case(draw.normal(3, 1, 2, 4) * 4),
        case(tensor([[1.0, -math.inf, 2.0], [-math.inf, -math.inf, 0.5]]), about="scores of -inf"),
        case(
            tensor([[1e4, 9999.0, -1e4], [-1e4, -9998.0, -9999.0]]),
            about="very large and very negative scores",
        ),
        case(tensor([[2.0], [-3.0]]), about="only one score in each row"),
    ]


ROWS_ARE_SHARES = holds(
    lambda shares, *_: bool((shares >= 0).all() and ((shares.sum(-1) - 1).abs() < 1e-3).all()),
    "Each row of your result should be shares of a whole: none below 0, and adding up to 1 along "
    "the last axis. Yours are not. What is the last thing that you do to each row?",
)

SOFTMAX = Exercise(
    ref.softmax,
    points=2,
    hints=(
        "There are two jobs: make every score positive, then make each row add up to 1. And "
        "`exp(10000)` is too large for a float, so something must come before both.",
        "Adding the same number to a whole row changes none of its shares. Shift each row so that "
        "its largest score is 0, take `exp`, and divide by the row's total.",
        "`scores.amax(dim=-1, keepdim=True)` is each row's largest score, shaped so that it can "
        "be subtracted. After `exp`, the sum needs the same `dim` and `keepdim`.",
    ),
    cases=_softmax_cases,
    axes={"scores": "..., N", "return": "..., N"},
    properties=(ROWS_ARE_SHARES, separate_sequences("scores"), separate_rows("scores")),
    builtins=("softmax", "log_softmax", "softmin", "safe_softmax"),
)

# cross_entropy


def _cross_entropy_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[2.0, 0.5, 1.0], [-1.0, 0.0, 3.0]]), tensor([2, 1])),
        case(draw.normal(3, 3), tensor([2, 0, 0])),
        case(draw.normal(2, 3, 5), draw.ids(5, 2, 3)),
        case(draw.normal(4), tensor(2), about="a single prediction, with no leading axes"),
        case(draw.normal(2, 1, 3, 4), draw.ids(4, 2, 1, 3)),
        case(
            draw.normal(4, 2, 6),
            draw.ids(6, 2, 4).T,
            about="targets that are not in order in memory, as a slice of longer text will be",
        ),
    ]


CROSS_ENTROPY = Exercise(
    ref.cross_entropy,
    points=2,
    hints=(
        "Start with one prediction. What probability did the model give to the right answer, and "
        "how does a probability become a surprise?",
        "Turn the logits into probabilities along the last axis. From each row pick the one that "
        "its target points at. Take minus the natural log of those, and then their mean.",
        "Reshape the probabilities to (N, V) and the targets to (N,), using -1 for N. Then "
        "`p[torch.arange(N), targets]` picks one entry from each row.",
    ),
    cases=_cross_entropy_cases,
    axes={"logits": "..., V", "targets": "..."},
    builtins=("cross_entropy", "cross_entropy_loss"),
)
