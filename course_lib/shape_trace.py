"""The steps of the model so far, and running them to note the shape of every tensor.

The steps run once, on small tensors whose axes all have different lengths. Each length then names
its axis, so that the shapes are known at any size, without the time or the memory.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from course_lib.errors import CourseError

SMALL = {"T": 5, "H": 6, "Hkv": 2, "D": 24, "F": 11, "V": 13, "P": 7, "L": 2}
SPARE = (17, 19, 23, 29, 31, 37)  # for axes that a lesson brings in

Axes = tuple[str, ...]


def with_derived(sizes: Mapping[str, int]) -> dict[str, int]:
    """Add the lengths that follow from others."""
    n = {"H": 1, "Hkv": 1, "P": 0, "L": 1, "F": 2 * sizes["D"], **sizes}
    n |= {"Dh": n["D"] // n["H"], "Hkv·Dh": n["Hkv"] * n["D"] // n["H"]}
    return n | {"P+T": n["P"] + n["T"], "L+1": n["L"] + 1}


@dataclass(frozen=True, eq=False)
class Step:
    """`compute` is given what its parameters name: exercises, tensors, weights, axes' lengths."""

    label: str
    compute: Callable[..., Tensor]
    weights: Mapping[str, str] = field(default_factory=dict)  # its new ones, as {"w_in": "D F"}
    makes: str = "x"  # the name by which later steps ask for its result
    in_block: bool = False
    beside: bool = False  # it is not made from the step before, so no arrow joins them
    shown: bool = True

    @property
    def needs(self) -> list[str]:
        return list(inspect.signature(self.compute).parameters)


@dataclass(frozen=True)
class Trace:
    """A lesson makes its trace from an earlier one. The steps that it puts in are highlighted."""

    steps: tuple[Step, ...]
    sliders: Mapping[str, int] = field(default_factory=lambda: {"T": 50, "D": 512, "V": 50_000})

    def after(self, label: str, *steps: Step) -> "Trace":
        return self.instead_of(label, self._find(label), *steps)

    def before(self, label: str, *steps: Step) -> "Trace":
        return self.instead_of(label, *steps, self._find(label))

    def instead_of(self, label: str, *steps: Step) -> "Trace":
        place = self.steps.index(self._find(label))
        return replace(self, steps=(*self.steps[:place], *steps, *self.steps[place + 1 :]))

    def highlighting(self, *labels: str) -> "Trace":
        """Count these steps as new: their code is the same, but what they are given is not."""
        return replace(
            self, steps=tuple(replace(s) if s.label in labels else s for s in self.steps)
        )

    def sliding(self, **starts: int) -> "Trace":
        """Give these axes sliders, which start at these lengths."""
        return replace(self, sliders={**self.sliders, **starts})

    def _find(self, label: str) -> Step:
        labels = [step.label for step in self.steps]
        if labels.count(label) != 1:
            raise CourseError(f"Name a step that comes once in the trace, not {label!r}: {labels}")
        return self.steps[labels.index(label)]

    def run(self, parts: Mapping[str, Any]) -> dict[Step, Axes]:
        """Return the axes of each step that is shown, without the batch axis."""
        own = [axis for axis in self.sliders if axis not in SMALL]
        lengths = with_derived(SMALL | dict(zip(own, SPARE, strict=False)))
        axes = {length: axis for axis, length in lengths.items() if axis not in ("L", "P")}
        known, found = {**parts, **lengths}, {}
        for step in self.steps:
            try:
                for name, shape in step.weights.items():
                    known[name] = torch.ones([lengths[axis] for axis in shape.split()])
                made = known[step.makes] = step.compute(*(known[name] for name in step.needs))
                if step.shown:
                    found[step] = tuple(axes[length] for length in made.shape if length > 1)
            except KeyError as error:
                raise CourseError(
                    f"At {step.label!r}, the trace has no tensor or axis for {error}."
                ) from None
        return found
