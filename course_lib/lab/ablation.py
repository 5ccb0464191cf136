"""Comparing variants of a transformer fairly: equal parameters, equal batches, several seeds."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import torch

from course_lib.files import COURSE_ROOT
from course_lib.lab.fitting import Model
from course_lib.lab.text_lab import Lab
from course_lib.lab.weights import all_tensors, new_weights

RECORD = COURSE_ROOT / "data" / "ablation.json"

Shapes = Callable[[int], dict[str, Any]]  # from a hidden width to the shapes of the weights


def parameters_in_use(model: Model, shapes: dict[str, Any]) -> int:
    """Count the weights that have a say in the logits. A part that is taken out has none."""
    weights = new_weights(shapes)
    model(torch.zeros(1, 2, dtype=torch.long), weights).sum().backward()
    return sum(tensor.numel() for tensor in all_tensors(weights) if tensor.grad is not None)


def fair_width(model: Model, shapes: Shapes, parameters: int) -> int:
    """Find the hidden width at which the model uses most nearly this many parameters."""
    at_two, at_three = (parameters_in_use(model, shapes(width)) for width in (2, 3))
    return 2 + round((parameters - at_two) / max(1, at_three - at_two))


def ablate(
    lab: Lab,
    models: Mapping[str, Model],
    shapes: Shapes,
    parameters: int,
    steps: int,
    seeds: Iterable[int] = (0,),
) -> dict[str, list[float]]:
    """Train each model once for each seed, at its fair width. Return the validation losses."""
    fresh = {
        name: partial(new_weights, shapes(fair_width(model, shapes, parameters)))
        for name, model in models.items()
    }
    losses: dict[str, list[float]] = {name: [] for name in models}
    for seed in seeds:
        jobs = {name: (model, fresh[name](seed)) for name, model in models.items()}
        for run in lab.train_all(jobs, steps, seeds=dict.fromkeys(jobs, seed)):
            losses[run.name].append(run.loss)
    return losses


def recorded_ablation() -> dict[str, list[float]]:
    """Return the losses of the longer, five-seed ablation that comes with the course."""
    return json.loads(RECORD.read_bytes())["losses"]
