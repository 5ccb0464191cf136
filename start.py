"""Install the course into .venv, and open it. With --test, run its tests in place of that.

Any other argument goes to `course start`, or to pytest.
"""

# This must get as far as its message on an old Python, so it keeps to the syntax of 3.6.
import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).absolute().parent
OLDEST = (3, 11)
LONGEST_FOLDER = 66  # on Windows, with torch's deepest file, that makes 260 characters
USABLE = f"""
import importlib.util, sys
sys.exit(sys.version_info < {OLDEST} or not importlib.util.find_spec("pip"))
"""
COLAB = "Or take the course on Colab: see docs/platforms.md."


def obstacle(version: tuple, platform: str, folder: str, long_paths: bool) -> str:
    """Say why the course cannot be installed with this Python. `platform` is sysconfig's."""
    if version < OLDEST:
        return (
            f"This is Python {version[0]}.{version[1]}, and the course needs 3.11 or later. "
            "Install one from python.org, and run this again with it, as in: python3.13 start.py"
        )
    if platform.startswith("macosx") and platform.endswith("x86_64"):
        return (
            "The torch that the course needs is not made for Intel Macs. If this Mac has an Apple "
            f"chip, install Python from python.org, and run this again with it. {COLAB}"
        )
    if platform.startswith("win") and platform != "win-amd64":
        return (
            "On Windows, torch needs the 64-bit (x64) Python from python.org, which ARM computers "
            f"run too. Install that, and run this again with it. {COLAB}"
        )
    if platform.startswith("win") and len(folder) > LONGEST_FOLDER and not long_paths:
        return (
            f"This folder's path has {len(folder)} characters, and on Windows torch cannot be "
            f"installed under more than {LONGEST_FOLDER}. Move the folder, to C:\\course say."
        )
    return ""


def _platform() -> str:
    if sys.platform == "darwin":  # one Python may hold the code for both kinds of Mac
        return f"macosx-{os.uname().machine}"
    return sysconfig.get_platform()


def _long_paths() -> bool:
    if sys.platform == "win32":
        import ctypes

        return bool(ctypes.windll.ntdll.RtlAreLongPathsEnabled() & 0xFF)
    return True


def _run(*command: object) -> int:
    try:
        return subprocess.call([str(word) for word in command], cwd=str(HERE))
    except OSError:
        return 1


def main(arguments: list) -> "int | str":
    """Return the exit status, or else a message."""
    venv = HERE / ".venv"
    scripts = venv / ("Scripts" if sys.platform == "win32" else "bin")
    python = scripts / "python"
    # Ctrl-C reaches the running program too, and JupyterLab asks before it shuts down.
    signal.signal(signal.SIGINT, lambda *_: None)
    if not venv.exists():
        why = obstacle(sys.version_info[:2], _platform(), str(HERE), _long_paths())
        if why:
            return why
        if _run(sys.executable, "-m", "venv", venv):
            return f"Python could not make {venv}, and says why above. Delete it, and try again."
    if _run(python, "-c", USABLE):
        return (
            f"{venv} was left by a Python older than 3.11, or is broken. Delete that folder, and "
            "run this again. None of your work is in it."
        )
    testing = "--test" in arguments
    wanted = ["-e", ".[test]"] if testing else ["."]
    if _run(python, "-m", "pip", "install", "-c", "constraints.txt", *wanted):
        return (
            "The course could not be installed, and pip says why above. If it was installed "
            f"before, this opens it with no network:\n  {scripts / 'course'} start"
        )
    rest = [word for word in arguments if word != "--test"]
    if testing:
        return _run(python, "-m", "pytest", "-n", "2", *rest)
    return _run(scripts / "course", "start", *rest)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
