# @title First step, on Colab: run this cell. On your own computer it does nothing.
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

COURSE_ADDRESS = ""  # for pip, if your instructor gives one. Otherwise the course's zip is used
LASTING_FOLDER = ""  # on a host other than Colab that wipes its files, a folder that it keeps

if "google.colab" in sys.modules:
    importlib.import_module("google.colab.drive").mount("/content/drive")
    LASTING_FOLDER = LASTING_FOLDER or "/content/drive/MyDrive/my-course"
if LASTING_FOLDER:
    Path(LASTING_FOLDER, "parts").mkdir(parents=True, exist_ok=True)
    os.chdir(LASTING_FOLDER)
    print(f"Your work is kept in {Path.cwd()}")
if not importlib.util.find_spec("course_lib"):
    _copies = sorted(Path.cwd().glob("*[Bb]igram*.[zw][ih][pl]"), key=os.path.getmtime)
    if not (COURSE_ADDRESS or _copies):
        print(f"The course is not installed in this Python, {sys.executable}.")
        print(f"On Colab or the like: put bigram-to-transformer.zip in {Path.cwd()}")
        print("  and run this cell again. It is the course's repository, downloaded as a zip.")
        print(
            "On your own computer: use `course start`, or choose the kernel in the course's .venv."
        )
    else:
        print("Installing the course. This takes about a minute.")
        _pip = [sys.executable, "-m", "pip", "install", "--quiet", COURSE_ADDRESS or _copies[-1]]
        _done = subprocess.run(_pip, capture_output=True, text=True, errors="replace")
        importlib.invalidate_caches()
        print(f"It failed. pip said:\n{_done.stderr[-2000:]}" if _done.returncode else "Ready.")
