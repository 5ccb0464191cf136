"""The block diagram of the whole model, with one lesson's pieces highlighted."""

from collections.abc import Collection
from typing import NamedTuple

from course_lib.display.palette import BLUE, FAINT, GREEN, GREY, INK, ORANGE
from course_lib.display.sheet import Sheet
from course_lib.syllabus import LESSON_OF, LESSONS

MAIN, BRANCH, HEIGHT = 66, 122, 36  # the heights of the two lines, and of a box


class Piece(NamedTuple):
    label: str
    left: float
    middle: float
    width: float
    exercises: str  # all from one lesson; with none named, all of that lesson's
    lesson: str

    def needs(self) -> tuple[str, ...]:
        return tuple(self.exercises.split()) or LESSONS[int(self.lesson)].exercises


PIECES = (
    Piece("tokens", 52, MAIN, 60, "encode decode merge_pair", "01"),
    Piece("embed", 126, MAIN, 60, "embed", "01"),
    Piece("norm", 224, BRANCH, 48, "", "06"),
    Piece("attention", 285, BRANCH, 78, "", "03"),
    Piece("heads", 246, BRANCH + 50, 76, "", "04"),
    Piece("RoPE", 326, BRANCH + 50, 76, "", "07"),
    Piece("shared KV", 246, BRANCH + 90, 76, "", "10"),
    Piece("KV cache", 326, BRANCH + 90, 76, "", "12"),
    Piece("norm", 412, BRANCH, 48, "", "06"),
    Piece("MLP", 473, BRANCH, 64, "mlp", "02"),
    Piece("one layer", 74, BRANCH + 90, 92, "linear", "00"),
    Piece("SwiGLU", 473, BRANCH + 50, 64, "", "08"),
    Piece("add", 355, MAIN, 40, "", "05"),
    Piece("add", 528, MAIN, 40, "", "05"),
    Piece("block, repeated", 326, 18, 124, "", "09"),
    Piece("norm", 590, MAIN, 48, "", "06"),
    Piece("head", 651, MAIN, 48, "tied_head", "02"),
    Piece("softmax, loss", 636, BRANCH, 112, "softmax cross_entropy", "00"),
    Piece("train, write", 636, BRANCH + 50, 112, "shift_targets train_step sample_next", "02"),
    Piece("look inside", 74, BRANCH + 10, 92, "", "11"),
)


def block_diagram(lesson: str, done: Collection[str]) -> Sheet:
    """Draw the model. `lesson` is a number such as "03", and `done` names the parts that pass."""
    today = dict.fromkeys(piece.label for piece in PIECES if piece.lesson == lesson)
    about = f"You have finished {len(done)} of the {len(LESSON_OF)} exercises."
    about += " Each box has its lesson's number, and a ✓ once it is yours."
    title = f"The whole model, and where today's work goes: {'; '.join(today)}"
    sheet = Sheet(title, about, 250)
    _wires(sheet)
    for piece in PIECES:
        finished = all(name in done for name in piece.needs())
        ahead = piece.lesson > lesson and not finished
        colour = (
            ORANGE if piece.lesson == lesson else GREEN if finished else GREY if ahead else BLUE
        )
        place = piece.left, piece.middle - HEIGHT / 2, piece.width, HEIGHT
        sheet.box(*place, "white", corner=6)
        tint = "55" if piece.lesson == lesson else "00" if ahead else "1C"
        sheet.box(*place, colour + tint, colour, 2.5 if tint == "55" else 1, 6, dashed=ahead)
        x, ink = piece.left + piece.width / 2, FAINT if ahead else INK
        sheet.text(x, piece.middle - 7, piece.label, size=12, colour=ink)
        mark = f"{piece.lesson} ✓" if finished else piece.lesson
        sheet.text(x, piece.middle + 9, mark, size=11, colour=ink, bold=finished)
    return sheet


def _wires(sheet: Sheet) -> None:
    sheet.box(200, 18, 376, 220, "#FAFAFA", GREY, corner=10)
    sheet.text(8, MAIN, "text", "start", 12)
    sheet.text(754, MAIN, "logits", "end", 12)
    for start, end in ((36, 52), (112, 126), (186, 355), (395, 528), (568, 590), (638, 651)):
        sheet.arrow((start, MAIN), (end, MAIN))
    sheet.arrow((699, MAIN), (716, MAIN))
    for fork, norm, layer, join in ((210, 224, 285, 375), (401, 412, 473, 548)):
        sheet.arrow((fork, MAIN), (fork, BRANCH), (norm, BRANCH))
        sheet.arrow((norm, BRANCH), (layer, BRANCH))
        sheet.arrow((layer, BRANCH), (join, BRANCH), (join, MAIN + HEIGHT / 2))
    sheet.arrow((735, MAIN + 10), (735, BRANCH - HEIGHT / 2))
    sheet.arrow((692, BRANCH), (692, BRANCH + 32))
    # These change the box above them.
    for x in (303, 345, 505):
        sheet.line([(x, BRANCH), (x, BRANCH + 50)], GREY, 1)
    sheet.line([(166, BRANCH + 10), (200, BRANCH + 10)], GREY, 1)
