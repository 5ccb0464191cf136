"""The settings that `course start` gives JupyterLab's server."""

import os

c = get_config()  # noqa: F821

c.ServerApp.allow_root = True  # containers run as root

# Started without a terminal, JupyterLab opens login shells. Those reset PATH, and lose `course`.
if os.name != "nt":
    c.ServerApp.terminado_settings = {"shell_command": [os.environ.get("SHELL") or "sh"]}
