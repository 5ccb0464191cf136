"""A learner's first minutes, in real JupyterLab."""

import pytest
from playwright.sync_api import expect

from course_lib.learner.folder import start
from course_lib.lesson_folders import find_lessons
from tools.browser import Notebook, jupyterlab

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

PICTURES = ":is(svg[role=img], img):visible"
# Notes the fewest and the most pictures that any frame shows in an element, and its heights.
WATCH_FRAMES = """element => {
    window.frames_seen = new Set();
    (function look() {
        const pictures = [...element.querySelectorAll("svg[role=img], img")];
        const showing = pictures.filter(picture => picture.checkVisibility()).length;
        window.frames_seen.add(`${showing} picture, ${element.offsetHeight} px`);
        requestAnimationFrame(look);
    })();
}"""


def test_a_wrong_answer_a_right_one_and_an_explorer(folder, page):
    start(folder, find_lessons([]))
    addresses = set()
    page.on("request", lambda request: addresses.add(request.url))
    with jupyterlab(folder) as address:
        lesson = Notebook(page, address.format("03_attention.ipynb"))
        lesson.run("set-up")
        expect(lesson.run("roadmap").get_by_alt_text("finished 0 of the ")).to_be_visible()

        shown = lesson.answer("causal_mask", "return torch.ones(n, n, dtype=torch.bool).triu()")
        expect(shown).to_contain_text("causal_mask: not yet")
        expect(shown.get_by_alt_text("6 of these 9 entries differ")).to_be_visible()
        assert "Traceback" not in shown.inner_text() and not (folder / "parts").exists()
        shown = lesson.answer("causal_mask", "return torch.ones(n, n, dtype=torch.bool).tril()")
        expect(shown).to_contain_text("causal_mask: passed")
        expect(lesson.run("roadmap").get_by_alt_text("finished 1 of the ")).to_be_visible()

        lesson.run("games")
        shown = lesson.run("play")
        expect(shown.locator(PICTURES)).to_have_count(1)  # the live loss curve, however many frames

        for _ in range(2):
            shown = lesson.run("explorer")
        expect(shown).to_contain_text("Your own code: causal_mask")
        picture = shown.locator("svg[role=img]")
        expect(picture).to_contain_text('"bank" gives')
        shown.evaluate(WATCH_FRAMES)
        shown.locator(".noUi-handle").drag_to(shown.get_by_text("query (word)"))
        expect(picture).to_contain_text('"we" gives 100% of its attention to itself')
        shown.get_by_role("checkbox").last.uncheck()
        expect(picture).to_contain_text("to the future")
        shown.get_by_role("textbox").fill("<b> $x$ 🙂")
        expect(picture).to_contain_text("<b>$x$🙂")
        (only_frame,) = page.evaluate("[...window.frames_seen]")  # no blink, jump or double
        assert only_frame.startswith("1 picture")

        lesson.command("docmanager:save")
    # In a new session there are no widgets, and the still picture stands in.
    with jupyterlab(folder) as address:
        cell = Notebook(page, address.format("03_attention.ipynb")).cell("explorer")
        expect(cell.get_by_alt_text('"bank" gives')).to_be_visible()
    assert {url.split(":")[1] for url in addresses if url.startswith("http")} == {"//127.0.0.1"}
