"""Time each solution notebook, and measure its kernel's peak memory (Linux and macOS).

Run it on an idle machine: python benchmarks/lesson_time.py
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from course_lib.files import COURSE_ROOT
from course_lib.syllabus import LESSONS

PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


def main() -> None:
    print("| lesson | seconds | peak memory (MB) | scoreboard loss |\n|--|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for lesson in LESSONS:
            notebook = nbformat.read(COURSE_ROOT / "solutions" / f"{lesson.name}.ipynb", 4)
            notebook.cells.append(nbformat.v4.new_code_cell(PEAK))
            client = NotebookClient(notebook, resources={"metadata": {"path": folder}})
            client.comm_open_handlers = {}  # nbclient can stall on widgets otherwise
            start = time.perf_counter()
            client.execute()
            seconds = time.perf_counter() - start
            megabytes = int(notebook.cells[-1].outputs[0].text) * PEAK_UNIT / 1e6
            result = Path(folder, "results", f"{lesson.number}.json")
            loss = f"{json.loads(result.read_bytes())['loss']:.2f}" if result.exists() else ""
            print(f"| {lesson.name} | {seconds:.0f} | {megabytes:.0f} | {loss} |", flush=True)


if __name__ == "__main__":
    main()
