"""Short messages: a coloured card in a notebook, plain text anywhere else."""

import html
import itertools
import re

from IPython.core.getipython import get_ipython
from IPython.display import display

from course_lib.display.palette import BLUE, GREEN, GREY, ORANGE, RED

COLOURS = {"good": GREEN, "bad": RED, "warning": ORANGE, "note": BLUE, "quiet": GREY}


def card(headline: str, body: str, tone: str, footer: str = "") -> None:
    """Show a message. In it, `backticks` mark code and an indented line is set as it stands."""
    plain = "\n".join(filter(None, [headline, body, footer]))
    if get_ipython() is None:
        print(plain)
    else:
        display({"text/plain": plain, "text/html": as_html(headline, body, tone, footer)}, raw=True)


def as_html(headline: str, body: str, tone: str, footer: str = "") -> str:
    pieces = [f"<strong>{html.escape(headline)}</strong>"] if headline else []
    for indented, lines in itertools.groupby(body.split("\n"), lambda line: line.startswith("  ")):
        if indented:
            text = html.escape("\n".join(line[2:] for line in lines))
            pieces.append(f'<pre style="margin:.4em 1em;background:none">{text}</pre>')
        else:
            pieces += [_paragraph(line) for line in lines if line]
    if footer:
        pieces.append(_paragraph(footer, "opacity:.75"))
    # The tint is translucent and the text colour is inherited, to suit light and dark themes.
    colour = COLOURS[tone]
    style = f"border-left:4px solid {colour};background:{colour}18;padding:.4em .8em;max-width:58em"
    if not headline:
        style += ";font-size:.9em"
    # The classes stop MathJax from reading dollar signs in a learner's text as an equation.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(pieces)}</div>'


def _paragraph(text: str, style: str = "") -> str:
    marked = re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text))
    return f'<div style="margin:.25em 0;{style}">{marked}</div>'
