"""What grading concludes: a mark for an exercise, and a grade for a lesson."""

from dataclasses import dataclass, field

Points = dict[str, dict[str, int]]  # by lesson, then by exercise

# Mistakes that mean that an answer never finished, as the status column words them.
UNFINISHED = {
    "endless-loop": "timed out",
    "time-limit": "timed out",
    "memory-limit": "used too much memory",
    "output-limit": "wrote too much",
    "crash": "crashed Python",
}


@dataclass(frozen=True)
class Mark:
    status: str  # as in a Verdict
    message: str
    mistake: str | None = None
    cell: int = 0  # where the answer is, counting every cell from 1

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def best(marks: list[Mark]) -> Mark:
    """Choose among the versions of an answer: a pass, or else the first real attempt."""

    def worth(mark: Mark) -> int:
        if mark.mistake == "not-a-function":  # the name has been used again, for a value
            return -1
        return {"not written": 0, "write it yourself": 1, "passed": 3}.get(mark.status, 2)

    return max(marks, key=worth)


@dataclass
class Grade:
    """One student's result in one lesson. It has marks, or else a cause for having none."""

    lesson: str  # empty if nothing says which lesson was meant
    points: dict[str, int]
    marks: dict[str, Mark] = field(default_factory=dict)
    cause: str = ""
    file: str = ""
    late: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def score(self) -> int | None:
        if not self.marks:
            return None
        return sum(self.points[name] for name, mark in self.marks.items() if mark.passed)

    @property
    def max_score(self) -> int | None:
        return sum(self.points.values()) or None

    @property
    def started(self) -> bool:
        return any(mark.status != "not written" for mark in self.marks.values())

    @property
    def doubts(self) -> list[str]:
        """What an instructor should look at."""
        return [self.status] * (self.status != "graded") + self.notes

    @property
    def status(self) -> str:
        if not self.marks:
            return f"could not grade: {self.cause}"
        stops = [
            f"{name} {UNFINISHED[mark.mistake]}"
            for name, mark in self.marks.items()
            if mark.mistake in UNFINISHED
        ]
        return f"graded, but {' and '.join(stops)}" if stops else "graded"
