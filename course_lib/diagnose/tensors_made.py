"""Noting the tensors that an answer makes on its way, to see which steps it has really taken."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from course_lib.checking.running import Answer
from course_lib.checking.values import copy, is_plain_tensor, leaves, same

MAX_NOTED = 600  # an answer in scalar loops makes thousands, and none of them is a whole step


class _Notes(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Tensor] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if is_plain_tensor(result) and result.numel() > 1 and len(self.tensors) < MAX_NOTED:
            self.tensors.append(result)
        return result


class Sightings:
    """`tensor in sightings` says whether the answer held those numbers, in that order."""

    def __init__(self, answer: Answer, args: tuple[Any, ...]) -> None:
        given = copy(args)
        with _Notes() as notes:
            answer.call_on(given)
        self.made = notes.tensors
        by_size = defaultdict(list)
        for value in [*notes.tensors, *(leaf for _, leaf in leaves(args))]:
            if is_plain_tensor(value) and not value.is_complex():
                by_size[value.numel()].append(_flat(value))
        self.rows = {size: torch.stack(rows) for size, rows in by_size.items()}

    def made_exactly(self, value: Tensor) -> bool:
        """Say whether the answer made this tensor, in this very shape."""
        return any(same(made, value, any_dtype=True) for made in self.made)

    def __contains__(self, value: Any) -> bool:
        if not is_plain_tensor(value) or not value.numel() or value.numel() not in self.rows:
            return False
        flat = _flat(value)
        return bool((self.rows[len(flat)] - flat).abs().amax(1).min() <= 1e-3 * flat.abs().max())


def _flat(value: Tensor) -> Tensor:
    flat = value.detach().flatten().float()
    return flat.where(flat.abs() < 1e8, 0.0)  # so that every way to block a score looks the same
