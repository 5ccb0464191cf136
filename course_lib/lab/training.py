"""The training loop, around a training step that is handed in."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from course_lib.lab.claims import quick
from course_lib.lab.weights import all_tensors

Weights = dict[str, Any]
Model = Callable[[Tensor, Weights], Tensor]  # (ids, weights) to logits

LEARNING_RATE = 6e-3
QUICK_STEPS = 5


@dataclass(frozen=True, repr=False)
class Run:
    """A trained model. Call it on ids to get logits."""

    name: str
    model: Model
    weights: Weights
    curve: list[float]  # the loss on each step's batch
    loss: float  # on held-out text; NaN if training blew up

    def __call__(self, ids: Tensor) -> Tensor:
        with torch.no_grad():
            return self.model(ids, self.weights)

    def __repr__(self) -> str:
        if math.isfinite(self.loss):
            return f"{self.name}: validation loss {self.loss:.3f}"
        return f"{self.name}: blew up at step {len(self.curve)} (the loss is no longer a number)"


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed every generator that a learner's sample_next may draw from, then put them back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    seed = random.SystemRandom().getrandbits(32) if seed is None else seed
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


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


def fit(
    name: str,
    model: Model,
    weights: Weights,
    next_batch: Callable[[], tuple[Tensor, Tensor]],
    train_step: Callable[..., float],
    steps: int,
    learning_rate: float = LEARNING_RATE,
    seed: int = 0,
) -> list[float]:
    """Train the weights in place with AdamW, and return each step's loss.

    The rate climbs over the first tenth of the steps, and falls to zero over the second half.
    Training stops early if the loss stops being a number.
    """
    steps = min(steps, QUICK_STEPS) if quick() else steps
    optimizer = torch.optim.AdamW(
        all_tensors(weights), learning_rate, betas=(0.9, 0.99), fused=True
    )
    curve = []
    with repeatable(seed), tqdm(total=steps, desc=name, unit="step", mininterval=0.3) as bar:
        for step in range(steps):
            share = min(10 * (step + 1) / steps, 1, 2 * (1 - step / steps))
            optimizer.param_groups[0]["lr"] = learning_rate * share
            inputs, targets = next_batch()
            loss = train_step(lambda ids: model(ids, weights), inputs, targets, optimizer)
            curve.append(loss)
            bar.set_postfix_str(f"batch loss {loss:.2f}", refresh=False)
            bar.update()
            if not math.isfinite(loss):
                break
    return curve
