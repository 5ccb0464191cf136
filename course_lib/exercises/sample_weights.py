"""Random weights for the exercises that take several."""

from torch import Tensor

from course_lib.checking import Draw


def attention_inputs(draw: Draw, batch: int, tokens: int, width: int) -> list[Tensor]:
    """Draw x, w_q, w_k, w_v and w_o."""
    return [draw.normal(batch, tokens, width), *(draw.weight(width, width) for _ in range(4))]


def block_weights(draw: Draw, width: int, hidden: int) -> dict[str, Tensor]:
    return {
        "attention_gain": draw.gain(width),
        **{name: draw.weight(width, width) for name in ("w_q", "w_k", "w_v", "w_o")},
        "mlp_gain": draw.gain(width),
        "w_gate": draw.weight(width, hidden),
        "w_up": draw.weight(width, hidden),
        "w_down": draw.weight(hidden, width),
    }


def grouped_weights(draw: Draw, width: int, heads: int, kv_heads: int, each: int) -> list[Tensor]:
    projections = [draw.weight(width, n * each) for n in (heads, kv_heads, kv_heads)]
    return [*projections, draw.weight(heads * each, width)]
