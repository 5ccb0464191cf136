"""The training loop, around a training step that is handed in."""

import math
import random
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from course_lib.display.watching import watching
from course_lib.errors import CourseError
from course_lib.lab.adamw import AdamW
from course_lib.lab.claims import quick
from course_lib.lab.weights import all_tensors

Weights = dict[str, Any]
Model = Callable[[Tensor, Weights], Tensor]  # (ids, weights) to logits
Batches = Callable[[], tuple[Tensor, Tensor]]  # gives the next inputs and targets

LEARNING_RATE = 6e-3
QUICK_STEPS = 5
HOPELESS = 100_000  # a run whose loss has grown this many times over is not worth finishing
THREADS = 3  # torch lets go of Python's lock while it computes; more threads only queue for it


@dataclass(frozen=True, repr=False)
class Run:
    """A trained model. Call it on ids to get logits."""

    name: str
    model: Model
    weights: Weights
    curve: list[float]  # the loss on each step's batch
    loss: float  # on held-out text; NaN if training blew up
    characters: int | None = None  # how many it was set to train on: steps × batch × context

    def __call__(self, ids: Tensor) -> Tensor:
        with torch.no_grad():
            return self.model(ids, self.weights)

    def __repr__(self) -> str:
        if math.isfinite(self.loss) and self.loss > 1e3:
            return f"{self.name}: validation loss {self.loss:,.0f}"
        if math.isfinite(self.loss):
            return f"{self.name}: validation loss {self.loss:.3f}"
        loss = "is no longer a number"
        if self.curve and math.isfinite(self.curve[-1]) and blew_up(self.curve):
            loss = f"reached {self.curve[-1]:,.0f}"
        return f"{self.name}: blew up at step {len(self.curve)} (the loss {loss})"


def blew_up(curve: list[float]) -> bool:
    """Say whether the latest loss is not a number, or is hopelessly large."""
    return bool(curve) and not -math.inf < curve[-1] < HOPELESS * max(1, curve[0])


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


def _descend(
    model: Model,
    weights: Weights,
    next_batch: Batches,
    train_step: Callable[..., float],
    steps: int,
    learning_rate: float,
) -> Iterator[float]:
    optimizer = AdamW(all_tensors(weights), learning_rate)

    def losses() -> Iterator[float]:
        curve = []
        for step in range(steps):
            share = min(10 * (step + 1) / steps, 1, 2 * (1 - step / steps))
            optimizer.param_groups[0]["lr"] = learning_rate * share
            curve.append(train_step(lambda ids: model(ids, weights), *next_batch(), optimizer))
            yield curve[-1]
            if blew_up(curve):
                return

    return losses()


def fit(
    name: str,
    model: Model,
    weights: Weights,
    next_batch: Batches,
    train_step: Callable[..., float],
    steps: int,
    learning_rate: float = LEARNING_RATE,
    seed: int = 0,
) -> list[float]:
    """Train the weights in place with AdamW, and return each step's loss.

    The rate climbs over the first tenth of the steps, and falls to zero over the second half.
    Training stops early if the loss blows up.
    """
    steps = min(steps, QUICK_STEPS) if quick() else steps
    curve: list[float] = []
    with repeatable(seed), watching({name: curve}, steps) as refresh:
        for loss in _descend(model, weights, next_batch, train_step, steps, learning_rate):
            curve.append(loss)
            refresh()
    return curve


def fit_all(
    jobs: Mapping[str, tuple[Model, Weights, Batches]],
    train_step: Callable[..., float],
    steps: int,
    learning_rate: float = LEARNING_RATE,
) -> dict[str, list[float]]:
    """Do as `fit` for several models side by side, each on a thread, with batches of its own."""
    tensors = [id(tensor) for _, w, _ in jobs.values() for tensor in set(all_tensors(w))]
    if len(set(tensors)) < len(tensors):
        raise CourseError("Models that train side by side cannot share weights: use copy_weights.")
    steps = min(steps, QUICK_STEPS) if quick() else steps
    curves: dict[str, list[float]] = {name: [] for name in jobs}
    stop = threading.Event()

    def work(curve: list[float], losses: Iterator[float]) -> None:
        while not stop.is_set() and (loss := next(losses, None)) is not None:
            curve.append(loss)

    with repeatable(0), watching(curves, steps) as refresh, ThreadPoolExecutor(THREADS) as pool:
        try:
            running = {
                pool.submit(work, curves[name], _descend(*job, train_step, steps, learning_rate))
                for name, job in jobs.items()
            }
            while running:
                ended, running = wait(running, timeout=0.25)
                for job in ended:
                    job.result()  # raises what the job raised
                refresh()
        finally:
            stop.set()  # after an error or an interruption, the others stop at their next step
    return curves
