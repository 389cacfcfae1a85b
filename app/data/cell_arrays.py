"""Holds a column's cells in an array, so that work on them need not go cell by cell."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

CellArray = NDArray[Any]
"""Cells are UTF-8 with no NUL. Short ones are padded to whole words, as `S8` or `S16`. Others are `bytes`."""
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Places = NDArray[np.intp]

MAX_PADDED = 64
WORD = 8

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Distinct(NamedTuple):
    """Holds the different texts in the order that they first come, and each cell's index among them."""

    texts: list[str]
    codes: NDArray[Any]

    def counts(self) -> dict[str, int]:
        return dict(zip(self.texts, np.bincount(self.codes).tolist(), strict=True))

    def spread(self, read: Callable[[str], Any], dtype: DTypeLike) -> NDArray[Any]:
        """Returns for each cell what `read` makes of its text, which is read only once."""
        return np.fromiter(map(read, self.texts), dtype, len(self.texts)).take(self.codes)


def gather(data: Bytes, starts: Places, stops: Places) -> list[CellArray]:
    """Returns the columns whose cells lie between these places, which have the shape (rows, columns)."""
    starts, lengths = starts.T, np.subtract(stops.T, starts.T, order="C")
    widths = -(-lengths.max(axis=1, initial=1) // WORD) * WORD
    padded = np.concatenate([data, np.zeros(MAX_PADDED, np.uint8)])
    columns: dict[int, CellArray] = {}
    for width in set(widths[widths <= MAX_PADDED].tolist()):
        alike = np.flatnonzero(widths == width)
        everywhere = np.ndarray(len(data) + 1, f"S{width}", padded, strides=(1,))
        cells = everywhere[np.ascontiguousarray(starts[alike])]
        words = cells.view(np.uint64)
        words &= _masks(width).take(lengths[alike], axis=0).reshape(words.shape)
        columns.update(zip(alike.tolist(), cells, strict=True))
    text = data.tobytes() if len(columns) < len(widths) else b""
    for index in np.flatnonzero(widths > MAX_PADDED).tolist():
        spans = zip(starts[index].tolist(), stops[:, index].tolist(), strict=True)
        columns[index] = np.array([text[start:stop] for start, stop in spans], object)
    return [columns[index] for index in range(len(widths))]


@cache
def _masks(width: int) -> NDArray[np.uint64]:
    """Returns for each length the words that keep so many bytes."""
    return (np.tri(width + 1, width, -1, np.uint8) * np.uint8(255)).view(np.uint64)


def starts_of(stops: Places) -> Places:
    """Returns where cells start, if one byte lies between each and the next."""
    starts = np.zeros_like(stops)
    np.add(stops[:-1], 1, out=starts[1:])
    return starts


def split_cells(text: str, width: int) -> list[CellArray]:
    """Returns the columns of a text that has a NUL after each cell, row by row."""
    data = np.frombuffer(text.encode(errors="backslashreplace"), np.uint8)
    stops = np.flatnonzero(data == 0)
    return gather(data, starts_of(stops).reshape(-1, width), stops.reshape(-1, width))


def cell_array(texts: Iterable[str]) -> CellArray:
    return split_cells("\0".join([*texts, ""]), 1)[0]


def texts_of(cells: CellArray) -> list[str]:
    return list(map(bytes.decode, cells.tolist()))


def byte_rows(cells: CellArray) -> Bytes:
    """Returns padded cells as a row of bytes each."""
    return cells.view(np.uint8).reshape(len(cells), cells.itemsize)


def are_numbers(cells: CellArray) -> bool:
    """Returns whether cells are floats and not text, as a format that stores numbers may give them."""
    return cells.dtype.kind == "f"


def is_padded(cells: CellArray) -> bool:
    return cells.dtype.kind == "S"


def lengths_of(cells: CellArray) -> Places:
    return (
        np.strings.str_len(cells) if is_padded(cells) else np.fromiter(map(len, cells), np.intp, len(cells))
    )


def joined(cells: CellArray) -> bytes:
    """Returns the cells' bytes with nothing between them."""
    return cells.tobytes().translate(None, b"\0") if is_padded(cells) else b"".join(cells.tolist())


def concatenated(parts: Sequence[CellArray]) -> CellArray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def distinct(cells: CellArray) -> Distinct:
    if not is_padded(cells):
        index: dict[bytes, int] = {}
        codes = np.array([index.setdefault(cell, len(index)) for cell in cells.tolist()], np.intp)
        return Distinct(list(map(bytes.decode, index)), codes)
    equals = _first_equals(cells.view(np.uint64).reshape(len(cells), cells.itemsize // WORD))
    firsts = np.flatnonzero(equals == np.arange(len(cells)))
    ranks = np.empty(len(cells), np.intp)
    ranks[firsts] = np.arange(len(firsts))
    return Distinct(texts_of(cells[firsts]), ranks.take(equals))


def _first_equals(words: NDArray[np.uint64], salt: int = 0) -> Places:
    """Returns for each row the first that equals it. Rows that lose their slot in the table try again."""
    hashes, bits = np.full(len(words), salt, np.uint64), len(words).bit_length()
    for word in words.T:
        hashes += word
        hashes *= _ODD_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    hashes *= _ODD_MULTIPLIER
    slots = (hashes >> np.uint64(63 - bits)).view(np.int64)
    table = np.full(2 << bits, len(words), np.intp)
    np.minimum.at(table, slots, np.arange(len(words)))
    equals = table.take(slots)
    if (differs := words.take(equals, axis=0) != words).any():
        lost = np.flatnonzero(differs.any(axis=1))
        equals[lost] = lost[_first_equals(words[lost], salt + 1)]
    return equals


def rewritten(cells: CellArray, rewrite: Callable[[str], str]) -> CellArray:
    """Returns the cells with each different one rewritten."""
    texts, codes = distinct(cells)
    new = list(map(rewrite, texts))
    return cells if new == texts else cell_array(new)[codes]
