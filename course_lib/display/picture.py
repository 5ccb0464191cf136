"""The one visual style, and a figure that shows itself in a notebook with alt text."""

import base64
import functools
import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib
from cycler import cycler
from matplotlib.figure import Figure

from course_lib.display.palette import COLOURS

STYLE: Any = {
    "figure.facecolor": "white",  # opaque, so that it reads on a dark page too
    "figure.constrained_layout.use": True,
    "figure.titlesize": 11.5,
    "figure.titleweight": "bold",
    "font.size": 10,
    "text.parse_math": False,  # a learner's "$x$" stays text
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "legend.frameon": False,
    "lines.linewidth": 2,
}
SCREEN_DPI = 90

P = ParamSpec("P")


class Picture(Figure):
    """A matplotlib figure that pyplot does not hold on to. Its title is its alt text."""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        png = io.BytesIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(png, format="png", dpi=2 * SCREEN_DPI)
        alt = self.get_suptitle()
        data = {"image/png": base64.b64encode(png.getvalue()).decode(), "text/plain": alt}
        return data, {"image/png": {"width": int(self.get_figwidth() * SCREEN_DPI), "alt": alt}}


def styled(draw: Callable[P, Picture]) -> Callable[P, Picture]:
    """Draw in the course's style, and leave the learner's own matplotlib settings alone."""

    @functools.wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> Picture:
        with matplotlib.rc_context(STYLE):
            return draw(*args, **kwargs)

    return in_style


def canvas(title: str, width: float, height: float) -> Picture:
    picture = Picture(figsize=(width, height))
    picture.suptitle(textwrap.fill(title, int(10.5 * width)))
    return picture
