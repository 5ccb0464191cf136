"""Join parts into working functions, each calling the chosen version of every earlier part."""

import inspect
import linecache
import symtable
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from course_lib import reference
from course_lib.syllabus import LESSON_OF

Function = Callable[..., Any]


def earlier_than(name: str) -> list[str]:
    """List the exercises before this one: the parts that it may call."""
    names = list(LESSON_OF)
    return names[: names.index(name)]


def outside_names(source: str) -> set[str]:
    """Find the names that the source reads, and does not define."""
    module = symtable.symtable(source, "<part>", "exec")
    used = {symbol.get_name() for symbol in module.get_symbols() if symbol.is_referenced()}
    scopes = list(module.get_children())
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        used |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return used - {s.get_name() for s in module.get_symbols() if s.is_assigned() or s.is_imported()}


def calls(name: str, source: str | None) -> set[str]:
    """Find the parts that one part calls. With no source, it is the course's version."""
    source = source or inspect.getsource(getattr(reference, name))
    return outside_names(source).intersection(earlier_than(name))


def build(name: str, source: str | None, parts: Mapping[str, Function]) -> Function:
    """Make one function, in which the names of other parts mean the ones given here.

    Each part has globals of its own, so two parts' helpers cannot clash.
    """
    if source is None:
        original = getattr(reference, name)
        function = FunctionType(original.__code__, {**vars(reference), **parts}, name)
        function.__annotations__ = original.__annotations__
        return function
    filename = f"parts/{name}.py"
    # Tracebacks then quote this very source, wherever it came from.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace: dict[str, Any] = {"__name__": f"parts.{name}", **parts}
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]


def build_alone(name: str, source: str) -> Function:
    """Make one part on top of the course's other parts, so that any fault in it is its own."""
    return build(name, source, {part: getattr(reference, part) for part in earlier_than(name)})


def link(
    names: tuple[str, ...],
    source_of: Callable[[str], str | None],
    swaps: Mapping[str, Function],
) -> tuple[dict[str, Function], dict[str, str]]:
    """Build the named parts and all that they call. Return them, and who wrote each.

    The author is "yours", "missing" (no source, so the course's version), "swapped", or
    "bypassed": the learner's version never calls a part that is being swapped, so the course's
    stands in. Otherwise the experiment would change nothing, and look like a finding.
    """
    functions = dict(swaps)
    authors = dict.fromkeys(swaps, "swapped")
    reaches = {name: {name} for name in swaps}  # the swaps that take effect in each part

    def swaps_reached(name: str, source: str | None) -> set[str]:
        return set().union(*(reaches[visit(part)] for part in calls(name, source)))

    def visit(name: str) -> str:
        if name not in functions:
            source = source_of(name)
            authors[name] = "missing" if source is None else "yours"
            if source and swaps and not _meant_to_reach(name, swaps) <= swaps_reached(name, source):
                source, authors[name] = None, "bypassed"
            reaches[name] = swaps_reached(name, source)
            functions[name] = build(name, source, {p: functions[p] for p in calls(name, source)})
        return name

    for name in names:
        visit(name)
    return functions, {name: authors[name] for name in LESSON_OF if name in authors}


def _meant_to_reach(name: str, swaps: Mapping[str, Function]) -> set[str]:
    """Find the swaps that take effect when the course's version of a part is called."""
    if name in swaps:
        return {name}
    return set().union(*(_meant_to_reach(part, swaps) for part in calls(name, None)))
