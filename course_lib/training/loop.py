"""The training loop. The model, the batches, the optimizer and the loss are all its caller's."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Tensor

Batch = tuple[Any, ...]  # the inputs and the targets, or whatever else the loss reads
TrainStep = Callable[..., float]  # (model, *batch, optimizer) to the loss, as `train_step` is


def descend(
    model: Any, batches: Iterable[Batch], optimizer: Any, shares: Iterable[float], step: TrainStep
) -> Iterator[float]:
    """Take one step for each share of the learning rate, when asked for it, and yield its loss."""
    groups = [(group, group["lr"]) for group in optimizer.param_groups]
    for share, batch in zip(shares, batches, strict=False):
        try:
            for group, rate in groups:
                group["lr"] = rate * share
            loss = step(model, *batch, optimizer)
        finally:
            for group, rate in groups:
                group["lr"] = rate
        yield loss


def step_on(loss: Callable[..., Tensor]) -> TrainStep:
    """Make the step that lowers `loss(model, *batch)`."""

    def step(model: Any, *arguments: Any) -> float:
        *batch, optimizer = arguments
        optimizer.zero_grad()
        value = loss(model, *batch)
        value.backward()
        optimizer.step()
        return value.item()

    return step
