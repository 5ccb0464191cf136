"""The scoreboard: each lesson's validation loss, kept in results/ so that the chart can grow."""

import json
import math
from pathlib import Path

from course_lib.display import plot
from course_lib.errors import CourseError
from course_lib.files import write_atomically
from course_lib.lab import Run
from course_lib.syllabus import LESSONS

# Lessons 02 to 09 each train one model for the scoreboard.
ROWS = {lesson.number: lesson.title for lesson in LESSONS[2:10]}


def scoreboard(lesson: str, run: Run) -> plot.Picture:
    """Record this lesson's run, and chart it beside those of the other lessons."""
    if lesson not in ROWS:
        raise CourseError(f"The scoreboard has rows for lessons {', '.join(map(repr, ROWS))}.")
    loss = run.loss if math.isfinite(run.loss) else None
    record = {"format": 1, "name": run.name, "loss": loss}
    write_atomically(Path("results", f"{lesson}.json"), json.dumps(record) + "\n")

    recorded = {number: row for number in ROWS if (row := _read(number))}
    rows = {n: recorded.get(n, (ROWS[n], None)) for n in ROWS if n <= max(recorded)}
    before = [loss for n, (_, loss) in recorded.items() if n < lesson and math.isfinite(loss)]
    title = "Your models so far"
    if before and loss is not None:
        change = loss - before[-1]
        title += (
            f": this one is {abs(change):.2f} {'worse' if change > 0 else 'better'} than the last"
        )
    return plot.bars(
        {f"{number}  {name}": loss for number, (name, loss) in rows.items()},
        title=title,
        x="validation loss (nats; lower is better)",
        highlight=f"{lesson}  {run.name}",
    )


def _read(lesson: str) -> tuple[str, float] | None:
    """Return a lesson's model and loss. A missing or damaged record counts as not run."""
    try:
        record = json.loads(Path("results", f"{lesson}.json").read_bytes())
        return str(record["name"]), math.nan if record["loss"] is None else float(record["loss"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
