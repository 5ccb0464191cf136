"""Keeping a check and the learner's notebook from disturbing each other."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np
import torch

from course_lib.seeding import seeded


class _Sink(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run silently from a known state, and put the global state back afterwards."""
    dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)
        with (
            seeded(seed),
            redirect_stdout(_Sink()),
            redirect_stderr(_Sink()),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
