"""Is this the right Python, and do the course's packages load in it?"""

import platform
import subprocess
import sys
from importlib import metadata

from course_lib.doctor.finding import Finding, command

NEWEST_PYTHON = (3, 14)
SECONDS = 180  # a first import can be slow: a virus scanner may read every file

TRY_TORCH = """
import torch
x = torch.ones(64, 64, requires_grad=True)
(x @ x).sum().backward()
assert x.grad.eq(128).all(), "it multiplies matrices wrongly"
"""


def python() -> Finding:
    seen = f"{platform.python_version()}, at {sys.executable}"
    if sys.version_info[:2] <= NEWEST_PYTHON:
        return Finding("ok", seen)
    newest = ".".join(map(str, NEWEST_PYTHON))
    mend = f"This is newer than the course supports. If anything fails, install it under {newest}."
    return Finding("note", seen, mend)


def torch() -> Finding:
    # On Linux, the default build brings gigabytes of GPU libraries.
    index = ["--index-url", "https://download.pytorch.org/whl/cpu"] * (sys.platform == "linux")
    install = command("pip", "install", "--force-reinstall", "torch", *index)
    _, error = _run(TRY_TORCH)
    if error == "ModuleNotFoundError: No module named 'torch'":
        return Finding("FAULT", "It is not installed.", f"Install it:\n{install}")
    if error:
        return Finding("FAULT", f"It does not work ({error}).", f"Install it again:\n{install}")
    if unmet := _unmet().get("torch"):
        return Finding("FAULT", f"The course needs {unmet}.", f"Install a newer one:\n{install}")
    return Finding("ok", f"{metadata.version('torch')} multiplies and finds gradients")


def others() -> Finding:
    if unmet := [wanted for name, wanted in _unmet().items() if name != "torch"]:
        mend = f"Install:\n{command('pip', 'install', *unmet)}"
        return Finding("FAULT", f"Missing or too old: {', '.join(unmet)}.", mend)
    names = [name for name in _requirements() if name != "torch"]
    modules = {"ipython": "IPython", "matplotlib": "matplotlib.pyplot", "pillow": "PIL.Image"}
    # Each name is printed first, so that the last one tells who failed, even after a crash.
    lines = [f"print({name!r}, flush=True); import {modules.get(name, name)}" for name in names]
    printed, error = _run("\n".join(lines))
    if error:
        name = [line for line in printed.splitlines() if line in names][-1]
        mend = f"Install it again:\n{command('pip', 'install', '--force-reinstall', name)}"
        return Finding("FAULT", f"{name} does not load ({error}).", mend)
    return Finding("ok", f"the other {len(names)} load, with JupyterLab among them")


def _requirements() -> dict[str, str]:
    """Map each package that the course always needs to the versions that will do."""
    from packaging.requirements import Requirement

    listed = map(Requirement, metadata.requires("bigram-to-transformer") or [])
    return {r.name.replace("-", "_"): str(r.specifier) for r in listed if r.marker is None}


def _unmet() -> dict[str, str]:
    from packaging.specifiers import SpecifierSet

    def met(name: str, versions: str) -> bool:
        try:
            return SpecifierSet(versions).contains(metadata.version(name), prereleases=True)
        except metadata.PackageNotFoundError:
            return False

    return {name: name + v for name, v in _requirements().items() if not met(name, v)}


def _run(code: str) -> tuple[str, str]:
    """Run code in a process of its own, as a bad library can crash one. Return output and error."""
    result = subprocess.run(
        [sys.executable, "-P", "-X", "utf8", "-c", code],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=SECONDS,
    )
    if result.returncode == 0:
        return result.stdout, ""
    _, raised, traceback = result.stderr.rpartition("Traceback (most recent call last):\n")
    # The exception is the first line that is not indented; its message may run on for many more.
    unindented = (line for line in traceback.splitlines() if raised and line[:1].strip())
    return result.stdout, next(unindented, f"Python crashed, with code {result.returncode}")[:300]
