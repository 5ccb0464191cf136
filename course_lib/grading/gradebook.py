"""Filling in an instructor's own Canvas gradebook or Moodle grading worksheet."""

import codecs
import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import webencodings

from course_lib.errors import CourseError
from course_lib.grading.grader import Result
from course_lib.grading.settings import MB
from course_lib.grading.students import Student
from course_lib.grading.tables import as_csv, as_text

MAX_BYTES = 20 * MB
CANVAS_IDENTITY = {"student", "lastname", "firstname", "id", "sisuserid", "sisloginid"}
ASSIGNMENT = re.compile(r"(.*?) *\((\d+)\)")
PARTICIPANT = re.compile(r"[^\d,;\t]+(\d+)")  # "Participant 12", in any language


@dataclass(frozen=True)
class Person:
    row: list[str]
    id: str
    name: str
    aliases: set[str]  # what a folder or a file of theirs might be called


@dataclass
class Gradebook:
    rows: list[list[str]]
    people: list[Person]
    identity: list[int]  # the columns that say who a row is
    column: int
    title: str
    out_of: str  # the assignment's points there, if the file gives them
    delimiter: str = ","
    bom: bool = False


@dataclass
class Filled:
    text: str = ""
    summary: str = ""
    # Each list is of lines about one person, under a heading.
    left: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def read_gradebook(path: Path, column: str | None) -> Gradebook:
    if path.stat().st_size > MAX_BYTES:
        raise CourseError(f"{path} is over the limit of {MAX_BYTES // MB} MB for a gradebook.")
    data = path.read_bytes()
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError:
        advice = "Use the CSV file as it was exported, or save it as CSV UTF-8."
        raise CourseError(f"{path} is not UTF-8 text. {advice}") from None
    for delimiter in ",;\t":
        try:
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        except csv.Error:
            continue
        if book := _canvas(rows, column) or _moodle(rows, column):
            if book.out_of and _number(book.out_of) is None:
                raise CourseError(f'{path} gives {book.out_of!r} as the points for "{book.title}".')
            book.delimiter, book.bom = delimiter, data.startswith(codecs.BOM_UTF8)
            return book
    raise CourseError(
        f"{path} is neither a Canvas gradebook, with the columns Student and ID, nor a Moodle "
        'grading worksheet, whose rows start as "Participant 12" does.'
    )


def _key(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _number(text: str) -> float | None:
    try:
        number = float(unicodedata.normalize("NFKC", text).replace(",", "."))
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _body(rows: list[list[str]], top: int) -> list[list[str]]:
    """Return the rows under the header, each as long as it."""
    body = [row for row in rows[top + 1 :] if "".join(row).strip()]
    for row in body:
        row += [""] * (len(rows[top]) - len(row))
    return body


def _person(row: list[str], id: str, name: str, identity: list[int]) -> Person:
    words = re.split(r",\s*" if "," in name else r"\s+", name.strip())
    turned = ["".join(words[n:] + words[:n]) for n in range(len(words))]  # surname first or last
    cells = [row[n] for n in identity]
    aliases = {_key(text) for text in [id, *turned, *cells, *(c.partition("@")[0] for c in cells)]}
    return Person(row, id, name.strip(), aliases - {""})


def _choose(header: list[str], choices: list[int], wanted: str | None) -> int:
    """Find the column to fill in: by its whole title, by its id, or by a part of its title."""
    matches = choices
    if wanted:
        word = wanted.strip().casefold()
        titles = {n: header[n].strip().casefold() for n in choices}
        parts = {n: m.groups() if (m := ASSIGNMENT.fullmatch(t)) else () for n, t in titles.items()}
        matches = [n for n in choices if word in (titles[n], *parts[n])]
        matches = matches or [n for n in choices if word in titles[n]]
    if len(matches) != 1:
        listed = "".join(f"\n  {header[n]}" for n in matches or choices)
        raise CourseError(f"Say which column of the gradebook to fill in, with --column:{listed}")
    return matches[0]


def _canvas(rows: list[list[str]], wanted: str | None) -> Gradebook | None:
    for top, header in enumerate(rows[:20]):
        keys = [_key(title) for title in header]
        if "id" in keys and ("student" in keys or "lastname" in keys):
            return _canvas_from(rows, top, keys, wanted)
    return None


def _canvas_from(rows: list[list[str]], top: int, keys: list[str], wanted: str | None) -> Gradebook:
    header, body, id = rows[top], _body(rows, top), keys.index("id")
    assignments = [n for n, title in enumerate(header) if ASSIGNMENT.fullmatch(title.strip())]
    if not assignments:
        raise CourseError("The gradebook has no assignment. Make it in Canvas, and export again.")
    column = _choose(header, assignments, wanted)
    identity = [n for n, key in enumerate(keys) if key in CANVAS_IDENTITY]
    names = [n for n in identity if not keys[n].endswith("id")]
    people = [
        _person(row, row[id].strip().removesuffix(".0"), ", ".join(row[n] for n in names), identity)
        for row in body
        if row[id].strip()
    ]
    # "Points Possible" stands where a name would, in a row with no id.
    possible = (row[column] for row in body if row[names[0]].strip() and not row[id].strip())
    return Gradebook(rows, people, identity, column, header[column], next(possible, "").strip())


def _moodle(rows: list[list[str]], wanted: str | None) -> Gradebook | None:
    wide = [n for n, row in enumerate(rows) if sum(bool(cell.strip()) for cell in row) > 2]
    if not wide:
        return None
    header = rows[wide[0]]
    keys = [_key(title) for title in header]
    id = keys.index("identifier") if "identifier" in keys else 0
    found = [(row, PARTICIPANT.fullmatch(row[id].strip())) for row in _body(rows, wide[0])]
    if not (body := [row for row, match in found if match]):
        return None
    if "scale" in keys:
        raise CourseError("The worksheet is graded on a scale. Set the assignment to use points.")
    # The headers are translated. In any language, the grade comes just before its maximum.
    before_maximum = [
        n
        for n in range(1, len(header) - 1)
        if len({_number(row[n + 1]) for row in body}) == 1
        and _number(body[0][n + 1])
        and all(not row[n].strip() or _number(row[n]) is not None for row in body)
    ]
    known = [keys.index("grade")] if "grade" in keys else before_maximum[-1:]
    column = known[0] if known and not wanted else _choose(header, [*range(1, len(header))], wanted)
    out_of = body[0][column + 1] if column in before_maximum else ""
    if "maximumgrade" in keys:
        out_of = max((row[keys.index("maximumgrade")] for row in body), key=bool)
    # When marking is anonymous there are no names, and the grade is the third column.
    name = keys.index("fullname") if "fullname" in keys else 1 if column > 2 else id
    identity = sorted({id, name, *range(column)})
    people = [_person(row, match[1], row[name], identity) for row, match in found if match]
    return Gradebook(rows, people, identity, column, header[column], out_of.strip())


def fill(book: Gradebook, results: list[Result], lessons: list[str]) -> Filled:
    """Enter each student's total for these lessons. A doubtful row is left as it is, and listed."""
    filled, entered, changed = Filled(), 0, 0
    claims: dict[int, list[Result]] = defaultdict(list)
    for result in results:
        matches = _matches(book, result.student)
        if len(matches) == 1:
            claims[matches[0]].append(result)
        else:
            heading = "Matches several rows" if matches else "Not in the gradebook"
            filled.left[heading].append(result.student.name)
    for place, person in enumerate(book.people):
        for n in book.identity:
            person.row[n] = str(as_text(person.row[n])) if len(person.row[n]) > 1 else person.row[n]
        if not claims[place]:
            filled.left["No submission found"].append(person.name)
        elif len(claims[place]) > 1:
            names = ", ".join(result.student.name for result in claims[place])
            filled.left["Matches several submissions"].append(f"{person.name}: {names}")
        elif (entry := _entry(book, claims[place][0], lessons)) is None:
            filled.left["No score to enter"].append(person.name)
        else:
            old = person.row[book.column].strip()
            changed += bool(old) and _number(old) != _number(entry)
            person.row[book.column] = entry
            entered += 1
    filled.text = "\ufeff" * book.bom + as_csv(book.rows, book.delimiter)
    filled.summary = (
        f'{entered} of {len(book.people)} rows of "{book.title}" filled in'
        + f", for {', '.join(lessons)}"
        + (f", out of {book.out_of}" if _number(book.out_of) else ", in the course's own points")
        + (f"; {changed} had another grade before" if changed else "")
    )
    return filled


def _matches(book: Gradebook, student: Student) -> list[int]:
    """An id decides, where there is one: a name may be somebody else's too."""
    key = _key(student.name)
    return [
        place
        for place, person in enumerate(book.people)
        if (person.id == student.id if student.id else key in person.aliases)
    ]


def _entry(book: Gradebook, result: Result, lessons: list[str]) -> str | None:
    grades = [grade for grade in result.grades if grade.lesson in lessons and grade.marks]
    if len(grades) < len(lessons):
        return None
    score = sum(grade.score or 0 for grade in grades)
    most = sum(grade.max_score or 0 for grade in grades)
    entry = f"{round(score * (_number(book.out_of) or most) / most, 2):g}"
    decimal_comma = "," in book.out_of or (book.delimiter == ";" and "." not in book.out_of)
    return entry.replace(".", ",") if decimal_comma else entry
