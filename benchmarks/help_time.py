"""Time `course --help`, from the process's start to its end: python benchmarks/help_time.py"""

import statistics
import subprocess
import sys
import timeit


def main() -> None:
    command = [sys.executable, "-m", "course_lib", "--help"]
    times = timeit.repeat(
        lambda: subprocess.run(command, capture_output=True, check=True), number=1, repeat=15
    )
    print(f"course --help: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
