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


def cut(text: str, dialect: Dialect) -> Grid | None:
    """Returns the text's cells, or None if it has anything irregular, such as ragged rows or stray quotes."""
    separator = "\n" if dialect.separator == NO_SEPARATOR else dialect.separator
    is_escaped = dialect.quoting == "backslash" and "\\" in text
    if separator == SPACES or not separator.isascii() or is_escaped or "\0" in text:
        return None
    data = _with_line_feeds(text.encode(errors="backslashreplace"))
    ends = (data == ord(separator)) | (data == _NEWLINE)
    if (quote := dialect.quote) and quote in text:
        if not (unquoted := _unquoted(data, ends, ord(quote))):
            return None
        data, ends = unquoted
    stops = np.flatnonzero(ends)
    ends_row = data.take(stops) == _NEWLINE
    width, rows = int(ends_row.argmax()) + 1, np.count_nonzero(ends_row)
    if rows * width != len(stops) or not ends_row[width - 1 :: width].all():
        return None
    heights = np.ones(rows, np.intp)
    if len(inner := np.flatnonzero((data == _NEWLINE) > ends)):
        heights += np.bincount(stops[width - 1 :: width].searchsorted(inner), minlength=rows)
    starts = starts_of(stops)
    if not _trim(starts, stops, _spaces_in(data, text) > ends):
        return None
    return Grid(gather(data, starts.reshape(rows, width), stops.reshape(rows, width)), heights)


def _with_line_feeds(text: bytes) -> Bytes:
    """Returns the text with a line feed at the end of every line, the last one too."""
    if b"\r" in text:
        data = np.frombuffer(text, np.uint8)
        is_lone = ((data[:-1] == ord("\r")) > (data[1:] == _NEWLINE)).any() or text.endswith(b"\r")
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if is_lone else text.replace(b"\r", b"")
    return np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)


def _unquoted(data: Bytes, ends: Flags, quote: int) -> tuple[Bytes, Flags] | None:
    """Returns the text without its quoting and where its cells really end, or None for a stray quote."""
    kept = data != quote
    quotes = np.flatnonzero(~kept)
    if len(quotes) % 2:
        return None
    # A doubled quote closes the cell and opens it again. Before the first byte comes the last, a line feed.
    opening, closing = quotes[::2], quotes[1::2]
    is_doubled = data.take(closing + 1) == quote
    if not (ends.take(closing + 1) | is_doubled).all() or not (ends | ~kept).take(opening - 1).all():
        return None
    kept[closing[is_doubled]] = True
    is_outside = np.arange(len(quotes) + 1) % 2 == 0
    return data[kept], (ends & is_outside.repeat(np.diff(quotes, prepend=0, append=len(data))))[kept]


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
