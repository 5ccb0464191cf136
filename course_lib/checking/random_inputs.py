"""Random inputs from a private generator, so that a check never disturbs the learner's seeds."""

import math

import torch
from torch import Tensor


class Draw:
    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        """Activations. Their mean is not 0, which would hide a slip in centring them."""
        return torch.randn(shape, generator=self.generator) + 0.3

    def weight(self, rows: int, columns: int) -> Tensor:
        """A matrix that keeps the size of what it multiplies, so that softmax never saturates."""
        return torch.randn(rows, columns, generator=self.generator) / math.sqrt(rows)

    def gain(self, width: int) -> Tensor:
        """Positive numbers that are all different, and spread well to either side of 1."""
        order = torch.randperm(width, generator=self.generator)
        return torch.linspace(0.55, 1.8, width)[order]

    def ids(self, below: int, *shape: int) -> Tensor:
        return torch.randint(below, shape, generator=self.generator)

    def mask(self, *shape: int) -> Tensor:
        """A mask with no pattern, and with a True and a False in every row."""
        rank = torch.rand(shape, generator=self.generator).argsort(dim=-1)
        return rank <= self.ids(shape[-1] - 1, *shape[:-1], 1)
