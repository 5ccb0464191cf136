import inspect
import itertools
import linecache
import os
import subprocess
import sys

import nbformat
import pytest
import torch
from hypothesis import settings

from course_lib import reference
from course_lib.models.hub import fetch
from course_lib.models.pretrained import MODEL_FILES, SETTINGS_FILES
from course_lib.parts.saved import part_path

settings.register_profile("course", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("course")
torch.set_num_threads(1)

PREAMBLE = """\
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
"""
# The first cell of every copy. A lesson needs no network once its model is downloaded.
NO_NETWORK = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("a lesson used the network")

sys.addaudithook(refuse_network)
"""
_cell_numbers = itertools.count()


def pytest_collection_modifyitems(items):
    """Start the longest test first, so that a second worker does the rest beside it."""
    items.sort(key=lambda item: "all_solutions_run_in_order" not in item.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty learner's folder, made the current one."""
    path = tmp_path / "cours d'été"
    path.mkdir()
    monkeypatch.chdir(path)
    monkeypatch.delenv("COURSE_NO_FALLBACK", raising=False)
    monkeypatch.delenv("COURSE_QUICK", raising=False)
    return path


@pytest.fixture
def cell(folder):
    """Run source as a notebook does: in one namespace, with its text known only to linecache."""
    namespace = {"__name__": "__main__"}

    def run(source):
        source += "\n"
        filename = f"<cell {next(_cell_numbers)}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        exec(compile(source, filename, "exec"), namespace)
        return namespace

    run(PREAMBLE + "from course_lib import check, hint, load")
    return run


@pytest.fixture
def write_part(folder):
    """Put a part in the folder: the given source, or else a copy of the course's answer."""

    def write(name, source=None):
        path = part_path(folder, name)
        path.parent.mkdir(exist_ok=True)
        source = source or inspect.getsource(getattr(reference, name))
        path.write_text(PREAMBLE + source, encoding="utf-8")
        return path

    return write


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
