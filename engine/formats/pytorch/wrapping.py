"""Breaks long statements at their brackets, as formatters do. No generated string holds a bracket."""

from collections.abc import Iterator
from itertools import pairwise

WIDTH = 110
_MAX_LISTED = 12  # More items than this share their lines.


def wrapped(line: str) -> list[str]:
    code = line.lstrip()
    if len(line) <= WIDTH or not (groups := list(_groups(code))):
        return [line]
    start, end = max(groups, key=lambda group: group[1] - group[0])
    margin, inner = line[: -len(code)], code[start + 1 : end]
    if not inner:
        return [line]
    indent = f"{margin}    "
    parts = _parts(inner, WIDTH - len(indent))
    middle = [each for part in parts for each in wrapped(indent + part)]
    return [margin + code[: start + 1], *middle, margin + code[end:]]


def _parts(inner: str, room: int) -> list[str]:
    if len(inner) <= room:
        return [inner]
    if len(clauses := _split(inner, " for ")) > 1:
        return clauses
    if len(items := _split(inner, ", ")) == 1:
        return items
    lines: list[str] = []
    for item in (each.removeprefix(", ") + "," for each in items):
        if len(items) > _MAX_LISTED and lines and len(lines[-1]) + len(item) < room:
            lines[-1] += f" {item}"
        else:
            lines.append(item)
    return lines


def _split(code: str, mark: str) -> list[str]:
    """Splits code before each `mark` that is outside all brackets."""
    cuts = [place for place, depth in _depths(code) if not depth and code.startswith(mark, place)]
    return [code[start:end].strip() for start, end in pairwise([0, *cuts, len(code)])]


def _groups(code: str) -> Iterator[tuple[int, int]]:
    """Returns where each outermost pair of brackets stands."""
    places = [place for place, depth in _depths(code) if not depth and code[place] in "()[]"]
    return zip(places[::2], places[1::2], strict=True)


def _depths(code: str) -> Iterator[tuple[int, int]]:
    """Yields how many brackets are around each place."""
    depth = 0
    for place, letter in enumerate(code):
        depth -= letter in ")]"
        yield place, depth
        depth += letter in "(["
