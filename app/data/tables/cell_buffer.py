"""Keeps cells on the disk, so that a column can be read several times however large the table is."""

import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import IO

from app.data.spelling import missing_test
from app.data.tables.table import RowBatch, Table
from app.data.tables.workbooks import Workbook

_MAX_COUNTED = 10_000
_CHUNK_BYTES = 1 << 18
_MAX_SHAPES = 30_000
_LEADING_ZERO = b"\xff"  # UTF-8 never has this byte.
_SHAPE = bytes.maketrans(b"0123456789" + _LEADING_ZERO, b"1111111111" + b"0")


class CellBuffer:
    """Stores one table's cleaned cells. Each block of a column is its cells, with a NUL after each."""

    def __init__(self, table: Table, file: IO[bytes]) -> None:
        self.table = table
        self.rows = 0
        self._file = file
        self._index = {name: index for index, name in enumerate(table.names)}
        self.lines: list[Sequence[int]] = []
        self._offsets = array("q", [0])

    def add(self, batch: RowBatch) -> None:
        self.lines.append(batch.lines)
        self.rows += len(batch.lines)
        for name, cells in zip(self.table.names, batch.cells, strict=True):
            self._offsets.append(self._offsets[-1] + self._file.write(self._packed(name, cells)))

    def _packed(self, name: str, cells: list[str]) -> bytes:
        if is_listed := missing_test(self.table.source.options.missing_marks(name)):
            blanked = dict.fromkeys(filter(is_listed, set(cells)), "")
            cells = list(map(blanked.get, cells, cells))
        text = "\0".join(cells) + "\0"
        if text.count("\0") > len(cells):
            self.table.source.report.warn(f"NUL characters were removed from `{name}`.")
            text = "".join(cell.replace("\0", "").strip() + "\0" for cell in cells)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii():
            text = unicodedata.normalize("NFC", text.replace("\u00a0", " "))
        return text.encode(errors="backslashreplace")

    def chunks(self, name: str) -> Iterator[bytes]:
        chunk = bytearray()
        for at in range(self._index[name], len(self._offsets) - 1, len(self._index)):
            self._file.seek(self._offsets[at])
            chunk += self._file.read(self._offsets[at + 1] - self._offsets[at])
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
        if chunk:
            yield bytes(chunk)

    def is_blank(self, name: str) -> bool:
        return not any(chunk.strip(b"\0") for chunk in self.chunks(name))

    def line_of(self, row: int) -> int:
        for lines in self.lines:
            if row < len(lines):
                break
            row -= len(lines)
        return lines[row]


class Cells:
    """Reads one column through all the files."""

    def __init__(self, name: str, buffers: Sequence[CellBuffer]) -> None:
        self.name = name
        self.rows = sum(buffer.rows for buffer in buffers)
        self.is_from_workbook = all(isinstance(buffer.table.source, Workbook) for buffer in buffers)
        self._buffers = buffers

    def chunks(self) -> Iterator[bytes]:
        return (chunk for buffer in self._buffers for chunk in buffer.chunks(self.name))

    def batches(self) -> Iterator[list[str]]:
        return map(texts_of, self.chunks())

    @cached_property
    def counts(self) -> Counter[str]:
        """Returns how often each cell comes. Counting stops once there are too many for a guessed type."""
        return _counted(self.batches(), _MAX_COUNTED)

    def count_up_to(self, maximum: int) -> None:
        """Counts on, until there are more different cells than `maximum`."""
        if _MAX_COUNTED < len(self.counts) <= maximum and self.counts.total() < self.rows:
            self.counts = _counted(self.batches(), maximum)

    @cached_property
    def shapes(self) -> Counter[str]:
        """Counts the cells' shapes, in which each digit but a leading 0 is a 1. Numbers have few shapes."""
        return _counted(map(_shapes_of, self.chunks()), _MAX_SHAPES)

    def forget(self) -> None:
        """Frees the counts, which over many columns would fill the memory."""
        for cached in ("counts", "shapes"):
            vars(self).pop(cached, None)

    def where(self, text: str) -> str:
        """Describes the first cell that has this text, for a message."""
        return self._first(text, texts_of)

    def where_shape(self, shape: str) -> str:
        return self._first(shape, _shapes_of)

    def _first(self, wanted: str, split: Callable[[bytes], list[str]]) -> str:
        for buffer in self._buffers:
            row = 0
            for chunk in buffer.chunks(self.name):
                if wanted in (found := split(chunk)):
                    index = found.index(wanted)
                    place = buffer.table.source.place(buffer.line_of(row + index))
                    return f"{place} has `{texts_of(chunk)[index][:60]}`"
                row += len(found)
        raise LookupError(wanted)


def texts_of(chunk: bytes) -> list[str]:
    return chunk[:-1].decode().split("\0")


def _shapes_of(chunk: bytes) -> list[str]:
    marked = b"\0" + chunk
    for before in (b"\0", b"\0-", b"\0+", b"\0(", b"$", "€".encode(), "£".encode(), "−".encode()):
        if before[-1] in marked:
            marked = marked.replace(before + b"0", before + _LEADING_ZERO)
    return texts_of(marked[1:].translate(_SHAPE))


def _counted(batches: Iterable[list[str]], maximum: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    for batch in batches:
        counts.update(batch)
        if len(counts) > maximum:
            break
    return counts
