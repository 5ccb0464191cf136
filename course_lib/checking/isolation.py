"""Keeping a check and the learner's notebook from disturbing each other."""

import io
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np
import torch


class _Sink(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run silently from a known state, and put the global state back afterwards."""
    torch_state, python_state = torch.get_rng_state(), random.getstate()
    numpy_state, dtype = np.random.get_state(), torch.get_default_dtype()
    try:
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.set_default_dtype(torch.float32)
        with (
            redirect_stdout(_Sink()),
            redirect_stderr(_Sink()),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield
    finally:
        torch.set_rng_state(torch_state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_default_dtype(dtype)
