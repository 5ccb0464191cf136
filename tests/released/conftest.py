import json
import shutil
from pathlib import Path

import pytest

from course_lib.files import COURSE_ROOT


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*.zip")), ids=lambda p: p.stem)
def seen(request, folder):
    """Unpack what a release stored into the current folder. Return what that release reported."""
    shutil.unpack_archive(request.param, folder)
    return json.loads((folder / "seen.json").read_bytes())


@pytest.fixture(scope="session")
def graded_cells():
    """The lesson's number and the points of every check that a learner is handed."""
    return {
        cell["id"]: (path.name[:2], cell["metadata"]["nbgrader"].get("points"))
        for path in (COURSE_ROOT / "lessons").glob("*.ipynb")
        for cell in json.loads(path.read_bytes())["cells"]
        if "nbgrader" in cell["metadata"]
    }
