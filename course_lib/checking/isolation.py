"""Keeping a check and the learner's notebook from disturbing each other."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np
import torch

from course_lib.seeding import seeded


class Sink(io.StringIO):
    """Keeps the start of what is written to it, and drops the rest."""

    def __init__(self, room: int = 0) -> None:
        super().__init__()
        self.room = room

    def write(self, text: str) -> int:
        super().write(text[: self.room - self.tell()])
        return len(text)


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run silently from a known state, and put the global state back afterwards."""
    dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)
        with (
            seeded(seed),
            redirect_stdout(Sink()),
            redirect_stderr(Sink()),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
