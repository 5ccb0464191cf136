import inspect
import itertools
import linecache

import pytest
import torch
from hypothesis import settings

from course_lib import reference
from course_lib.learner.parts import part_path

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
