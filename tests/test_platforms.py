"""Other people's machines, as far as they can be imitated on this one."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from course_lib.errors import CourseError
from course_lib.files import COURSE_ROOT, write_atomically
from course_lib.wording import counted, pasteable

obstacle = runpy.run_path(str(COURSE_ROOT / "start.py"))["obstacle"]


@pytest.mark.parametrize(
    "version, platform, length, long_paths, said",
    [
        ((3, 9), "linux-x86_64", 9, True, "This is Python 3.9"),
        ((3, 13), "macosx-x86_64", 9, True, "Intel Macs"),
        ((3, 13), "win-arm64", 9, True, "(x64) Python"),
        ((3, 13), "win32", 9, True, "(x64) Python"),
        ((3, 13), "win-amd64", 67, False, "has 67 characters"),
        ((3, 13), "win-amd64", 66, False, ""),
        ((3, 13), "win-amd64", 99, True, ""),
        ((3, 11), "macosx-arm64", 99, True, ""),
        ((3, 15), "linux-x86_64", 99, True, ""),
    ],
)
def test_a_machine_that_cannot_have_the_course_is_told(version, platform, length, long_paths, said):
    why = obstacle(version, platform, "x" * length, long_paths)
    assert said in why if said else not why


def test_a_broken_environment_is_named_and_left_alone(folder):
    shutil.copy(COURSE_ROOT / "start.py", folder)
    (folder / ".venv").mkdir()
    result = subprocess.run([sys.executable, "start.py"], capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "Delete that folder" in line and (folder / ".venv").is_dir()


@pytest.mark.parametrize("locked_for, kept", [(3, "new"), (99, "old")])
def test_a_file_that_a_scanner_holds_is_waited_for(folder, monkeypatch, locked_for, kept):
    path, replace, tries = folder / ("x" * 250), Path.replace, iter(range(99))

    def while_scanned(*paths):
        if next(tries) < locked_for:
            raise PermissionError(13, "Access is denied")
        replace(*paths)

    write_atomically(path, "old")
    monkeypatch.setattr(Path, "replace", while_scanned)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    if kept == "new":
        write_atomically(path, "new")
    else:
        with pytest.raises(CourseError, match="Access is denied"):
            write_atomically(path, "new")
    assert [file.read_text(encoding="utf-8") for file in folder.iterdir()] == [kept]


def test_a_command_is_spelled_for_powershell(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert pasteable("course", "--out", r"runs\a") == r"course --out runs\a"
    spelled = pasteable(r"C:\My files\python.exe", "torch>=2.4", "it's $5")
    assert spelled == r"& 'C:\My files\python.exe' 'torch>=2.4' 'it''s $5'"


def test_one_of_a_thing_is_singular():
    assert [counted(n, "token") for n in (0, 1, 1200)] == ["0 tokens", "1 token", "1,200 tokens"]
