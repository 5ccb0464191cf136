import os
import subprocess
import sys

import nbformat
import pytest

from course_lib.lab.hub import fetch
from course_lib.lab.pretrained import MODEL_FILES, SETTINGS_FILES

# The first cell of every copy. A lesson needs no network once its model is downloaded.
NO_NETWORK = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("a lesson used the network")

sys.addaudithook(refuse_network)
"""


@pytest.fixture
def nbval():
    """Run a copy of a notebook under nbval, in the given folder, and fail if any cell does."""

    def run(notebook, folder, python=sys.executable, **variables):
        notebook.cells.insert(0, nbformat.v4.new_code_cell(NO_NETWORK))
        path = folder / f"{notebook.metadata.course.lesson}.ipynb"
        nbformat.write(notebook, path)
        if any("read_pretrained(" in cell.source for cell in notebook.cells):
            fetch("HuggingFaceTB/SmolLM2-135M", SETTINGS_FILES + MODEL_FILES)
            variables["HF_HUB_OFFLINE"] = "1"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("COURSE_", "PYTEST"))}
        result = subprocess.run(
            [python, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-qx", path.name],
            cwd=folder,
            env=inherited | {"OMP_NUM_THREADS": "1"} | variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        assert result.returncode == 0, result.stdout + result.stderr
        # After a time-out nbval marks cells as xfailed, and still exits with 0.
        n_cells = sum(cell.cell_type == "code" for cell in notebook.cells)
        assert f"{n_cells} passed" in result.stdout.splitlines()[-1], result.stdout

    return run
