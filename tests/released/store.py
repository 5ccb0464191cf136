"""Store what a user of one release leaves on disk: python tests/released/store.py format-N.zip

Run it with that release installed. Every later one is tested on the zip, which is never remade.
"""

import contextlib
import io
import json
import linecache
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import nbformat

from course_lib import scoreboard
from course_lib.cli import main
from course_lib.files import COURSE_ROOT
from course_lib.lab import Run
from course_lib.runs.recipe import PRESETS
from course_lib.runs.text_windows import Text

TEXT = "".join(f"{n} and {n % 7} make {n + n % 7}.\n" for n in range(300))
SMALL = {"n_blocks": 1, "width": 8, "hidden_width": 8, "n_heads": 2, "steps": 30}
OWN_ANSWERS = {
    "silu": "ONE = 1.0\n\ndef gate(x):\n    return ONE / (ONE + torch.exp(-x))\n\n"
    "def silu(x):\n    return x * gate(x)",
    "swiglu": "my_silu = load('silu')\n\ndef swiglu(x, w_gate, w_up, w_down):\n"
    "    return (my_silu(x @ w_gate) * (x @ w_up)) @ w_down",
}
SLIPS = {
    "softmax": "def softmax(scores):\n    return scores.exp() / scores.exp().sum(-1, keepdim=True)",
    "attention_weights": "def attention_weights(q, k, mask):\n"
    "    return (q @ k.mT).masked_fill(~mask, -1e9).softmax(-1)",
}


def course(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main(list(words))
    return out.getvalue()


def answer(path, own):
    """Fill in a lesson. Return the cells that a learner runs to have the answers saved."""
    notebook = nbformat.read(path, 4)
    solved = {c.id: c.source for c in nbformat.read(COURSE_ROOT / "solutions" / path.name, 4).cells}
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:
        cell.source = own.get(cell.id, solved[cell.id])
    nbformat.write(notebook, path)
    return [cell for cell in code if cell is code[0] or "nbgrader" in cell.metadata]


def learn():
    for path in sorted(Path().glob("[01]*.ipynb")):
        namespace = {"__name__": "__main__"}
        for cell in answer(path, OWN_ANSWERS):
            name = f"<{path.stem} {cell.id}>"
            linecache.cache[name] = (0, None, cell.source.splitlines(True), name)
            exec(compile(cell.source, name, "exec"), namespace)
    scoreboard("02", Run("bigram MLP", None, {}, [], 2.56, 307_200))
    scoreboard("03", Run("too hasty", None, {}, [], float("nan"), 307_200))


def train():
    Path("sums.txt").write_text(TEXT, encoding="utf-8")
    batch = Text.training_batch

    def cut_short(text, seed, number, *shape):
        if number == 20:
            raise KeyboardInterrupt
        return batch(text, seed, number, *shape)

    with patch.dict(PRESETS, quick=replace(PRESETS["quick"], **SMALL)):
        trained = course("train", "sums.txt", "--out", "runs/whole", "--json")
        with (
            patch.object(Text, "training_batch", cut_short),
            patch("course_lib.runs.stopping.SAVE_SECONDS", -1),
        ):
            course("train", "sums.txt", "--out", "runs/cut")
    written = course("generate", "12 and", "--model", "runs/whole", "--temperature=0", "--json")
    return {"val_loss": json.loads(trained)["val_loss"], "text": json.loads(written)["text"]}


def teach():
    Path("class").mkdir()
    shutil.copy("my-course/submission.zip", "class/student-a.zip")
    course("start", "class/student-b", "--no-launch")
    for name in ("00_tensors", "03_attention"):
        answer(Path("class", "student-b", f"{name}.ipynb"), SLIPS)
    course("submit", "class/student-b", "--out", "class/student-b.zip")
    shutil.rmtree("class/student-b")
    course("grade", "class", "--out", "graded")
    course("export-nbgrader", "nbgrader", "--lesson", "03")


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute().with_suffix("")
    with tempfile.TemporaryDirectory(prefix="example") as root, contextlib.chdir(root):
        course("start", "untouched", "--no-launch")
        course("start", "my-course", "--no-launch")
        with contextlib.chdir("my-course"):
            learn()
            seen = train() | {"progress": course("progress")}
            seen["submit"] = course("submit").partition("Hand in")[0]
        teach()
        Path("seen.json").write_text(json.dumps(seen, indent=1), encoding="utf-8")
        shutil.make_archive(str(target), "zip")
