import csv
import io
import json
import zipfile
from pathlib import Path

import pytest

from course_lib.cli import main
from course_lib.files import COURSE_ROOT


def _cell(source, kind="code"):
    return {"cell_type": kind, "metadata": {}, "source": source}


class Make:
    """Builds what students hand in."""

    @staticmethod
    def notebook(lesson="00_tensors", solved=True, **answers):
        """A lesson, in which each named answer or check cell is replaced by the given cells."""
        path = COURSE_ROOT / ("solutions" if solved else "lessons") / f"{lesson}.ipynb"
        notebook, cells = json.loads(path.read_bytes()), []
        for cell in notebook["cells"]:
            new = answers.pop(cell["id"].replace("-", "_"), [cell])
            for one in [new] if isinstance(new, str) else new:
                cells.append(one if isinstance(one, dict) else _cell(one))
        assert not answers
        return json.dumps(notebook | {"cells": cells}, indent=1)

    @staticmethod
    def bare(*sources):
        """A notebook with these code cells, and no metadata."""
        return json.dumps({"cells": [_cell(source) for source in sources]})

    @staticmethod
    def zip(files):
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return stream.getvalue()

    @staticmethod
    def tree(root, files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith("/"):
                (root / name).mkdir()
            else:
                (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root


class Graded:
    """Runs `course grade`, and reads back what it wrote."""

    def __init__(self, out, *arguments):
        self.out = Path(out)
        assert main(["grade", *map(str, arguments), "--out", str(out)]) == 0
        self.rows = self.table("grades.csv")
        self.scores = {row["student"]: row["score"] for row in self.rows}
        self.statuses = {row["student"]: row["status"] for row in self.rows}
        self.files = {row["student"]: row for row in self.table("submissions.csv")}

    def text(self, name):
        return (self.out / name).read_text(encoding="utf-8")

    def table(self, name):
        return list(csv.DictReader(io.StringIO(self.text(name))))

    def page(self, student):
        return self.text(self.files[student]["feedback"])

    def failures(self, student):
        """Each exercise that did not pass, with its mistake, or else its status."""
        rows = [row for row in self.table("exercises.csv") if row["student"] == student]
        assert rows, self.statuses[student]
        return {r["exercise"]: r["mistake"] or r["status"] for r in rows if r["score"] == "0"}


@pytest.fixture(scope="session")
def make():
    return Make


@pytest.fixture(scope="session")
def grade():
    return Graded
