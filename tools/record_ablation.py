"""Rerun lesson 09's ablation, longer and with five seeds: python -m tools.record_ablation

The variants are made by the lesson's own cells with the tag `ablation`, on the course's
functions.
"""

import json
import platform
from functools import partial
from typing import Any
from unittest.mock import patch

import nbformat
import torch

from course_lib.course import open_course
from course_lib.files import COURSE_ROOT, write_atomically
from course_lib.lab import Lab, count_numbers, new_weights
from course_lib.lab.ablation import RECORD, ablate, fair_width, parameters_in_use
from course_lib.linker import Part, link

SEEDS, N_BLOCKS, STEPS, CONTEXT = (0, 1, 2, 3, 4), 2, 800, 32


def load_reference(*names: str, **swaps: Part) -> Any:
    functions, _ = link(open_course([]).originals(), names, swaps=swaps)
    return tuple(functions[name] for name in names) if names[1:] else functions[names[0]]


def record(seeds: tuple[int, ...] = SEEDS, steps: int = STEPS) -> dict[str, Any]:
    lesson: dict[str, Any] = {}
    cells = nbformat.read(COURSE_ROOT / "solutions/09_transformer.ipynb", 4).cells
    with patch("course_lib.load", load_reference):  # whatever parts the current folder holds
        for cell in cells:
            if "ablation" in cell.metadata.get("tags", ()):
                exec(cell.source, lesson)
    models = lesson["variants"]
    shapes = partial(lesson["transformer_shapes"], lesson["V"], lesson["D"], n_blocks=N_BLOCKS)
    parameters = count_numbers(new_weights(shapes(lesson["F"])))
    lab = Lab(load_reference, context=CONTEXT)
    return {
        "format": 1,
        "command": "python -m tools.record_ablation",
        "python": platform.python_version(),
        "torch": torch.__version__,
        "seeds": seeds,
        "steps": steps,
        "context": lab.context,
        "batch_size": lab.batch_size,
        "parameters": {
            name: parameters_in_use(model, shapes(fair_width(model, shapes, parameters)))
            for name, model in models.items()
        },
        "losses": {
            name: [round(loss, 4) for loss in losses]
            for name, losses in ablate(lab, models, shapes, parameters, steps, seeds).items()
        },
    }


if __name__ == "__main__":
    write_atomically(RECORD, json.dumps(record(), indent=2) + "\n")
    print(f"Wrote {RECORD}")
