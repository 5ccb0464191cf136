"""The checks for lesson 09, Your transformer."""

from typing import Any

import torch
from torch import Tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import causal, separate_sequences

# block


def _block_weights(draw: Draw, width: int, hidden: int) -> dict[str, Tensor]:
    return {
        "attention_gain": draw.gain(width),
        **{name: draw.weight(width, width) for name in ("w_q", "w_k", "w_v", "w_o")},
        "mlp_gain": draw.gain(width),
        "w_gate": draw.weight(width, hidden),
        "w_up": draw.weight(width, hidden),
        "w_down": draw.weight(hidden, width),
    }


def _block_cases(draw: Draw) -> list[Case]:
    return [
        case(draw.normal(1, 3, 8), _block_weights(draw, 8, 5), 2, 20.0, 0.05),
        case(draw.normal(2, 5, 12) * 2, _block_weights(draw, 12, 7), 3, 100.0, 1e-5),
        case(
            draw.normal(3, 1, 4), _block_weights(draw, 4, 6), 1, 50.0, 0.2, about="a single token"
        ),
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
        "in. Give the first step's result to the second.",
    ),
    cases=_block_cases,
    axes={"x": "B, T, D", "return": "B, T, D"},
    properties=(separate_sequences("x"), causal("x")),
)

# transformer


def _transformer_cases(draw: Draw) -> list[Case]:
    def weights(vocab_size: int, width: int, hidden: int, n_blocks: int) -> dict[str, Any]:
        return {
            "table": draw.normal(vocab_size, width),
            "blocks": [_block_weights(draw, width, hidden) for _ in range(n_blocks)],
            "final_gain": draw.gain(width),
        }

    return [
        case(torch.tensor([[2, 0, 3]]), weights(5, 8, 6, 1), 2, 20.0, 0.05),
        case(draw.ids(7, 2, 5), weights(7, 12, 6, 2), 3, 100.0, 1e-5),
        case(draw.ids(6, 3, 2), weights(6, 4, 5, 3), 1, 50.0, 0.2),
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
    axes={"ids": "B, T", "return": "B, T, V"},
    properties=(separate_sequences("ids"), causal("ids")),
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
)
