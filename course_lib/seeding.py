"""Making a stretch of code repeat, without disturbing the random numbers around it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed every generator that a learner's code may draw from, then put them back."""
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    seed = random.SystemRandom().getrandbits(32) if seed is None else seed
    try:
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Fix the seed and use one thread, then put both back.

    Models this small gain nothing from a second thread, and lose much when the machine is busy.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with seeded(seed):
            yield
    finally:
        torch.set_num_threads(threads)
