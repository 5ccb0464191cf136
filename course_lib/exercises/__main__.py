"""Print how many mistakes each exercise knows: `python -m course_lib.exercises`."""

from course_lib.course import open_course


def main() -> None:
    rows = {
        name: (
            exercise.points,
            sum(mistake.origin is None for mistake in exercise.mistakes),
            sum(mistake.origin is not None for mistake in exercise.mistakes),
        )
        for name, exercise in open_course().exercises.items()
    }
    totals = tuple(sum(column) for column in zip(*rows.values(), strict=True))
    print(f"{'exercise':<24}{'points':>8}{'own mistakes':>14}{'inherited':>11}")
    for name, (points, own, inherited) in [*rows.items(), (f"all {len(rows)}", totals)]:
        print(f"{name:<24}{points:>8}{own:>14}{inherited:>11}")


if __name__ == "__main__":
    main()
