"""Running the model so far, as it stands in one lesson, and noting the shape of every tensor.

The functions run once, on small tensors whose axes all have different lengths. Each length then
names its axis, so that the shapes are known at any size, without the time or the memory.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

T, H, HKV, DH, D, F, V, P, L = 5, 6, 2, 4, 24, 11, 13, 7, 2
AXES = {T: "T", H: "H", HKV: "Hkv", DH: "Dh", D: "D", F: "F", V: "V"}
AXES |= {HKV * DH: "Hkv·Dh", P + T: "P+T", L + 1: "L+1"}
BASE, EPS = 10_000.0, 1e-5

# The parts that the trace starts to call in each lesson.
PARTS = (
    "linear softmax",
    "embed",
    "mlp tied_head",
    "causal_mask attention_weights attention",
    "split_heads merge_heads",
    "residual_step",
    "rms_norm",
    "rope",
    "silu swiglu",
    "",
    "repeat_kv",
    "record_stream",
    "cache_mask",
)


class Step(NamedTuple):
    name: str
    axes: tuple[str, ...]
    weights: list[tuple[str, ...]]  # the axes of each weight that it brings in
    lessons: tuple[int, ...]  # those in which it is new, or changes
    in_block: bool


class Notes(list[Step]):
    in_block = False

    def add(self, name: str, tensor: Tensor, lessons: tuple[int, ...], *weights: Tensor) -> Tensor:
        """Note a tensor, without its batch axis, and return it."""
        axes = [tuple(AXES[size] for size in t.shape if size > 1) for t in (tensor, *weights)]
        self.append(Step(name, axes[0], axes[1:], lessons, self.in_block))
        return tensor


def trace(load: Callable[..., Any], lesson: int) -> list[Step]:
    names = " ".join(PARTS[min(lesson, 1) : lesson + 1]).split()
    loaded = load(*names)
    parts = dict(zip(names, loaded if len(names) > 1 else [loaded], strict=True))
    notes = Notes()
    if lesson == 0:
        x = notes.add("one text", torch.ones(T, D), ())
        for width in (F, D, V):
            w, b = torch.ones(x.shape[-1], width), torch.ones(width)
            x = notes.add("linear", parts["linear"](x, w, b), (0,), w, b)
        notes.add("softmax", parts["softmax"](x), (0,))
        return notes

    ids, table = notes.add("ids", torch.zeros(1, T, dtype=torch.long), (1,)), torch.ones(V, D)
    x = notes.add("embed", parts["embed"](ids, table), (1,), table)
    if lesson == 1:
        return notes
    if 3 <= lesson < 7:
        positions = torch.ones(T, D)
        x = notes.add("+ positions", x + positions, (3,), positions)
    notes.in_block = True
    for layer in (_attention, _mlp) if lesson >= 3 else (_mlp,):
        x = _step(notes, parts, lesson, layer, x)
    notes.in_block = False
    if lesson == 11:
        weights = {"table": table, "blocks": [_block_weights()] * L, "final_gain": torch.ones(D)}
        notes.add("record_stream", parts["record_stream"](ids, weights, H, BASE, EPS), (11,))
    if lesson >= 6:
        x = notes.add("rms_norm", parts["rms_norm"](x, torch.ones(D), EPS), (6,), torch.ones(D))
    notes.add("tied_head", parts["tied_head"](x, table), (2,))
    return notes


def _step(
    notes: Notes, parts: Mapping[str, Any], lesson: int, layer: Callable, x: Tensor
) -> Tensor:
    def branch(x: Tensor) -> Tensor:
        if lesson >= 6:
            x = notes.add("rms_norm", parts["rms_norm"](x, torch.ones(D), EPS), (6,), torch.ones(D))
        return layer(notes, parts, lesson, x)

    update = branch(x)
    if lesson < 5:
        return update
    return notes.add("residual_step", parts["residual_step"](x, lambda x: update), (5,))


def _attention(notes: Notes, parts: Mapping[str, Any], lesson: int, x: Tensor) -> Tensor:
    kv_heads = HKV if lesson >= 10 else H
    w_q, w_k = torch.ones(D, D), torch.ones(D, kv_heads * DH)
    q, k, mask = x @ w_q, x @ w_k, parts["causal_mask"](T)
    if lesson >= 4:
        q, k = parts["split_heads"](q, H), parts["split_heads"](k, kv_heads)
    notes.add("q", q, (3, 4), w_q)
    notes.add("k, and also v", k, (3, 4, 10), w_k, w_k)
    if lesson >= 7:
        q = notes.add("rope, on q and k", parts["rope"](q, torch.arange(T), BASE), (7,))
    if lesson == 12:
        k = notes.add("k, with the cache", torch.cat([torch.ones(1, HKV, P, DH), k], dim=2), (12,))
        mask = parts["cache_mask"](P, T)
    if lesson >= 10:
        k = notes.add("repeat_kv", parts["repeat_kv"](k, H // HKV), (10, 12))
    notes.add("attention_weights", parts["attention_weights"](q, k, mask), (3, 4, 12))
    mixed = notes.add("attention", parts["attention"](q, k, k, mask), (3, 4))
    if lesson < 4:
        return mixed
    return notes.add("merge_heads, w_o", parts["merge_heads"](mixed) @ w_q, (4,), w_q)


def _mlp(notes: Notes, parts: Mapping[str, Any], lesson: int, x: Tensor) -> Tensor:
    w_in, w_out = torch.ones(D, F), torch.ones(F, D)
    if lesson < 8:
        notes.add("inside the MLP", x @ w_in, (2,), w_in)
        return notes.add("mlp", parts["mlp"](x, w_in, w_out), (2,), w_out)
    notes.add("gate, and also up", parts["silu"](x @ w_in), (8,), w_in, w_in)
    return notes.add("swiglu", parts["swiglu"](x, w_in, w_in, w_out), (8,), w_out)


def _block_weights() -> dict[str, Tensor]:
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("w_q", "w_k", "w_v", "w_o"), (D, D))
    shapes |= {"attention_gain": (D,), "mlp_gain": (D,)}
    shapes |= {"w_gate": (D, F), "w_up": (D, F), "w_down": (F, D)}
    return {name: torch.ones(shape) for name, shape in shapes.items()}
