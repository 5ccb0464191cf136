"""Lesson 09, Your transformer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import causal, separate_sequences
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.exercises.inheriting import inherit, using
from course_lib.exercises.lesson_01_embeddings import EMBED
from course_lib.exercises.lesson_02_bigram import TIED_HEAD
from course_lib.exercises.lesson_04_heads import lower_the_scores
from course_lib.exercises.lesson_06_normalisation import PRE_NORM_STEP
from course_lib.exercises.lesson_07_rope import ROPE_ATTENTION
from course_lib.exercises.lesson_08_swiglu import SWIGLU
from course_lib.exercises.lesson_08_swiglu import TRACE as TRACE_SO_FAR
from course_lib.exercises.sample_weights import block_weights
from course_lib.shape_trace import Trace

# block


def _block_cases(draw: Draw) -> list[Case]:
    def drawn(batch: int, tokens: int, width: int, hidden: int) -> tuple[Tensor, dict[str, Tensor]]:
        return draw.normal(batch, tokens, width), block_weights(draw, width, hidden)

    # So large a feature 0 is close to 2 after the norm, whatever the others are.
    x, low = drawn(1, 3, 4, 5)
    x[..., 0] = 10.0
    lower_the_scores(low["w_q"], low["w_k"], 2 * float(low["attention_gain"][0]))
    return [
        case(*drawn(1, 3, 12, 5), 2, 20.0, 0.05),
        case(*drawn(2, 5, 12, 7), 3, 100.0, 1e-5),
        case(*drawn(3, 1, 8, 6), 4, 50.0, 0.2, about="a single token"),
        case(x, low, 1, 10_000.0, 1e-6, about="scores far below 0", gradient=False),
    ]


BLOCK = Exercise(
    ref.block,
    points=3,
    hints=(
        "A block is two residual steps, one after the other. Each has its own gain, and each "
        "layer reads a normalised copy of the stream as it stands at that moment.",
        "First add to `x` the result of `rope_attention` on a copy normalised with "
        '`weights["attention_gain"]`. Then add to that new `x` the result of `swiglu` on a copy '
        'normalised with `weights["mlp_gain"]`.',
        "`pre_norm_step` wants a layer of one argument. Define two small functions inside "
        "`block`, one calling `rope_attention` and one `swiglu`, each with its weights filled "
        "in, and each on its own argument. Give the first step's result to the second.",
    ),
    cases=_block_cases,
    downstream=downstream.block,
    axes={"x": "B, T, D", "return": "B, T, D"},
    properties=(separate_sequences("x"), causal("x")),
)


def _wired(wiring: Function) -> Function:
    """Make an answer from wiring(x, gather, rewrite, first_norm, second_norm)."""

    def block(x: Tensor, w: dict[str, Tensor], n_heads: int, base: float, eps: float) -> Tensor:
        return wiring(
            x,
            lambda h: ref.rope_attention(h, w["w_q"], w["w_k"], w["w_v"], w["w_o"], n_heads, base),
            lambda h: ref.swiglu(h, w["w_gate"], w["w_up"], w["w_down"]),
            lambda h: ref.rms_norm(h, w["attention_gain"], eps),
            lambda h: ref.rms_norm(h, w["mlp_gain"], eps),
        )

    return block


def _two_steps(first: Function, second: Function) -> Function:
    return _wired(lambda x, gather, rewrite, n1, n2: second(first(x, gather, n1), rewrite, n2))


def _right_step(x: Tensor, layer: Function, norm: Function) -> Tensor:
    return x + layer(norm(x))


def _in_either_step(step: Function) -> list[Function]:
    return [_two_steps(step, step), _two_steps(step, _right_step), _two_steps(_right_step, step)]


BLOCK.mistake(
    "second-skip-from-input",
    "Your second step adds its result to the block's original input, so what attention found is "
    "dropped from the stream. The second skip should start from the first step's result.",
    _wired(lambda x, gather, rewrite, n1, n2: x + rewrite(n2(x + gather(n1(x))))),
)
BLOCK.mistake(
    "steps-in-parallel",
    "Both your layers read the block's input, side by side, as in a few large models. Here SwiGLU "
    "reads the stream after attention has added to it.",
    _wired(lambda x, gather, rewrite, n1, n2: x + gather(n1(x)) + rewrite(n2(x))),
    convention=True,
)
BLOCK.mistake(
    "steps-in-wrong-order",
    "You run SwiGLU first and attention second. A block gathers from other tokens first, and then "
    "works on what it gathered.",
    _wired(lambda x, gather, rewrite, n1, n2: _right_step(_right_step(x, rewrite, n2), gather, n1)),
    _wired(lambda x, gather, rewrite, n1, n2: _right_step(_right_step(x, rewrite, n1), gather, n2)),
)
BLOCK.mistake(
    "attention-step-lost",
    "Attention has no effect on your result. Is the first step's result kept, and given to the "
    "second?",
    _two_steps(lambda x, layer, norm: x, _right_step),
)
BLOCK.mistake(
    "swiglu-step-lost",
    "SwiGLU has no effect on your result. Is the second step there, and is its result the one "
    "that you return?",
    _two_steps(_right_step, lambda x, layer, norm: x),
)
BLOCK.mistake(
    "swiglu-reads-wrong-vector",
    "SwiGLU reads attention's output alone, or the copy that was normalised for attention. It "
    "should read a fresh normalised copy of the whole stream, after the first addition.",
    _wired(lambda x, gather, rewrite, n1, n2: x + _right_step(gather(n1(x)), rewrite, n2)),
    _wired(lambda x, gather, rewrite, n1, n2: x + gather(n1(x)) + rewrite(n1(x))),
)
BLOCK.mistake(
    "one-skip-round-both",
    "You chain the two layers and add `x` once. Each of the two steps needs a skip of its own.",
    _wired(lambda x, gather, rewrite, n1, n2: x + rewrite(n2(gather(n1(x))))),
)
BLOCK.mistake(
    "post-norm",
    "You normalise after an addition, which is post-norm, as in the first transformer. Here each "
    "layer's input is normalised and the sums are left alone.",
    _in_either_step(lambda x, layer, norm: norm(x + layer(x)))[0],
    convention=True,
)
BLOCK.mistake(
    "skip-carries-normalised",
    "In at least one step you add the layer's output to the normalised vector, so the stream "
    "itself is lost. Only the layer should read the normalised copy. Did the copy overwrite the "
    "name `x`?",
    *_in_either_step(lambda x, layer, norm: norm(x) + layer(norm(x))),
)
BLOCK.mistake(
    "skip-missing",
    "In at least one step the layer's output replaces the stream. Both steps should add to it.",
    *_in_either_step(lambda x, layer, norm: layer(norm(x))),
)
BLOCK.mistake(
    "norm-missing",
    "In at least one step the layer reads the stream as it is. Each layer should read a copy "
    "normalised with its own gain. If you do call `pre_norm_step`, look inside your small "
    "function: does it use its own argument, or the block's `x`?",
    *_in_either_step(lambda x, layer, norm: x + layer(x)),
)
BLOCK.mistake(
    "norm-after-layer",
    "In at least one step you normalise the layer's output. It is the layer's input that should "
    "be normalised.",
    *_in_either_step(lambda x, layer, norm: x + norm(layer(x))),
)
BLOCK.mistake(
    "skip-twice",
    "In at least one step the stream is added twice, so it doubles. `pre_norm_step` includes the "
    "addition already.",
    *_in_either_step(lambda x, layer, norm: 2 * x + layer(norm(x))),
)
BLOCK.mistake(
    "norm-twice",
    "In at least one step you normalise twice. `pre_norm_step` includes the norm already, and "
    "nothing follows the addition.",
    *_in_either_step(lambda x, layer, norm: x + layer(norm(norm(x)))),
    *_in_either_step(lambda x, layer, norm: norm(x + layer(norm(x)))),
)
BLOCK.mistake(
    "layer-ignores-its-input",
    "In at least one step the layer seems to read the block's own `x`, and not the normalised "
    "copy that it is handed. Inside a small function or a lambda, do you use that function's own "
    "argument?",
    _wired(lambda x, gather, rewrite, n1, n2: x + gather(x) + rewrite(x)),
    _wired(lambda x, gather, rewrite, n1, n2: x + gather(n1(x)) + rewrite(x)),
)
BLOCK.mistake(
    "plain-mlp",
    "Your second layer is the ReLU MLP of lesson 02. The block uses SwiGLU, with all three of its "
    "matrices.",
    using(ref.block, swiglu=lambda x, w_gate, w_up, w_down: ref.mlp(x, w_up, w_down)),
    using(ref.block, swiglu=lambda x, w_gate, w_up, w_down: ref.mlp(x, w_gate, w_down)),
)
BLOCK.mistake(
    "base-and-eps-swapped",
    "`base` and `eps` have changed places. The base goes to RoPE, and `eps` to the norms.",
    lambda x, weights, n_heads, base, eps: ref.block(x, weights, n_heads, eps, base),
)
inherit(BLOCK, PRE_NORM_STEP, skip="norm-no-keepdim", answers=1)
# A block is slow to run, so slips deeper inside attention are left to inner_steps.py.
inherit(
    BLOCK,
    ROPE_ATTENTION,
    only=" ".join(own.id for own in ROPE_ATTENTION.mistakes if own.origin is None),
    skip="mask-wrong-size positions-from-wrong-axis projects-split-heads",
    answers=1,
)
inherit(
    BLOCK,
    SWIGLU,
    skip="w_down-missing brackets-missing branches-matrix-multiplied gate-after-w_down "
    "projections-chained",
    answers=1,
)


# transformer


def _transformer_cases(draw: Draw) -> list[Case]:
    def weights(vocab_size: int, width: int, hidden: int, n_blocks: int) -> dict[str, Any]:
        return {
            "table": draw.normal(vocab_size, width),
            "blocks": [block_weights(draw, width, hidden) for _ in range(n_blocks)],
            "final_gain": draw.gain(width),
        }

    return [
        case(torch.tensor([[2, 0, 3]]), weights(5, 12, 7, 1), 2, 20.0, 0.05),
        case(draw.ids(7, 2, 5), weights(7, 12, 6, 2), 3, 100.0, 1e-5),
        case(draw.ids(6, 3, 2), weights(6, 8, 5, 3), 1, 50.0, 0.2),
        case(draw.ids(5, 2, 1), weights(5, 4, 3, 0), 2, 50.0, 0.1, about="no blocks at all"),
    ]


TRANSFORMER = Exercise(
    ref.transformer,
    points=3,
    hints=(
        "Follow one token through: from an id to a vector, through the blocks, and from a vector "
        "to a score for every token. You have written each stage.",
        "Embed the ids. Pass the result through each block in turn. Normalise once more with the "
        "final gain, and score against the same table that you embedded with.",
        'Loop over `weights["blocks"]`, replacing `x` by the result of `block` each time; the '
        "residual additions are already inside it. After the loop come `rms_norm` and "
        "`tied_head`, and no softmax.",
    ),
    cases=_transformer_cases,
    downstream=downstream.transformer,
    axes={"ids": "B, T", "return": "B, T, V"},
    properties=(separate_sequences("ids", min_axes=2), causal("ids")),
)


def _with_blocks(choose: Callable[[list[Any]], list[Any]]) -> Function:
    return lambda ids, w, *rest: ref.transformer(ids, w | {"blocks": choose(w["blocks"])}, *rest)


def _ending(end: Function) -> Function:
    """Make an answer from end(x, norm, head), where x is what the last block gives."""

    def transformer(ids: Tensor, w: dict[str, Any], n_heads: int, base: float, eps: float) -> Any:
        x = w["table"][ids]
        for weights in w["blocks"]:
            x = ref.block(x, weights, n_heads, base, eps)
        return end(x, lambda h: ref.rms_norm(h, w["final_gain"], eps), lambda h: h @ w["table"].T)

    return transformer


def _normalising(before: bool, between: bool, after: bool) -> Function:
    def transformer(ids: Tensor, w: dict[str, Any], n_heads: int, base: float, eps: float) -> Any:
        def norm(h: Tensor, wanted: bool) -> Tensor:
            return ref.rms_norm(h, w["final_gain"], eps) if wanted else h

        x = norm(w["table"][ids], before)
        for weights in w["blocks"]:
            x = norm(ref.block(x, weights, n_heads, base, eps), between)
        return norm(x, after) @ w["table"].T

    return transformer


def _with_blocks_given_everything(ids: Tensor, weights: dict[str, Any], *rest: Any) -> Tensor:
    return ref.transformer(ids, weights | {"blocks": [weights] * len(weights["blocks"])}, *rest)


TRANSFORMER.mistake(
    "final-norm-missing",
    "The stream goes to the head without the final norm. Every block adds to it, so it grows with "
    "depth, and the logits would too. Where is `final_gain` used?",
    _ending(lambda x, norm, head: head(x)),
)
TRANSFORMER.mistake(
    "final-norm-misplaced",
    "Your final norm runs before the blocks, or after each of them. It should run once, after the "
    "last. Is it inside your loop?",
    _normalising(False, True, False),
    _normalising(False, True, True),
    _normalising(True, False, False),
    _normalising(True, False, True),
)
TRANSFORMER.mistake(
    "block-given-all-weights",
    "A block's weight is looked up in the whole model's dict. Each block has a dict of its own, "
    'in the list `weights["blocks"]`. Which dict do you hand to `block`?',
    _with_blocks_given_everything,
)
TRANSFORMER.mistake(
    "head-missing",
    "You return vectors, which are D wide. They still have to be scored against the table, to "
    "give V logits.",
    _ending(lambda x, norm, head: norm(x)),
    _ending(lambda x, norm, head: x),
)
TRANSFORMER.mistake(
    "last-position-only",
    "You return the logits of the last position alone. Training needs a prediction at every "
    "position.",
    _ending(lambda x, norm, head: head(norm(x))[:, -1]),
    _ending(lambda x, norm, head: head(norm(x))[:, -1:]),
)
TRANSFORMER.mistake(
    "blocks-skipped",
    "The blocks have no effect on your result, so this is still a bigram model. Is each block's "
    "result kept, and passed on?",
    _with_blocks(lambda blocks: []),
)
TRANSFORMER.mistake(
    "first-block-only",
    "Only the first block takes effect. Is your `return` inside the loop?",
    _with_blocks(lambda blocks: blocks[:1]),
    _with_blocks(lambda blocks: [blocks[0]]),
    lambda ids, w, *rest: (
        _with_blocks(lambda blocks: blocks[:1])(ids, w, *rest) if w["blocks"] else None
    ),
)
TRANSFORMER.mistake(
    "last-block-only",
    "Only the last block takes effect, and it reads the embeddings. Is each block's result given "
    "to the next?",
    _with_blocks(lambda blocks: blocks[-1:]),
    _with_blocks(lambda blocks: [blocks[-1]]),
)
TRANSFORMER.mistake(
    "block-left-out",
    "The first or the last block is left out. Where does your loop start and stop?",
    _with_blocks(lambda blocks: blocks[:-1]),
    _with_blocks(lambda blocks: blocks[1:]),
)
TRANSFORMER.mistake(
    "blocks-reversed",
    "You go through the blocks from last to first. They should run in the order of the list.",
    _with_blocks(lambda blocks: blocks[::-1]),
)
TRANSFORMER.mistake(
    "same-block-repeated",
    "Every turn of your loop uses the same block's weights. Each block has its own.",
    _with_blocks(lambda blocks: blocks[:1] * len(blocks)),
    _with_blocks(lambda blocks: blocks[-1:] * len(blocks)),
)
TRANSFORMER.mistake(
    "skip-round-block",
    "You add each block's result to its input. A block includes its own residual additions, so "
    "the stream is counted twice. Its result should replace `x`.",
    using(ref.transformer, block=lambda x, *rest: x + ref.block(x, *rest)),
)
TRANSFORMER.mistake(
    "final-gain-missing",
    "Your final norm has no gain. It has one of its own, `final_gain`.",
    lambda ids, w, *rest: ref.transformer(ids, w | {"final_gain": w["final_gain"] ** 0}, *rest),
)
TRANSFORMER.mistake(
    "final-norm-is-layer-norm",
    "Your final norm takes the mean away, as LayerNorm does. This model uses RMSNorm throughout.",
    _ending(lambda x, norm, head: head(norm(x - x.mean(-1, keepdim=True)))),
)
TRANSFORMER.mistake(
    "base-and-eps-swapped",
    "`base` and `eps` have changed places. Compare your call of `block` with its `def` line.",
    using(
        ref.transformer, block=lambda x, w, n_heads, base, eps: ref.block(x, w, n_heads, eps, base)
    ),
)
TRANSFORMER.mistake(
    "norm-after-head",
    "You normalise the logits. The final norm belongs on the stream, which is D wide like its "
    "gain, before the head.",
    _ending(lambda x, norm, head: norm(head(x))),
)

inherit(TRANSFORMER, EMBED, only="embed-scaled")
inherit(TRANSFORMER, TIED_HEAD, only="logits-normalised logits-scaled best-token-only")
inherit(
    TRANSFORMER,
    BLOCK,
    only="second-skip-from-input steps-in-parallel steps-in-wrong-order post-norm "
    "skip-carries-normalised skip-missing norm-missing rope-missing mask-ignored",
)


# count_parameters

COUNT_PARAMETERS = Exercise(
    ref.count_parameters,
    points=1,
    hints=(
        "List every tensor in the `weights` of `transformer`, with its shape. A matrix holds rows "
        "times columns numbers.",
        "Outside the blocks are the table and one gain. Each block has four matrices for "
        "attention, three for SwiGLU, and two gains. RoPE and the tied head add nothing.",
        "One block holds 4 matrices of D * D, 3 of D * F, and 2 gains of D. Multiply that by the "
        "number of blocks, then add V * D and the final gain.",
    ),
    cases=lambda draw: [
        case(10, 4, 7, 1),
        case(5, 6, 11, 3),
        case(97, 64, 170, 4),
        case(7, 2, 3, 0, about="no blocks at all"),
    ],
    downstream=downstream.count_parameters,
    loops_are_fine=True,
)


def _miscounted(extra: Function) -> Function:
    """Make an answer that is out by extra(V, D, F, n_blocks)."""
    return lambda *sizes: ref.count_parameters(*sizes) + extra(*sizes)


COUNT_PARAMETERS.mistake(
    "head-counted",
    "You count V * D twice. The head is tied: it uses the embedding table again, and has no "
    "numbers of its own.",
    _miscounted(lambda v, d, f, n: v * d),
)
COUNT_PARAMETERS.mistake(
    "table-not-counted",
    "You are short by V * D. The embedding table is trained too.",
    _miscounted(lambda v, d, f, n: -v * d),
)
COUNT_PARAMETERS.mistake(
    "final-gain-not-counted",
    "You are short by D. There is one more norm after the last block, and it has a gain.",
    _miscounted(lambda v, d, f, n: -d),
)
COUNT_PARAMETERS.mistake(
    "block-gains-miscounted",
    "Your count of the gains is out. Each block has two norms, and each norm has a gain of D "
    "numbers and no bias.",
    *(
        _miscounted(extra)
        for extra in (
            lambda v, d, f, n: -2 * n * d,
            lambda v, d, f, n: -n * d,
            lambda v, d, f, n: -2 * n * d - d,
            lambda v, d, f, n: 2 * n * d + d,
            lambda v, d, f, n: 2 * n * d,
            lambda v, d, f, n: (2 * n + 1) * (1 - d),
            lambda v, d, f, n: 2 * n * (1 - d),
        )
    ),
)
COUNT_PARAMETERS.mistake(
    "attention-miscounted",
    "Your count is out by whole D * D matrices in each block. Attention has one each for the "
    "queries, the keys and the values, and one more.",
    *(_miscounted(lambda v, d, f, n, k=k: k * n * d * d) for k in (-1, -2, -3, -4, 1)),
)
COUNT_PARAMETERS.mistake(
    "swiglu-miscounted",
    "Your count is out by whole D * F matrices in each block. How many weight matrices does "
    "`swiglu` take?",
    *(_miscounted(lambda v, d, f, n, k=k: k * n * d * f) for k in (-1, -2, -3, 1)),
)
COUNT_PARAMETERS.mistake(
    "one-block-counted",
    "You count one block, however many there are. Each has weights of its own.",
    lambda v, d, f, n: ref.count_parameters(v, d, f, 1),
)
COUNT_PARAMETERS.mistake(
    "shared-parts-per-block",
    "You count the table or the final gain once for every block. There is only one of each. Check "
    "your brackets.",
    _miscounted(lambda v, d, f, n: (n - 1) * d),
    _miscounted(lambda v, d, f, n: (n - 1) * v * d),
    _miscounted(lambda v, d, f, n: (n - 1) * (v * d + d)),
)
COUNT_PARAMETERS.mistake(
    "part-of-block-counted-once",
    "Only a part of the block is multiplied by the number of blocks. Check your brackets.",
    _miscounted(lambda v, d, f, n: (1 - n) * (3 * d * f + 2 * d)),
    _miscounted(lambda v, d, f, n: (1 - n) * 2 * d),
)
COUNT_PARAMETERS.mistake(
    "hidden-width-assumed",
    "You take F to be 4 * width. It is given, as `hidden_width`.",
    lambda v, d, f, n: ref.count_parameters(v, d, 4 * d, n),
)
COUNT_PARAMETERS.mistake(
    "caret-for-power",
    "Your count is what comes of writing `^` for a square. In Python `^` combines the bits of "
    "whole numbers, and a power is `**`.",
    lambda v, d, f, n: v * d + n * (4 * d ^ 2 + 3 * d * f + 2 * d) + d,
    _miscounted(lambda v, d, f, n: n * (4 * (d ^ 2) - 4 * d * d)),
    _miscounted(lambda v, d, f, n: n * ((4 * d ^ 2) - 4 * d * d)),
)
COUNT_PARAMETERS.mistake(
    "biases-counted",
    "You count biases for the matrices. In this model they have none.",
    _miscounted(lambda v, d, f, n: n * (5 * d + 2 * f)),
    _miscounted(lambda v, d, f, n: n * 4 * d),
    _miscounted(lambda v, d, f, n: n * (d + 2 * f)),
)
COUNT_PARAMETERS.mistake(
    "matrix-shapes-wrong",
    "You count the right matrices, but some have the wrong shape. Those of attention are D by D, "
    "and those of SwiGLU are D by F or F by D.",
    _miscounted(lambda v, d, f, n: 3 * n * f * (f - d)),
    _miscounted(lambda v, d, f, n: 3 * n * d * (d - f)),
    _miscounted(lambda v, d, f, n: 4 * n * d * (f - d)),
    _miscounted(lambda v, d, f, n: 4 * n * d * (1 - d)),
)


# The lesson

TRACE = Trace(
    tuple(replace(step) if step.in_block else step for step in TRACE_SO_FAR.steps),
    TRACE_SO_FAR.sliders,
).sliding(L=6)
_EXERCISES = [BLOCK, TRANSFORMER, COUNT_PARAMETERS]
LESSON = Lesson(
    "Your transformer",
    "What does each part earn, once they all work together?",
    exercises=_EXERCISES,
    pieces={"block, repeated": _EXERCISES},
    trace=TRACE,
    scoreboard=True,
)
