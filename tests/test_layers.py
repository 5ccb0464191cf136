"""Imports point one way, so that the lab cannot run the wrong author's code unnoticed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import course_lib

FORBIDDEN = {
    "lab": "reference|learner|exercises|teaching|commands|cli",
    "display": "reference|learner|exercises|teaching|commands|cli",
    "explore": "reference|learner|exercises|teaching|commands|cli",
    "checking": "reference|exercises|learner|teaching|display|commands|cli",
    "exercises": "learner|teaching|commands|cli",
    "learner": "teaching|commands|cli",
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_imports_only_from_below(package):
    pattern = rf"(?m)^\s*(from|import) course_lib(\.| import .*\b)({FORBIDDEN[package]})\b"
    files = list((Path(course_lib.__file__).parent / package).rglob("*.py"))
    assert files
    assert [f.name for f in files if re.search(pattern, f.read_text(encoding="utf-8"))] == []


def test_the_command_starts_without_torch():
    code = "import sys, course_lib.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
