import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from course_lib.cli import main
from course_lib.exports.gradescope import run_autograder


@pytest.fixture
def root(tmp_path):
    """Gradescope's /autograder, as it is once the image is built."""
    arguments = [str(tmp_path / "a.zip"), "--lesson", "00", "--memory", "2000"]
    assert main(["export-gradescope", *arguments]) == 0
    root = tmp_path / "auto grader"
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        for info in archive.infolist():
            Path(archive.extract(info, root / "source")).chmod(info.external_attr >> 16)
    shutil.copy(root / "source" / "run_autograder", root)
    return root


def results(root):
    return json.loads((root / "results" / "results.json").read_bytes())


@pytest.mark.skipif(sys.platform == "win32", reason="Gradescope's scripts are for bash")
def test_run_autograder_marks_with_the_course_in_the_zip(root, make):
    dies = "def softmax(scores):\n    import os\n    os._exit(1)"
    make.tree(root / "submission", {"hw (1).ipynb": make.notebook(softmax=dies)})
    marks = root / "source/course_lib/grading/marks.py"
    marks.write_bytes(marks.read_bytes().replace(b"crashed Python", b"crashed the copy"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([root / "run_autograder"], env=os.environ | {"PATH": path}, check=True)
    subprocess.run(["bash", "-n", root / "source" / "setup.sh"], check=True)

    assert "softmax crashed the copy" in results(root)["output"]
    assert [
        (t["name"], t["score"], t["max_score"], t["status"]) for t in results(root)["tests"]
    ] == [
        ("linear", 1, 1, "passed"),
        ("softmax", 0, 2, "failed"),
        ("cross_entropy", 2, 2, "passed"),
    ]


def test_a_file_that_cannot_be_graded_shows_the_cause(root, make):
    make.tree(root / "submission", {"hw.ipynb": make.notebook()[:-99]})
    run_autograder(root)
    outputs = [results(root)["output"], *(test["output"] for test in results(root)["tests"])]
    assert len(outputs) == 4
    assert all("could not grade: hw.ipynb is cut off" in output for output in outputs)
