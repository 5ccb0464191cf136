"""The shape tracer: every tensor of the model so far, as a labelled box."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from course_lib.display.live import Explorer, slider
from course_lib.display.palette import BLUE, FAINT, ORANGE
from course_lib.display.sheet import Sheet
from course_lib.errors import CourseError
from course_lib.explore.trace import Step, trace
from course_lib.syllabus import require_lesson

ACROSS, CARD_WIDTH, CARD_HEIGHT = 6, 124, 146
LENGTHS = (1, 10, 25, 50, 100, 200, 500, 1000, 2000, 8000)


def shapes(load: Callable[..., Any], lesson: str) -> Explorer:
    """Trace the model as it stands at the end of a lesson, such as "03"."""
    number = int(require_lesson(lesson).number)
    controls = {
        "tokens": slider("tokens, T", LENGTHS, 1 if number == 12 else 50),
        "width": slider("width, D", (64, 128, 256, 512, 768, 1024, 2048, 4096), 512),
        "vocabulary": slider("vocabulary, V", (100, 1000, 10_000, 50_000, 128_000), 50_000),
    }
    if number >= 4:
        controls["heads"] = slider("heads, H", (1, 2, 4, 8, 16, 32), 8)
    if number >= 5:
        controls["blocks"] = slider("blocks, L", range(1, 33), 1 if number < 9 else 6)
    if number >= 10:
        controls["kv_heads"] = slider(
            "KV heads, Hkv", (1, 2, 4, 8, 16, 32), 8 if number == 10 else 2
        )
    if number == 12:
        controls["cached"] = slider("cached, P", (0, *LENGTHS), 50)
    return Explorer(partial(shapes_figure, trace(load, number), number), **controls)


def shapes_figure(
    steps: Sequence[Step],
    lesson: int,
    tokens: int,
    width: int,
    vocabulary: int,
    heads: int = 1,
    blocks: int = 1,
    kv_heads: int = 1,
    cached: int = 0,
) -> Sheet:
    if heads % kv_heads:
        raise CourseError(
            f"Each KV head needs a query head: H = {heads} is too few for {kv_heads}."
        )
    sizes = {"T": tokens, "D": width, "F": 2 * width, "V": vocabulary, "H": heads, "Hkv": kv_heads}
    sizes |= {"Dh": width // heads, "Hkv·Dh": kv_heads * width // heads}
    sizes |= {"P+T": cached + tokens, "L+1": blocks + 1}
    counts = [sum(math.prod(sizes[axis] for axis in w) for w in step.weights) for step in steps]
    in_block = sum(count for count, step in zip(counts, steps, strict=True) if step.in_block)
    outside = sum(counts) - in_block
    title = f"The model so far, tensor by tensor: {outside + blocks * in_block:,} parameters"
    about = "Today's tensors are orange; sides are not to scale. A + counts a step's parameters."
    rows = math.ceil(len(steps) / ACROSS)
    sheet = Sheet(title, about, CARD_HEIGHT * rows + (24 if lesson >= 5 else 0))
    margin = 8 + CARD_WIDTH * max(0, ACROSS - len(steps)) / 2
    zoom = min(1, 54 / _side(sizes["P+T"]))

    for i, (step, count) in enumerate(zip(steps, counts, strict=True)):
        left, top = margin + CARD_WIDTH * (i % ACROSS), CARD_HEIGHT * (i // ACROSS)
        x, shape = left + CARD_WIDTH / 2, [sizes[axis] for axis in step.axes]
        if step.in_block and lesson >= 5:
            sheet.box(left, top, CARD_WIDTH, CARD_HEIGHT - 4, "#F4F4F4")
        today = lesson in step.lessons or (lesson == 9 and step.in_block)
        sheet.text(x, top + 12, step.name, size=12)
        _tensor(sheet, x, top + 58, shape, ORANGE if today else BLUE, zoom)
        if i % ACROSS and not step.name.startswith("k,"):  # k is made beside q, not from it
            sheet.arrow((left - 6, top + 58), (left + 7, top + 58), colour=FAINT)
        sheet.text(
            x, top + 101, f"({', '.join(step.axes)}{',' * (len(shape) == 1)})", size=12, bold=True
        )
        sheet.text(x, top + 117, " × ".join(f"{size:,}" for size in shape), size=11)
        if count:
            sheet.text(x, top + 132, f"+ {count:,}", size=11, colour=FAINT)
    if lesson >= 5:
        sums = f"The grey steps are one block: {blocks} × {in_block:,} parameters"
        sheet.text(380, CARD_HEIGHT * rows + 10, f"{sums}, and {outside:,} outside.", size=12)
    return sheet


def _side(length: int) -> float:
    """Draw lengths on a logarithmic scale, so that 10 and 100,000 can share a page."""
    return 5 + 8.2 * math.log(length)


def _tensor(sheet: Sheet, x: float, y: float, shape: list[int], colour: str, zoom: float) -> None:
    """Draw the last two axes as a box, and any axis in front as a pile of boxes."""
    pile, rows, columns = ([1, *shape, 1] if len(shape) == 1 else [1, *shape])[-3:]
    width, height = zoom * _side(columns), zoom * _side(rows)
    shown = 1 + round(math.log2(pile))
    for i in reversed(range(shown)):
        offset = 2.4 * (i - (shown - 1) / 2)
        place = x - width / 2 + offset, y - height / 2 - offset, width, height
        sheet.box(*place, "white")
        sheet.box(*place, f"{colour}55", colour)
