"""The scoreboard: each lesson's validation loss, kept in results/ so that the chart can grow."""

import json
import math
from pathlib import Path

from course_lib.course import open_course
from course_lib.display import plot
from course_lib.errors import CourseError
from course_lib.files import write_atomically
from course_lib.lab import Run

UNSTATED_TRAINING = 800 * 16 * 64  # in characters, for a record that does not say


def scoreboard(lesson: str, run: Run) -> plot.Picture:
    """Record this lesson's run, and chart it beside those of the other lessons."""
    titles = {each.number: each.title for each in open_course().lessons if each.scoreboard}
    if lesson not in titles:
        raise CourseError(f"The scoreboard has rows for lessons {', '.join(map(repr, titles))}.")
    loss = run.loss if math.isfinite(run.loss) else None
    record = {"format": 1, "name": run.name, "loss": loss, "characters": run.characters}
    write_atomically(Path("results", f"{lesson}.json"), json.dumps(record) + "\n")

    recorded = {number: row for number in titles if (row := _read(number))}
    rows: dict[str, float | None] = {}
    before = []
    for number in (n for n in titles if n <= max(recorded)):
        name, value, characters = recorded.get(number, (titles[number], None, None))
        # A model that trained on more text is no fair rival.
        if characters and run.characters and characters != run.characters:
            name += f" ({characters / run.characters:.2g}× the training)"
        elif number < lesson and value is not None and math.isfinite(value):
            before.append(value)
        rows[f"{number}  {name}"] = value
    own = any(Path("parts").glob("*.py"))
    title = "Your models so far" if own else "The course's models so far"
    if before and loss is not None:
        change = loss - before[-1]
        how = f"{abs(change):.2f} {'worse' if change > 0 else 'better'} than"
        title += f": this one is {how if abs(change) >= 0.005 else 'level with'} the last"
    x = "validation loss (nats; lower is better)"
    return plot.bars(rows, title, x, highlight=f"{lesson}  {run.name}")


def _read(lesson: str) -> tuple[str, float, int] | None:
    """Return a lesson's model, loss and training. A missing or damaged record counts as not run."""
    try:
        record = json.loads(Path("results", f"{lesson}.json").read_bytes())
        loss = math.nan if record["loss"] is None else float(record["loss"])
        return str(record["name"]), loss, int(record.get("characters", UNSTATED_TRAINING) or 0)
    except (OSError, ValueError, LookupError, TypeError, OverflowError):
        return None
