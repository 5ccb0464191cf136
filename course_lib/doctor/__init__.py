"""Checks of an installation, each of which says how to mend what it finds.

They must run when what they check is broken. So this package imports only the standard library
at the top, and nothing from `lab`, which needs torch.
"""

from collections.abc import Callable, Iterator

from course_lib.doctor import downloads, jupyter, packages
from course_lib.doctor.finding import Finding, command, first_line

CHECKS: dict[str, Callable[[], Finding]] = {
    "Python": packages.python,
    "torch": packages.torch,
    "packages": packages.others,
    "kernel": jupyter.kernel,
    "widgets": jupyter.widgets,
    "model": downloads.model,
}


def examine() -> Iterator[tuple[str, Finding]]:
    """Run every check. One that cannot run is a finding too, and does not stop the others."""
    for name, check in CHECKS.items():
        try:
            yield name, check()
        except Exception as error:
            reinstall = command("pip", "install", "-c", "constraints.txt", ".")
            mend = f"Mend any fault above. Or install the course again, in its folder:\n{reinstall}"
            yield name, Finding("FAULT", f"It could not be checked ({first_line(error)}).", mend)
