"""Copying and comparing arguments and results: tensors, plain values, and containers of them."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

# float32 keeps about seven digits, and right answers that add in another order lose one or two.
RELATIVE = 1e-4  # of the entry itself
ABSOLUTE = 2e-5  # of the largest entry


def map_leaves(value: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """Rebuild the containers, with change(path, leaf) in place of each leaf."""
    if isinstance(value, dict):
        return {key: map_leaves(item, change, _step(path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_leaves(item, change, f"{path}[{i}]") for i, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    return change(path, value)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each leaf with the expression that reaches it, such as weights["w_q"]."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, _step(path, key))
    elif isinstance(value, list | tuple):
        for i, item in enumerate(value):
            yield from leaves(item, f"{path}[{i}]")
    else:
        yield path, value


def _step(path: str, key: str) -> str:
    """A module's settings and weights are spelt as its own code spells them."""
    return {"": key, "__init__": key, "self": f"self.{key}"}.get(path, f'{path}["{key}"]')


def copy(value: Any) -> Any:
    return map_leaves(value, lambda _, leaf: leaf.clone() if isinstance(leaf, Tensor) else leaf)


def is_plain_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and value.is_cpu


def agrees(got: Tensor, want: Tensor, slack: float = 1.0) -> Tensor:
    """Say of each entry whether it is the wanted one, but for rounding. NaN agrees with NaN."""
    if got.is_complex() or not want.is_floating_point():
        return got == want
    got, want = got.detach().double(), want.detach().double()
    scale = float(want.nan_to_num(0.0, 0.0, 0.0).abs().max()) if want.numel() else 0.0
    return torch.isclose(got, want, RELATIVE * slack, ABSOLUTE * slack * scale + 1e-12, True)


def same(got: Any, want: Any, *, any_dtype: bool = False, slack: float = 1.0) -> bool:
    """Compare type, shape and values. A list may stand in for a tuple, but not the reverse."""
    if isinstance(want, Tensor):
        return (
            is_plain_tensor(got)
            and got.shape == want.shape
            and (got.dtype == want.dtype or (any_dtype and got.dtype != torch.bool))
            and bool(agrees(got, want, slack).all())
        )
    if isinstance(want, list | tuple):
        return (
            isinstance(got, list if isinstance(want, list) else list | tuple)
            and len(got) == len(want)
            and all(
                same(a, b, any_dtype=any_dtype, slack=slack) for a, b in zip(got, want, strict=True)
            )
        )
    if isinstance(want, dict):
        return (
            isinstance(got, dict)
            and got.keys() == want.keys()
            and all(same(got[key], want[key], any_dtype=any_dtype, slack=slack) for key in want)
        )
    if isinstance(want, float):
        return isinstance(got, float) and math.isclose(got, want, rel_tol=RELATIVE * slack)
    return type(got) is type(want) and bool(got == want)


def paired(got: Any, want: Any, path: str) -> list[tuple[Any, Any, str]]:
    """Pair the items of a tuple or a dict of results, with their paths, if the two line up."""
    if isinstance(want, dict) and isinstance(got, dict) and got.keys() == want.keys():
        return [(got[key], want[key], _step(path, key)) for key in want]
    if isinstance(want, tuple) and isinstance(got, list | tuple) and len(got) == len(want):
        return [(got[i], item, f"{path}[{i}]") for i, item in enumerate(want)]
    return []


def first_changed(before: dict[str, Any], after: dict[str, Any]) -> str | None:
    """Name the first argument that a call has altered."""
    for name, value in before.items():
        old, new = dict(leaves(value, name)), dict(leaves(after[name], name))
        if old.keys() != new.keys() or not all(_identical(old[key], new[key]) for key in old):
            return name
    return None


def _identical(old: Any, new: Any) -> bool:
    if isinstance(old, Tensor):
        return isinstance(new, Tensor) and old.dtype == new.dtype and torch.equal(old, new)
    return old is new or same(new, old)
