"""A model's weights: tensors in plain dicts and lists."""

import copy
from typing import Any

import torch
from torch import Tensor

# These are looked up by row. Every other matrix is multiplied, as `x @ w`.
LOOKUP_TABLES = ("table", "positions")


def new_weights(shapes: dict[str, Any], seed: int = 0) -> dict[str, Any]:
    """Replace every shape in nested dicts and lists by a fresh tensor that training can change.

    A vector starts at 1 (it is a gain), or at 0 if its name ends in "bias". A matrix is random,
    at a size that makes `x @ w` a little smaller than x; a lookup table's rows have length about 2.
    """
    generator = torch.Generator().manual_seed(seed)

    def fill(name: str, shape: Any) -> Any:
        if isinstance(shape, dict):
            return {key: fill(key, value) for key, value in shape.items()}
        if isinstance(shape, list):
            return [fill(name, item) for item in shape]
        if len(shape) == 1:
            return torch.full(shape, 0.0 if name.endswith("bias") else 1.0, requires_grad=True)
        size = 2 * shape[1] ** -0.5 if name in LOOKUP_TABLES else 0.7 * shape[0] ** -0.5
        return (torch.randn(shape, generator=generator) * size).requires_grad_()

    return fill("", shapes)


def copy_weights(weights: dict[str, Any]) -> dict[str, Any]:
    """Copy weights, so that training the copy leaves the original as it is."""
    return copy.deepcopy(weights)


def all_tensors(weights: Any) -> list[Tensor]:
    """List every tensor in nested dicts and lists, and every parameter of a module there."""
    if isinstance(weights, Tensor):
        return [weights]
    if isinstance(weights, torch.nn.Module):
        return list(weights.parameters())
    items = weights.values() if isinstance(weights, dict) else weights
    return [tensor for item in items for tensor in all_tensors(item)]


def count_numbers(weights: Any) -> int:
    """Count the numbers in nested dicts and lists of tensors."""
    return sum(tensor.numel() for tensor in all_tensors(weights))
