"""The checks for lesson 02, The bigram MLP."""

from torch import tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import holds, separate_rows, separate_sequences
from course_lib.exercises.sampling import examine_sampling, sampling_cases
from course_lib.exercises.training import examine_training, training_cases

# shift_targets


def _shift_targets_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([7, 3, 9, 4])),
        case(tensor([[7, 3, 9], [5, 1, 8]])),
        case(draw.ids(50, 3, 6)),
        case(draw.ids(50, 2, 3, 5)),
        case(tensor([[6, 2]]), about="only two tokens"),
    ]


SHIFT_TARGETS = Exercise(
    ref.shift_targets,
    points=1,
    hints=(
        "Write four tokens in a row. Which of them have a next token? Which of them are the next "
        "token of something?",
        "The inputs are all the tokens but the last, and the targets are all but the first. Both "
        "are slices along the last axis.",
        "`ids[..., a:b]` slices the last axis, however many come before it. Leave out `a` or `b` "
        "to run to that end, and remember that -1 counts from the back.",
    ),
    cases=_shift_targets_cases,
    axes={"ids": "..., T + 1"},
)

# count_table


def _count_table_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([0, 1, 0, 1, 2]), 3),
        case(tensor([1, 1, 1, 0]), 2),
        case(tensor([2, 0, 1, 2, 0]), 5, about="tokens that never appear"),
        case(draw.ids(4, 30), 4),
        case(tensor([1]), 2, about="a single token, and so no neighbours"),
    ]


COUNT_TABLE = Exercise(
    ref.count_table,
    points=1,
    hints=(
        "Start from a table of zeros, and think of making one tally mark for each pair of "
        "neighbours. How many pairs do T tokens have?",
        "Go through the text. The token that you are on chooses the row, and the token after it "
        "chooses the column. Add 1 to that entry.",
        "`zip(ids[:-1], ids[1:])` gives each pair `a, b` in turn. In a loop over it, add 1 to "
        "`counts[a, b]`.",
    ),
    cases=_count_table_cases,
    axes={"ids": "T", "return": "V, V"},
    properties=(
        holds(
            lambda counts, ids, _: float(counts.sum()) == len(ids) - 1,
            "T tokens have T - 1 pairs of neighbours, so that is what the whole table should add "
            "up to. Yours does not. Is every pair counted, and counted once?",
        ),
    ),
    any_dtype=True,
)

# mlp


def _mlp_cases(draw: Draw) -> list[Case]:
    return [
        case(
            tensor([[1.0, -2.0]]),
            tensor([[1.0, 4, 0], [2, 1, -4]]),
            tensor([[1.0, 2], [3, -1], [0, -1]]),
        ),
        case(draw.normal(4, 4), draw.weight(4, 4), draw.weight(4, 4)),
        case(draw.normal(3), draw.weight(3, 8), draw.weight(8, 3)),
        case(draw.normal(2, 3, 4) * 5, draw.weight(4, 7), draw.weight(7, 4)),
        case(draw.normal(3, 1, 2, 5), draw.weight(5, 6), draw.weight(6, 5)),
    ]


MLP = Exercise(
    ref.mlp,
    points=1,
    hints=(
        "Follow the shapes: (..., D) becomes (..., F), and then (..., D) again. Something has to "
        "happen in the middle, or the two steps would collapse into one.",
        "There are two matrix products, with a ReLU between them and nothing after the second. "
        "There are no biases.",
        "The hidden vector is `x @ w_in` with its negative numbers set to 0, which `.relu()` "
        "does. Multiply that by `w_out`.",
    ),
    cases=_mlp_cases,
    axes={"x": "..., D", "w_in": "D, F", "w_out": "F, D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
)

# tied_head


def _tied_head_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([[1.0, -2.0]]), tensor([[1.0, 0], [0, 1], [3, 1]])),
        case(draw.normal(3, 3), draw.normal(3, 3)),
        case(draw.normal(4), draw.normal(6, 4)),
        case(draw.normal(2, 3, 4), draw.normal(7, 4)),
        case(draw.normal(3, 1, 2, 5), draw.normal(4, 5)),
    ]


TIED_HEAD = Exercise(
    ref.tied_head,
    points=1,
    hints=(
        "You need V dot products for each vector in `x`. Which operation does many dot products "
        "at once?",
        "A matrix product dots `x` with each column of the matrix. In `table` the tokens are the "
        "rows, so it is the wrong way round for that.",
        "`table.T` has shape (D, V). Multiply `x` by it, and return the raw scores.",
    ),
    cases=_tied_head_cases,
    axes={"x": "..., D", "table": "V, D", "return": "..., V"},
    properties=(separate_sequences("x"), separate_rows("x")),
)

# train_step

TRAIN_STEP = Exercise(
    ref.train_step,
    points=2,
    hints=(
        "It is micrograd's loop: forward, clear the old gradients, backward, update. The "
        "optimizer does two of those for you.",
        "Get the logits from the model, and the loss from `cross_entropy`. Gradients add up until "
        "they are cleared, so clear them before you go backward. Only then move the weights.",
        "Once you have `loss`, the calls are `optimizer.zero_grad()`, `loss.backward()` and "
        "`optimizer.step()`. `.item()` turns a tensor of one number into a float.",
    ),
    cases=training_cases,
    axes={"inputs": "B, T", "targets": "B, T"},
    examine=examine_training,
)

# sample_next

SAMPLE_NEXT = Exercise(
    ref.sample_next,
    points=2,
    hints=(
        "Only one row of `logits` says what comes next. Which? And how do scores become chances?",
        "Take the last row, divide it by the temperature, and apply softmax. Then draw one id at "
        "random with those probabilities.",
        "`torch.multinomial(probabilities, 1)` draws one id and returns it in a tensor. "
        "`int(...)` gets it out.",
    ),
    cases=sampling_cases,
    axes={"logits": "T, V"},
    examine=examine_sampling,
)
