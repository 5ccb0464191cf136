"""Lesson 02, The bigram MLP."""

import math
from typing import Any

import torch
from torch import Tensor, tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import holds, separate_rows, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.judge_sampling import Sampler, examine_sampling, sampling_cases
from course_lib.exercises.judge_training import examine_training, training_cases
from course_lib.exercises.lesson_01_embeddings import TRACE as TRACE_SO_FAR
from course_lib.shape_trace import Step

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
    downstream=downstream.shift_targets,
    axes={"ids": "..., T + 1"},
)

SHIFT_TARGETS.mistake(
    "inputs-and-targets-swapped",
    "Your targets are the tokens before the inputs, so the model would learn to predict the past. "
    "The order is (inputs, targets).",
    lambda ids: (ids[..., 1:], ids[..., :-1]),
)
SHIFT_TARGETS.mistake(
    "targets-not-shifted",
    "Your targets are the same tokens as your inputs, so the model would only learn to copy. Each "
    "target should be the token one place later.",
    lambda ids: (ids[..., :-1], ids[..., :-1]),
    lambda ids: (ids[..., 1:], ids[..., 1:]),
    lambda ids: (ids, ids),
)
SHIFT_TARGETS.mistake(
    "targets-shifted-backwards",
    "Each of your targets is the token before its input. It should be the one after. Which way do "
    "you shift?",
    lambda ids: (ids[..., :-1], ids.roll(1, -1)[..., :-1]),
)
SHIFT_TARGETS.mistake(
    "shifts-first-axis",
    "You slice the first axis. That is right for one sequence, but in a batch it drops whole "
    "sequences. The tokens lie along the last axis.",
    lambda ids: (ids[:-1], ids[1:]),
)
SHIFT_TARGETS.mistake(
    "shifts-axis-1",
    "You slice axis 1, which holds the tokens only when there are exactly two axes. How do you "
    "slice the last axis, however many come before it?",
    lambda ids: (ids[:, :-1], ids[:, 1:]),
)
SHIFT_TARGETS.mistake(
    "lengths-differ",
    "Your inputs and targets differ in length, so they cannot be paired up. The last token has no "
    "target, and the first is nobody's target.",
    lambda ids: (ids, ids[..., 1:]),
    lambda ids: (ids[..., :-1], ids),
)
SHIFT_TARGETS.mistake(
    "targets-wrap-round",
    "Your last target is the first token, which never followed it. The last token has no target, "
    "so it cannot be an input.",
    lambda ids: (ids, ids.roll(-1, -1)),
    lambda ids: (ids, ids.roll(-1)),
)
SHIFT_TARGETS.mistake(
    "one-target-only",
    "You give one target for the whole sequence. Every position is a question, and needs its own "
    "answer. Is a colon missing or misplaced in a slice?",
    lambda ids: (ids[..., :-1], ids[..., -1]),
    lambda ids: (ids[..., :-1], ids[..., -1:]),
    lambda ids: (ids[..., :-1], ids[..., 1]),
    lambda ids: (ids[..., :-1], ids[..., :1]),
)
SHIFT_TARGETS.mistake(
    "shifted-by-two",
    "Your targets are two places ahead. A target is the very next token.",
    lambda ids: (ids[..., :-2], ids[..., 2:]),
)
SHIFT_TARGETS.mistake(
    "pairs-left-out",
    "Some neighbouring pairs are missing. T + 1 tokens give T questions: every token but the last "
    "is one. A slice stops before its end index.",
    lambda ids: (ids[..., :-2], ids[..., 1:-1]),
    lambda ids: (ids[..., ::2], ids[..., 1::2]),
    lambda ids: (ids[..., :-1], ids[..., 1:-1]),
)
SHIFT_TARGETS.mistake(
    "adds-one-to-ids",
    "You add 1 to each id, which gives the next token in the vocabulary. A target is the next "
    "token in the text.",
    lambda ids: (ids[..., :-1], ids[..., :-1] + 1),
    lambda ids: (ids, ids + 1),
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
    downstream=downstream.count_table,
    axes={"ids": "T", "return": "V, V"},
    properties=(
        holds(
            lambda counts, ids, _: float(counts.sum()) == len(ids) - 1,
            "T tokens have T - 1 pairs of neighbours, so that is what the whole table should add "
            "up to. Yours does not. Is every pair counted, and counted once?",
        ),
    ),
    any_dtype=True,
    picture=("token", "next token"),
    loops_are_fine=True,
)


def _tally(rows: Tensor, columns: Tensor, size: int) -> Tensor:
    counts = torch.zeros(size, size)
    for a, b in zip(rows, columns, strict=False):
        counts[a, b] += 1
    return counts


COUNT_TABLE.mistake(
    "counts-transposed",
    "Your rows and columns are swapped. The row is the token that comes first, and the column is "
    "the one that follows it.",
    lambda ids, size: _tally(ids[1:], ids, size),
)
COUNT_TABLE.mistake(
    "repeats-counted-once",
    "A pair that comes several times is counted only once. That happens if an entry is set to 1, "
    "and also with `counts[rows, columns] += 1` on whole tensors, which adds just once to a "
    "repeated place.",
    lambda ids, size: _tally(ids, ids[1:], size).clamp(max=1),
)
COUNT_TABLE.mistake(
    "pair-left-out",
    "One pair at an end of the text is not counted. T tokens have T - 1 pairs. Where does your "
    "loop start and stop?",
    lambda ids, size: _tally(ids, ids[1:-1], size),
    lambda ids, size: _tally(ids[1:], ids[2:], size),
)
COUNT_TABLE.mistake(
    "counts-wrap-round",
    "You count the last token as being followed by the first. In Python, index -1 is the last "
    "item: does your loop look back from position 0?",
    lambda ids, size: _tally(ids, ids.roll(-1), size),
)
COUNT_TABLE.mistake(
    "pairs-do-not-overlap",
    "You count every second pair. Pairs overlap: a token ends one pair and starts the next.",
    lambda ids, size: _tally(ids[::2], ids[1::2], size),
)
COUNT_TABLE.mistake(
    "counts-both-ways",
    "You count each pair in both directions. That b follows a says nothing about whether a "
    "follows b.",
    lambda ids, size: _tally(ids, ids[1:], size) + _tally(ids[1:], ids, size),
)
COUNT_TABLE.mistake(
    "counts-start-at-one",
    "Every count is 1 too high, even for pairs that never appear. What does your table hold "
    "before you start?",
    lambda ids, size: _tally(ids, ids[1:], size) + 1,
)
COUNT_TABLE.mistake(
    "counts-normalised",
    "You return shares. Plain counts are wanted here; dividing them comes later.",
    lambda ids, size: (c := _tally(ids, ids[1:], size)) / c.sum(1, True),
    lambda ids, size: (c := _tally(ids, ids[1:], size)) / c.sum(1, True).clamp(min=1),
    lambda ids, size: (c := _tally(ids, ids[1:], size)) / c.sum(),
)
COUNT_TABLE.mistake(
    "token-paired-with-itself",
    "All your counts are on the diagonal, so each token is paired with itself. The column should "
    "come from the next position.",
    lambda ids, size: _tally(ids[:-1], ids, size),
    lambda ids, size: _tally(ids, ids, size),
)
COUNT_TABLE.mistake(
    "counts-skip-a-token",
    "You pair each token with the one two places on. A neighbour is the very next token.",
    lambda ids, size: _tally(ids, ids[2:], size),
)
COUNT_TABLE.mistake(
    "table-sized-from-text",
    "Your table's size comes from the text. It needs a row and a column for every token of the "
    "vocabulary, even one that does not appear.",
    lambda ids, size: _tally(ids, ids[1:], int(ids.max()) + 1),
    lambda ids, size: _tally(ids, ids[1:], len(ids)),
)
COUNT_TABLE.mistake(
    "first-pair-only",
    "Only the first pair, or only the last, is counted. Is your `return`, or the line that makes "
    "the table, inside the loop?",
    lambda ids, size: _tally(ids, ids[1:2], size) if len(ids) > 1 else None,
    lambda ids, size: _tally(ids, ids[1:2], size),
    lambda ids, size: _tally(ids[-2:], ids[-2:][1:], size),
)
COUNT_TABLE.mistake(
    "counts-positions",
    "You index the table with positions in the text. Its rows and columns are tokens: what stands "
    "at each position?",
    lambda ids, size: _tally(torch.arange(len(ids)), torch.arange(1, len(ids)), size),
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
    downstream=downstream.mlp,
    axes={"x": "..., D", "w_in": "D, F", "w_out": "F, D", "return": "..., D"},
    properties=(separate_sequences("x"), separate_rows("x")),
)

MLP.mistake(
    "relu-missing",
    "There is no ReLU in effect between your two products, so together they are only one linear "
    "map, and widening gains nothing. If you do call it, do you keep its result?",
    lambda x, w_in, w_out: x @ w_in @ w_out,
)
MLP.mistake(
    "relu-at-the-end",
    "Your ReLU comes after both products. It belongs between them, where the vector is F wide. At "
    "the end, it stops the output from ever being negative.",
    lambda x, w_in, w_out: (x @ w_in @ w_out).relu(),
)
MLP.mistake(
    "relu-twice",
    "You apply ReLU to the output as well, so it can never be negative. Only the hidden vector "
    "goes through it.",
    lambda x, w_in, w_out: ref.mlp(x, w_in, w_out).relu(),
)
MLP.mistake(
    "relu-too-early",
    "Your ReLU acts before the first product, on the input or on the weights. It should act on "
    "the product's result. Check your brackets: a method call binds more tightly than `@`.",
    lambda x, w_in, w_out: x.relu() @ w_in @ w_out,
    lambda x, w_in, w_out: x @ w_in.relu() @ w_out,
    lambda x, w_in, w_out: ref.mlp(x.relu(), w_in, w_out),
)
MLP.mistake(
    "other-activation",
    "Your activation is not ReLU. ReLU keeps a positive number exactly as it is, and makes a "
    "negative one 0.",
    *(
        lambda x, w_in, w_out, f=f: f(x @ w_in) @ w_out
        for f in (
            torch.tanh,
            torch.sigmoid,
            torch.abs,
            ref.silu,
            ref.softmax,
            torch.nn.functional.gelu,
            torch.nn.functional.leaky_relu,
            lambda h: h.clamp(0, 1),
        )
    ),
)
MLP.mistake(
    "relu-keeps-negatives",
    "Your ReLU keeps the negative numbers and drops the positive ones. It should be the other way "
    "round.",
    lambda x, w_in, w_out: (x @ w_in).clamp(max=0) @ w_out,
)
MLP.mistake(
    "relu-is-a-step",
    "Your hidden numbers are all 0 or 1. ReLU lets a positive number through with its size.",
    lambda x, w_in, w_out: (x @ w_in > 0).float() @ w_out,
)
MLP.mistake(
    "w_out-missing",
    "You return the hidden vector, which is F wide. It still has to be narrowed to D.",
    lambda x, w_in, w_out: (x @ w_in).relu(),
)
MLP.mistake(
    "input-added",
    "You add the input back on to the result. That idea has a lesson of its own; this function is "
    "only the rewrite.",
    lambda x, w_in, w_out: x + ref.mlp(x, w_in, w_out),
)
MLP.mistake(
    "w_in-used-twice",
    "You narrow with `w_in` transposed. The way back has a matrix of its own, `w_out`.",
    lambda x, w_in, w_out: ref.mlp(x, w_in, w_in.T),
)
MLP.mistake(
    "hidden-not-used",
    "Your second product reads `x`. It should read the hidden vector that you have just made.",
    lambda x, w_in, w_out: x @ w_out,
    lambda x, w_in, w_out: x.relu() @ w_out,
)
MLP.mistake(
    "relu-on-weights",
    "You apply ReLU to `w_out`. It acts on the hidden vector, and never on weights. Check your "
    "brackets.",
    lambda x, w_in, w_out: x @ w_in @ w_out.relu(),
    lambda x, w_in, w_out: ref.mlp(x, w_in, w_out.relu()),
    lambda x, w_in, w_out: x @ (w_in @ w_out).relu(),
)
MLP.mistake(
    "relu-altered",
    "Your activation is close to ReLU, but it is squared, capped, or has its corner in another "
    "place. ReLU is the larger of the number and 0.",
    *(
        lambda x, w_in, w_out, f=f: f(x @ w_in) @ w_out
        for f in (
            lambda h: h.relu() ** 2,
            lambda h: h.clamp(0, 6),
            lambda h: h.clamp(min=1),
            lambda h: h.clamp(min=-1),
            torch.nn.functional.softplus,
            torch.nn.functional.elu,
            lambda h: torch.maximum(h, 0.1 * h),
        )
    ),
)
MLP.mistake(
    "matrices-swapped",
    "You widen with `w_out` and narrow with `w_in`. If a shape error made you transpose them, it "
    "was the order that was wrong.",
    lambda x, w_in, w_out: ref.mlp(x, w_out.T, w_in.T),
    lambda x, w_in, w_out: ref.mlp(x, w_out, w_in),
)
MLP.mistake(
    "elementwise-product",
    "You multiply by a weight matrix entry by entry, with `*`. A layer multiplies and adds up, "
    "which is `@`.",
    lambda x, w_in, w_out: (x * w_in).relu() * w_out,
    lambda x, w_in, w_out: (x @ w_in).relu() * w_out,
    lambda x, w_in, w_out: (x * w_in).relu() @ w_out,
)
MLP.mistake(
    "product-reversed",
    "Your weights are on the left of the product. They are stored as (in, out), so they go on the "
    "right, where their first axis meets the last axis of `x`.",
    lambda x, w_in, w_out: w_out @ (w_in @ x).relu(),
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
    downstream=downstream.tied_head,
    axes={"x": "..., D", "table": "V, D", "return": "..., V"},
    properties=(separate_sequences("x"), separate_rows("x")),
)

TIED_HEAD.mistake(
    "table-not-transposed",
    "You take dot products with the table's columns. Each token's vector is a row, and a matrix "
    "product uses the columns of its right-hand side. The table has to be transposed, and a "
    "`reshape` does not do that.",
    lambda x, table: x @ table,
    lambda x, table: x @ table.reshape(table.shape[::-1]),
)
TIED_HEAD.mistake(
    "table-on-the-left",
    "V does not end up as the last axis, as when the table stands on the left of the product. Each "
    "vector in `x` should become a row of V scores.",
    lambda x, table: table @ x,
    lambda x, table: table @ x.permute(*reversed(range(x.ndim))),
    lambda x, table: table @ x.mT,
)
TIED_HEAD.mistake(
    "logits-normalised",
    "You return probabilities, or their logs. The raw scores are wanted: the loss and the sampler "
    "each apply softmax themselves, and twice would flatten it.",
    lambda x, table: ref.softmax(x @ table.T),
    lambda x, table: (x @ table.T).log_softmax(-1),
)
TIED_HEAD.mistake(
    "logits-scaled",
    "Your scores are divided by D or its root. A plain dot product is wanted here.",
    lambda x, table: x @ table.T / math.sqrt(x.shape[-1]),
    lambda x, table: x @ table.T / x.shape[-1],
)
TIED_HEAD.mistake(
    "logits-are-cosines",
    "You make the vectors length 1 before comparing them. Their lengths matter: they are how the "
    "model shows confidence.",
    lambda x, table: (x / x.norm(dim=-1, keepdim=True)) @ (table.T / table.norm(dim=-1)),
    lambda x, table: x @ (table.T / table.norm(dim=-1)),
)
TIED_HEAD.mistake(
    "best-token-only",
    "You return the best token's id. A score for every token is wanted.",
    lambda x, table: (x @ table.T).argmax(-1),
)
TIED_HEAD.mistake(
    "elementwise-product",
    "You multiply `x` and the table entry by entry. You need the dot product of each vector with "
    "every row, and a matrix product gives all of those.",
    lambda x, table: x * table,
    lambda x, table: (x * table).sum(-1),
    lambda x, table: x * table.T,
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
    downstream=downstream.train_step,
    axes={"inputs": "B, T", "targets": "B, T"},
    examine=examine_training,
)


def _stepper(
    order: str, loss_of: Function = ref.cross_entropy, result: Function = Tensor.item
) -> Function:
    """A training step that makes these calls, in this order."""

    def step(model: Function, inputs: Tensor, targets: Tensor, optimizer: Any) -> Any:
        loss = loss_of(model(inputs), targets)
        for call in order.split():
            if call == "backward":
                loss.backward(retain_graph=True)
            elif call == "measure":
                loss = loss_of(model(inputs), targets)
            else:
                getattr(optimizer, call)()
        return result(loss)

    return step


_RIGHT_ORDER = "zero_grad backward step"

TRAIN_STEP.mistake(
    "gradients-not-cleared",
    "Your first step is right, but later ones use the gradients of earlier batches too. "
    "`backward` adds to whatever gradient is already there, as in micrograd. What clears it, and "
    "do you call that, with brackets?",
    _stepper("backward step"),
)
TRAIN_STEP.mistake(
    "weights-do-not-move",
    "Your loss is right, but the weights never change. That happens if `backward` or `step` is "
    "not called, or if the gradients are cleared between the two, or if `step` comes first. What "
    "is the order of your three calls?",
    _stepper("zero_grad backward"),
    _stepper("backward zero_grad step"),
    _stepper("zero_grad step"),
    _stepper("zero_grad step backward"),
)
TRAIN_STEP.mistake(
    "step-before-backward",
    "Your weights move one batch late: each step uses the gradient that the previous call left. "
    "The gradient has to be worked out before the optimizer can use it.",
    _stepper("step zero_grad backward"),
    _stepper("step backward"),
)
TRAIN_STEP.mistake(
    "steps-twice",
    "The weights move twice as often or twice as far as they should. One batch gets one "
    "`backward` and one `step`.",
    _stepper("zero_grad backward step step"),
    _stepper("zero_grad backward backward step"),
)
TRAIN_STEP.mistake(
    "loss-after-step",
    "Your weights are right, but you return the loss measured again after the nudge. That "
    "flatters the model, which has just seen these answers. Return the loss that the gradient "
    "came from.",
    _stepper(f"{_RIGHT_ORDER} measure"),
)
TRAIN_STEP.mistake(
    "loss-is-a-tensor",
    "Your step is right, but you return the loss as a tensor, which can keep its whole graph in "
    "memory. A plain Python float is wanted.",
    _stepper(_RIGHT_ORDER, result=lambda loss: loss),
)
TRAIN_STEP.mistake(
    "loss-softmax-twice",
    "You give probabilities to `cross_entropy`, which wants raw logits and applies softmax "
    "itself. Twice flattens them, so the loss can never get near 0.",
    _stepper(_RIGHT_ORDER, lambda z, t: ref.cross_entropy(ref.softmax(z), t)),
)
TRAIN_STEP.mistake(
    "loss-summed",
    "Your loss is the total over the batch, so a larger batch takes a larger step. The mean is "
    "wanted.",
    _stepper(_RIGHT_ORDER, lambda z, t: ref.cross_entropy(z, t) * t.numel()),
)
TRAIN_STEP.mistake(
    "climbs-the-loss",
    "Your step makes the loss larger. The optimizer already moves against the gradient, so the "
    "loss needs no minus sign.",
    _stepper(_RIGHT_ORDER, lambda z, t: -ref.cross_entropy(z, t)),
    _stepper(_RIGHT_ORDER, lambda z, t: -ref.cross_entropy(z, t), lambda loss: -loss.item()),
)
TRAIN_STEP.mistake(
    "last-position-only",
    "You learn from the last position alone. Every position has a target, and all of them count.",
    _stepper(_RIGHT_ORDER, lambda z, t: ref.cross_entropy(z[:, -1], t[:, -1])),
)
TRAIN_STEP.mistake(
    "shifted-again",
    "You shift the targets by one more place. They arrive already lined up with the inputs.",
    _stepper(_RIGHT_ORDER, lambda z, t: ref.cross_entropy(z[:, :-1], t[:, 1:])),
)
TRAIN_STEP.mistake(
    "inputs-and-targets-mixed-up",
    "`inputs` and `targets` are mixed up. The model should read the inputs, and its logits should "
    "be scored against the targets.",
    lambda model, x, y, optimizer: ref.train_step(model, x, x, optimizer),
    lambda model, x, y, optimizer: ref.train_step(model, y, y, optimizer),
    lambda model, x, y, optimizer: ref.train_step(model, y, x, optimizer),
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
    downstream=downstream.sample_next,
    axes={"logits": "T, V"},
    examine=examine_sampling,
)

SAMPLE_NEXT.mistake(
    "always-most-likely",
    "You always take the most likely token, so the same start always gives the same text, and it "
    "soon goes round in circles. Draw at random, with the probabilities as the chances.",
    Sampler(lambda z, heat: (z[-1] == z[-1].max()).float()),
)
SAMPLE_NEXT.mistake(
    "temperature-ignored",
    "Your draws follow the plain softmax, whatever the temperature. It has to act on the logits, "
    "before softmax: dividing the probabilities afterwards changes no token's share.",
    Sampler(lambda z, heat: ref.softmax(z[-1])),
)
SAMPLE_NEXT.mistake(
    "temperature-multiplied",
    "Your temperature works backwards: a low one makes your draws more even, and a high one "
    "sharper. Do you multiply by it, or divide?",
    Sampler(lambda z, heat: ref.softmax(z[-1] * heat)),
)
SAMPLE_NEXT.mistake(
    "temperature-twice",
    "The temperature acts on your draws twice over. Divide the logits by it once.",
    Sampler(lambda z, heat: ref.softmax(z[-1] / heat**2)),
)
SAMPLE_NEXT.mistake(
    "first-position-used",
    "Your draws follow the first row of `logits`, which predicts the second token of the text. "
    "Which row predicts what comes after the end?",
    Sampler(lambda z, heat: ref.softmax(z[0] / heat)),
)
SAMPLE_NEXT.mistake(
    "positions-pooled",
    "Your draws follow a blend of all the rows. Earlier rows predict tokens that are already "
    "written. Only one row is about the next.",
    Sampler(lambda z, heat: ref.softmax(z.mean(0) / heat)),
    Sampler(lambda z, heat: ref.softmax(z.sum(0) / heat)),
    Sampler(lambda z, heat: ref.softmax(z / heat).mean(0)),
)
SAMPLE_NEXT.mistake(
    "softmax-twice",
    "Your draws follow a softmax of a softmax, so they are too even. If your sampler takes "
    "logits, it applies softmax itself.",
    Sampler(lambda z, heat: ref.softmax(ref.softmax(z[-1] / heat))),
    Sampler(lambda z, heat: ref.softmax(ref.softmax(z[-1]) / heat)),
)
SAMPLE_NEXT.mistake(
    "uniform-draws",
    "Every token comes up about equally often, whatever its score. Are the probabilities handed "
    "to the function that draws?",
    Sampler(lambda z, heat: torch.ones_like(z[-1])),
)
SAMPLE_NEXT.mistake(
    "softmax-over-positions",
    "Your softmax runs down the positions. It should run along the tokens, in the last axis.",
    Sampler(lambda z, heat: (z / heat).softmax(0)[-1]),
)
SAMPLE_NEXT.mistake(
    "least-likely-favoured",
    "Your draws favour the tokens with the lowest scores. Is there a minus sign on the logits?",
    Sampler(lambda z, heat: ref.softmax(-z[-1] / heat)),
)
SAMPLE_NEXT.mistake(
    "last-column-used",
    "You draw from a column of `logits`, which holds one token's score at each position. The last "
    "position's scores are a row.",
    Sampler(
        lambda z, heat: torch.cat([ref.softmax(z[:, -1] / heat), torch.zeros(z.shape[1] - len(z))])
    ),
)


# The lesson

TRACE = TRACE_SO_FAR.after(
    "embed",
    Step("inside the MLP", lambda x, w_in: x @ w_in, {"w_in": "D F"}, "hidden", in_block=True),
    Step("mlp", lambda mlp, x, w_in, w_out: mlp(x, w_in, w_out), {"w_out": "F D"}, in_block=True),
    Step("tied_head", lambda tied_head, x, table: tied_head(x, table)),
)
LESSON = Lesson(
    "The bigram MLP",
    "How far can you get by looking at one token?",
    exercises=[SHIFT_TARGETS, COUNT_TABLE, MLP, TIED_HEAD, TRAIN_STEP, SAMPLE_NEXT],
    pieces={
        "MLP": [MLP],
        "head": [TIED_HEAD],
        "train, write": [SHIFT_TARGETS, TRAIN_STEP, SAMPLE_NEXT],
    },
    trace=TRACE,
    scoreboard=True,
)
