"""A text, cut into windows for training and for validation."""

import hashlib
import random
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from course_lib.runs.recipe import WINDOW

SAMPLED_WINDOWS = 128


class Text:
    """Its last tenth is held out. `load` is asked for `encode` and `shift_targets`.

    Only the windows in use are encoded, so a large text costs no more than its own memory.
    """

    def __init__(self, load: Callable[..., Any], characters: str) -> None:
        self.characters = characters
        self.vocab = sorted(set(characters))
        self._encode, self._shift_targets = load("encode", "shift_targets")
        self._cut = len(characters) * 9 // 10
        # Where the windows start. Each needs one more character, as its last target.
        self.validation = range(self._cut, len(characters) - WINDOW, WINDOW)
        self.validation_sample = self.validation[:: -(-len(self.validation) // SAMPLED_WINDOWS)]

    def fingerprint(self) -> str:
        digest, piece = hashlib.sha256(), 2**20
        for start in range(0, len(self.characters), piece):
            digest.update(self.characters[start : start + piece].encode("utf-8"))
        return digest.hexdigest()

    def batch(self, starts: Sequence[int], tokens: int = WINDOW) -> tuple[Tensor, Tensor]:
        """Return the inputs and targets of the windows that start there, each (B, T)."""
        windows = "".join(self.characters[start : start + tokens + 1] for start in starts)
        ids = torch.tensor(self._encode(windows, self.vocab), dtype=torch.long)
        inputs, targets = self._shift_targets(ids.view(len(starts), tokens + 1))
        # A slice cannot always be `.view`ed, and a right cross_entropy may do that.
        return inputs.contiguous(), targets.contiguous()

    def training_batch(self, seed: int, step: int, size: int, tokens: int) -> tuple[Tensor, Tensor]:
        """Draw windows that depend only on the arguments, so that a resumed run gets the same."""
        starts = random.Random(f"{seed} {step}").choices(range(self._cut - tokens), k=size)
        return self.batch(starts, tokens)
