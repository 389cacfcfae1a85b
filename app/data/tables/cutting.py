"""Cuts a piece of delimited text into columns all at once, as `csv` would cut it row by row."""

from typing import NamedTuple

import numpy as np

from app.data.cell_arrays import Bytes, CellArray, Flags, Places, gather, starts_of
from app.data.tables.dialect import Dialect
from app.data.tables.notation import NO_SEPARATOR, SPACES

_NEWLINE = ord("\n")
_SPACES = [each for each in map(chr, range(0x3001)) if each.isspace()]
_MAX_PADDING = 200


class Grid(NamedTuple):
    columns: list[CellArray]
    """The cells are trimmed, and a line end in one is a line feed."""
    heights: Places
    """Each row has so many lines."""
    held: Places
    """Each row has so many separators inside cells of several lines."""


def cut(text: str, dialect: Dialect) -> Grid | None:
    """Returns the text's cells, or None if it has anything irregular, such as ragged rows or stray quotes."""
    separator = "\n" if dialect.separator == NO_SEPARATOR else dialect.separator
    is_escaped = dialect.quoting == "backslash" and "\\" in text
    if separator == SPACES or not separator.isascii() or is_escaped or "\0" in text:
        return None
    data = _with_line_feeds(text.encode(errors="backslashreplace"))
    ends = (data == ord(separator)) | (data == _NEWLINE)
    if quote := ord(dialect.quote) if dialect.quote and dialect.quote in text else 0:
        if not (unquoted := _outside_quotes(data, ends, quote)):
            return None
        data, ends = unquoted
    stops = np.flatnonzero(ends)
    ends_row = data.take(stops) == _NEWLINE
    width, rows = int(ends_row.argmax()) + 1, np.count_nonzero(ends_row)
    if rows * width != len(stops) or not ends_row[width - 1 :: width].all():
        return None
    starts, heights, held = starts_of(stops), np.ones(rows, np.intp), np.zeros(rows, np.intp)
    if quote:
        if len(tall := stops.searchsorted(np.flatnonzero((data == _NEWLINE) > ends))):
            holding = stops.searchsorted(np.flatnonzero((data == ord(separator)) > ends))
            heights += np.bincount(tall // width, minlength=rows)
            held += np.bincount(holding[np.isin(holding, tall)] // width, minlength=rows)
        is_quoted = data.take(starts) == quote
        starts += is_quoted
        stops -= is_quoted
    if not _trim(starts, stops, _spaces_in(data, text) > ends):
        return None
    return Grid(gather(data, starts.reshape(rows, width), stops.reshape(rows, width)), heights, held)


def _with_line_feeds(text: bytes) -> Bytes:
    """Returns the text with a line feed at the end of every line, the last one too."""
    if b"\r" in text:
        data = np.frombuffer(text, np.uint8)
        is_lone = ((data[:-1] == ord("\r")) > (data[1:] == _NEWLINE)).any() or text.endswith(b"\r")
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if is_lone else text.replace(b"\r", b"")
    return np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)


def _outside_quotes(data: Bytes, ends: Flags, quote: int) -> tuple[Bytes, Flags] | None:
    """Returns the text with doubled quotes single and where its cells end, or None for a stray quote."""
    quotes = np.flatnonzero(data == quote)
    if len(quotes) % 2:
        return None
    # A doubled quote closes the cell and opens it again. Before the first byte comes the last, a line feed.
    before, after = quotes[::2] - 1, quotes[1::2] + 1
    if not all((ends.take(places) | (data.take(places) == quote)).all() for places in (before, after)):
        return None
    is_outside = np.arange(len(quotes) + 1) % 2 == 0
    ends = ends & is_outside.repeat(np.diff(quotes, prepend=0, append=len(data)))
    doubled = after[data.take(after) == quote]
    return (np.delete(data, doubled), np.delete(ends, doubled)) if len(doubled) else (data, ends)


def _spaces_in(data: Bytes, text: str) -> Flags:
    """Returns which bytes belong to what `str.strip` removes."""
    found = np.zeros(len(data), bool)
    for space in (each.encode() for each in _SPACES if each in text or each == "\n"):
        count = len(data) - len(space) + 1
        begins = data[:count] == space[0]
        for at in range(1, len(space)):
            begins &= data[at : at + count] == space[at]
        for at in range(len(space)):
            found[at : at + count] |= begins
    return found


def _trim(starts: Places, stops: Places, is_space: Flags) -> bool:
    """Moves the cells' edges past their spaces, and returns whether none had too many for that."""
    for edges, step, inside in ((starts, 1, 0), (stops, -1, -1)) if is_space.any() else ():
        padded = np.flatnonzero(is_space.take(edges + inside))
        for _ in range(_MAX_PADDING):
            if not len(padded := padded[starts[padded] < stops[padded]]):
                break
            edges[padded] += step
            padded = padded[is_space.take(edges[padded] + inside)]
        else:
            return False
    return True
