"""The time and memory that `course train` takes to get from a large file to its first step.

Run it on an idle machine: python benchmarks/text_loading.py [TEXT]
The files are made by repeating the text.
"""

import argparse
import contextlib
import tempfile
import time
import tracemalloc
from pathlib import Path

from course_lib.learner.loading import Loader
from course_lib.runs.job import Job
from course_lib.training.corpus import read_corpus

MEGABYTES = (10, 100)


def forms(text: str) -> dict[str, bytes]:
    """Python holds these at 1, 1, 2 and 4 bytes a character. The last is its worst case."""
    chinese = "".join(chr(0x4E00 + i * i % 4999) for i in range(100_000))
    return {
        "plain": text.encode(),
        "CRLF": text.replace("\n", "\r\n").encode(),
        "Chinese": chinese.encode(),
        "CRLF, with emoji": (text + "\N{SLIGHTLY SMILING FACE}").replace("\n", "\r\n").encode(),
    }


def load(path: Path) -> tuple[float, float]:
    """Return the seconds, and the most megabytes that Python held for it at once."""
    with contextlib.chdir(path.parent):
        loader = Loader()
        Job.new(loader, "python")  # start-up is left out
        started = time.perf_counter()
        Job.new(loader, str(path))
        seconds = time.perf_counter() - started
        tracemalloc.start()  # it slows Python down, so it gets a run of its own
        Job.new(loader, str(path))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return seconds, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="shakespeare")
    text = read_corpus(parser.parse_args().text)[:500_000]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "text.txt"
        for name, piece in forms(text).items():
            for size in MEGABYTES:
                path.write_bytes(piece * round(size * 1e6 / len(piece)))
                seconds, peak = load(path)
                print(f"{name:<18}{size:>4} MB  {seconds:5.2f} s  peak {peak:4.0f} MB", flush=True)


if __name__ == "__main__":
    main()
