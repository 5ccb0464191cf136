"""An exercise's cell: the right answer, or a stub in its place."""

import ast
import inspect

from course_lib.checking import Exercise
from course_lib.errors import CourseError

STUB = ["# Replace the next line with your code.", "raise NotImplementedError"]


def answer_cell(exercise: Exercise, solved: bool) -> str:
    """Keep the signatures and docstrings. The body of the function, or of each method, is work."""
    source = inspect.getsource(exercise.oracle)
    lines, definition = source.splitlines(), ast.parse(source).body[0]
    assert isinstance(definition, ast.FunctionDef | ast.ClassDef)
    if not ast.get_docstring(definition):
        raise CourseError(f"{exercise.name} needs a docstring, to tell the learner what to write.")
    members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
    for function in reversed([m for m in members if isinstance(m, ast.FunctionDef)]):
        first = function.body[0]
        indent = lines[first.lineno - 1][: first.col_offset]
        if indent.strip():
            raise CourseError(f"In {exercise.name}, start {function.name}'s body on a new line.")
        start = (first.end_lineno or 0) if ast.get_docstring(function) else first.lineno - 1
        while lines[start - 1].lstrip().startswith("#"):  # a comment may give the answer away
            start -= 1
        body = slice(start, function.end_lineno)
        marked = [f"{indent}### BEGIN SOLUTION", *lines[body], f"{indent}### END SOLUTION"]
        lines[body] = marked if solved else [indent + line for line in STUB]
    return "\n".join(lines)
