import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import ipykernel
import pytest

import course_lib
from course_lib.doctor import jupyter, packages

# The user's own Jupyter settings and the model cache stay out of every test.
SETTINGS = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_PATH", "JUPYTER_CONFIG_PATH")


@pytest.fixture(autouse=True)
def own_settings(folder, monkeypatch):
    for name in (*SETTINGS, "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(folder / "settings"))


@pytest.fixture
def bare_python(folder):
    venv.create(folder / "bare", symlinks=sys.platform != "win32")
    return str(folder / "bare" / ("Scripts" if sys.platform == "win32" else "bin") / "python")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_kernel(folder, python, **variables):
    argv = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Other", "language": "python", "env": variables}
    write(folder / "settings/kernels/python3/kernel.json", json.dumps(spec))


def doctor(python, code="", **variables):
    """Run the command, and return its exit status, each check's status, and all its output."""
    code += "\nimport sys; from course_lib.cli import main; status = main(['doctor'])"
    code += "\nassert 'torch' not in sys.modules; sys.exit(status)"
    result = subprocess.run(
        [python, "-X", "utf8", "-c", code],
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
    )
    assert "Traceback" not in result.stderr, result.stderr
    rows = [line.split() for line in result.stdout.splitlines()]
    statuses = {row[1]: row[0] for row in rows if row and row[0] in ("ok", "note", "FAULT")}
    return result.returncode, statuses, result.stdout


@pytest.mark.slow
def test_a_sound_installation_is_ready_without_a_model_or_a_network():
    watch = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, _: event == 'socket.getaddrinfo' and os._exit(9))"
    )
    code, statuses, out = doctor(sys.executable, watch)
    sound = dict.fromkeys(["Python", "torch", "packages", "kernel", "widgets"], "ok")
    assert (code, statuses) == (0, sound | {"model": "note"}), out
    assert "doctor --download" in out


def test_with_nothing_but_the_course_installed_every_check_still_reports(folder, bare_python):
    about = metadata.distribution("bigram-to-transformer").read_text("METADATA")
    write(folder / "site/bigram_to_transformer-0.dist-info/METADATA", about)
    path = os.pathsep.join([str(folder / "site"), str(Path(course_lib.__file__).parents[1])])
    code, statuses, out = doctor(bare_python, PYTHONPATH=path)
    broken = dict.fromkeys(["torch", "packages", "kernel", "widgets", "model"], "FAULT")
    assert (code, statuses) == (1, {"Python": "ok"} | broken)
    assert "It is not installed" in out and "pip install --force-reinstall torch" in out


@pytest.mark.parametrize(
    "name, source, seen",
    [
        ("torch", "raise OSError('no DLL\\nand a page of advice')", "(OSError: no DLL)"),
        ("torch", "import os; os._exit(132)", "crashed, with code 132"),
        ("ipykernel", "import absent", "ipykernel does not load (ModuleNotFoundError"),
    ],
)
def test_a_package_that_does_not_load_is_named(folder, monkeypatch, name, source, seen):
    write(folder / "site" / f"{name}.py", source)
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    finding = packages.torch() if name == "torch" else packages.others()
    assert finding.status == "FAULT" and seen in finding.seen
    assert f"--force-reinstall {name}" in finding.mend


def test_a_package_that_is_too_old_is_named(folder, monkeypatch):
    write(folder / "site/ipywidgets-7.6.dist-info/METADATA", "Name: ipywidgets\nVersion: 7.6\n")
    monkeypatch.syspath_prepend(folder / "site")
    finding = packages.others()
    assert finding.status == "FAULT" and "too old: ipywidgets>=7.7" in finding.seen


@pytest.mark.slow
def test_a_kernel_in_a_python_without_the_course(folder, bare_python):
    write(folder / "site/course_lib.py", "raise ModuleNotFoundError")
    places = [folder / "site", Path(ipykernel.__file__).parents[1], sysconfig.get_path("platlib")]
    write_kernel(folder, bare_python, PYTHONPATH=os.pathsep.join(map(str, places)))
    finding = jupyter.kernel()
    assert finding.status == "FAULT" and "bare, which lacks the course" in finding.seen
    assert finding.mend.endswith(str(folder / "settings/kernels/python3"))


@pytest.mark.parametrize("gone, cause", [("", "No module named ipykernel"), ("-gone", "NotFound")])
def test_a_kernel_that_does_not_start(folder, bare_python, gone, cause):
    write_kernel(folder, bare_python + gone)
    finding = jupyter.kernel()
    assert finding.status == "FAULT" and "does not start" in finding.seen and cause in finding.seen


@pytest.mark.parametrize("name", [jupyter.WIDGETS, f"{jupyter.WIDGETS}:plugin"])
def test_disabled_widgets(folder, name):
    disabled = {"disabledExtensions": {name: True}}
    write(folder / "settings/labconfig/page_config.json", json.dumps(disabled))
    finding = jupyter.widgets()
    assert finding.status == "FAULT" and f"labextension enable {name}" in finding.mend


def test_missing_widgets(monkeypatch):
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda *names: [])
    finding = jupyter.widgets()
    assert finding.status == "FAULT" and "jupyterlab_widgets" in finding.mend


def test_widgets_that_suit_only_colab(folder, monkeypatch):
    write(folder / "site/ipywidgets-7.7.dist-info/METADATA", "Name: ipywidgets\nVersion: 7.7\n")
    monkeypatch.syspath_prepend(folder / "site")
    finding = jupyter.widgets()
    assert finding.status == "note" and "ipywidgets>=8.1" in finding.mend
