"""Remake the README's pictures from real runs: python -m tools.readme_pictures"""

import base64
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from course_lib.course import open_course
from course_lib.files import COURSE_ROOT
from course_lib.learner.folder import start
from course_lib.lesson_folders import find_lessons
from tools.browser import Notebook, chromium, jupyterlab

OUT = COURSE_ROOT / "docs" / "pictures"
SOFTMAX_OVER_QUERIES = (
    "return (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~mask, -math.inf).softmax(dim=-2)"
)


def loss_chart(folder: Path) -> None:
    """Run the solutions in order, as far as the one whose scoreboard is tagged."""
    for lesson in open_course([]).lessons:
        notebook = nbformat.read(COURSE_ROOT / "solutions" / f"{lesson.name}.ipynb", 4)
        client = NotebookClient(notebook, resources={"metadata": {"path": folder}})
        client.comm_open_handlers = {}  # nbclient can stall on widgets otherwise
        client.execute()
        for cell in notebook.cells:
            if "scoreboard" in cell.metadata.get("tags", ()):
                (OUT / "losses.png").write_bytes(
                    base64.b64decode(cell.outputs[-1].data["image/png"])
                )
                return


def screenshots(folder: Path) -> None:
    start(folder, find_lessons([]))
    with jupyterlab(folder) as address, chromium(scale=1.5) as page:
        lesson = Notebook(page, address.format("03_attention.ipynb"))
        lesson.run("set-up")
        (folder / "parts/attention_weights.py").rename(folder / "aside")
        diagnosis = lesson.answer("attention_weights", SOFTMAX_OVER_QUERIES)
        diagnosis.locator("img").wait_for()
        diagnosis.screenshot(path=OUT / "diagnosis.png")
        (folder / "aside").rename(folder / "parts/attention_weights.py")
        explorer = lesson.run("explorer").locator(".widget-box")
        explorer.locator("svg").wait_for()
        explorer.screenshot(path=OUT / "explorer.png")


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        loss_chart(Path(scratch))
        screenshots(Path(scratch))
    print(f"The pictures are in {OUT}")
