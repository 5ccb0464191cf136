"""Will the notebooks run in this Python, and will JupyterLab show their widgets?"""

import ast
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from course_lib.doctor.finding import Finding, command, first_line

KERNEL = "python3"  # the name in every lesson's metadata
SECONDS = 60
WIDGETS = "@jupyter-widgets/jupyterlab-manager"
QUESTIONS = {"prefix": "__import__('sys').prefix", "course": "__import__('course_lib').__name__"}


def kernel() -> Finding:
    from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel

    manager = KernelSpecManager()
    folder = manager.find_kernel_specs().get(KERNEL)
    mend = _kernel_mend(folder, manager.kernel_dirs)
    try:
        answers = _ask_kernel()
    except NoSuchKernel:
        return Finding("FAULT", f"There is no kernel called {KERNEL}.", mend)
    except Exception as error:
        return Finding("FAULT", f"The one in {folder} does not start ({first_line(error)}).", mend)
    prefix = ast.literal_eval(answers["prefix"]["data"]["text/plain"])
    if answers["course"]["status"] != "ok":
        return Finding("FAULT", f"It runs the Python in {prefix}, which lacks the course.", mend)
    if Path(prefix).resolve() != Path(sys.prefix).resolve():
        seen = f"It runs the Python in {prefix}, which has the course, but was not checked here."
        return Finding("note", seen, mend)
    return Finding("ok", f"{KERNEL} starts, in this Python, and finds the course")


def _ask_kernel() -> dict[str, Any]:
    """Start the kernel as JupyterLab would, and have it evaluate the questions."""
    from jupyter_client.manager import KernelManager

    manager = KernelManager(kernel_name=KERNEL)
    manager.log.disabled = True  # it would print a traceback for a missing interpreter
    # In an empty folder, a checkout of the course cannot pass for an installation.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty,
        tempfile.TemporaryFile() as log,
    ):
        try:
            manager.start_kernel(cwd=empty, stdout=log, stderr=log)
            client = manager.blocking_client()
            client.start_channels()
            try:
                client.wait_for_ready(SECONDS)
                reply = client.execute_interactive("", user_expressions=QUESTIONS, timeout=SECONDS)
            except RuntimeError as error:
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise RuntimeError(last_words or error) from None
            finally:
                client.stop_channels()
        finally:
            manager.log.disabled = False
            if manager.has_kernel:
                manager.shutdown_kernel(now=True)
            manager.cleanup_connection_file()
    return reply["content"]["user_expressions"]


def _kernel_mend(folder: str | None, search_path: list[str]) -> str:
    """Jupyter takes the first kernel of a name, so installing one helps only if it comes first."""
    places = [Path(place) for place in search_path]
    ours = Path(sys.prefix, "share", "jupyter", "kernels")
    if folder and ours in places and Path(folder).parent in places[: places.index(ours)]:
        return f"It hides this Python's own kernel. Rename or delete the folder\n  {folder}"
    return f"Point the kernel at this Python:\n{command('ipykernel', 'install', '--sys-prefix')}"


def widgets() -> Finding:
    from jupyter_core.paths import jupyter_path
    from jupyterlab.commands import get_app_dir
    from jupyterlab_server.config import get_page_config

    # This is what JupyterLab itself hands to the browser.
    page = get_page_config(jupyter_path("labextensions"), str(Path(get_app_dir(), "settings")))
    restart = "Then stop JupyterLab, and start it again."
    if WIDGETS not in [extension["name"] for extension in page["federated_extensions"]]:
        install = command("pip", "install", "--force-reinstall", "jupyterlab_widgets")
        seen = "JupyterLab lacks the extension that shows sliders."
        return Finding("FAULT", seen, f"Install it:\n{install}\n{restart}")
    if disabled := [name for name in page["disabledExtensions"] if name.split(":")[0] == WIDGETS]:
        enable = command("jupyter", "labextension", "enable", *disabled)
        seen = "JupyterLab's extension that shows sliders is disabled."
        return Finding("FAULT", seen, f"Enable it:\n{enable}\n{restart}")
    if metadata.version("ipywidgets").startswith("7."):
        install = command("pip", "install", "ipywidgets>=8.1")
        seen = "ipywidgets 7 suits Colab, but JupyterLab cannot show its sliders."
        return Finding("note", seen, f"For JupyterLab, install 8:\n{install}\n{restart}")
    return Finding("ok", "JupyterLab's extension for them is installed and enabled")
