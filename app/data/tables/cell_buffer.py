"""Keeps cells on the disk, so that a column can be read several times however large the table is."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import IO, TypeVar

import numpy as np

from app.common.threads import map_ahead
from app.data.cell_arrays import (
    CellArray,
    Distinct,
    are_numbers,
    cell_array,
    concatenated,
    distinct,
    is_padded,
    rewritten,
)
from app.data.dataset import Floats, ValueType
from app.data.shapes import shapes_of
from app.data.spelling import clean, missing_numbers, missing_test
from app.data.tables.table import RowBatch, Table
from app.data.tables.workbooks import Workbook

T = TypeVar("T")

_MAX_COUNTED = 10_000
_CHUNK_BYTES = 1 << 20
_MAX_SHAPES = 30_000
_MAX_KEPT_SHAPES = 1000
# Below U+0300 the only character that `clean` changes inside a cell is the no-break space.
_FIRST_COMBINING_BYTE, _NO_BREAK_SPACE = 0xCC, "\u00a0".encode()


class CellBuffer:
    """Stores one table's cleaned cells. Those that are neither numbers nor padded get a NUL between them."""

    def __init__(self, table: Table, file: IO[bytes]) -> None:
        self.table = table
        self.rows = 0
        self._file = file
        self._index = {name: index for index, name in enumerate(table.names)}
        self.lines: list[Sequence[int]] = []
        self._offsets = array("q", [0])
        self._widths = bytearray()
        self.number_columns: set[str] = set()
        """Names the columns that the file stores as numbers."""

    def add(self, batch: RowBatch) -> None:
        self.lines.append(batch.lines)
        self.rows += len(batch.lines)
        for name, cells in zip(self.table.names, batch.cells, strict=True):
            marks = self.table.source.options.missing_marks(name)
            if are_numbers(cells):
                self.number_columns.add(name)
                stored = np.where(np.isin(cells, missing_numbers(marks, ".")), np.nan, cells).tobytes()
            else:
                if is_listed := missing_test(marks):
                    cells = rewritten(cells, partial(_blanked, is_listed))
                if _may_be_unclean(stored := _stored(cells)):
                    stored = _stored(cells := rewritten(cells, clean))
            self._widths.append(cells.itemsize if is_padded(cells) else 0)
            self._offsets.append(self._offsets[-1] + self._file.write(stored))

    def chunks(self, name: str) -> Iterator[CellArray]:
        """Yields a column's cells as text."""
        chunks = self.stored_chunks(name)
        return map(self._spelt, chunks) if name in self.number_columns else chunks

    def stored_chunks(self, name: str) -> Iterator[CellArray]:
        parts, size = list[CellArray](), 0
        for at in range(self._index[name], len(self._widths), len(self._index)):
            self._file.seek(self._offsets[at])
            stored, width = self._file.read(self._offsets[at + 1] - self._offsets[at]), self._widths[at]
            if name in self.number_columns:
                parts.append(np.frombuffer(stored, np.float64))
            elif width:
                parts.append(np.frombuffer(stored, f"S{width}"))
            else:
                parts.append(np.array(stored.split(b"\0"), object))
            if (size := size + len(stored)) >= _CHUNK_BYTES:
                yield concatenated(parts)
                parts, size = [], 0
        if parts:
            yield concatenated(parts)

    def _spelt(self, numbers: Floats) -> CellArray:
        values, codes = np.unique(numbers, return_inverse=True)
        return cell_array(self.table.source.spell(x) if x == x else "" for x in values.tolist())[codes]

    def value_type(self, name: str) -> ValueType | None:
        types = self.table.source.value_types
        return types[self._index[name]] if types else None

    def is_blank(self, name: str) -> bool:
        return all((chunk == b"").all() for chunk in self.chunks(name))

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
        self.are_numbers = all(name in buffer.number_columns for buffer in buffers)
        self._buffers = buffers
        self._chunk_shapes: dict[int, Distinct] = {}

    def chunks(self) -> Iterator[CellArray]:
        return (chunk for buffer in self._buffers for chunk in buffer.chunks(self.name))

    def numbers(self) -> Iterator[Floats]:
        """Yields cells that `are_numbers` as the files store them."""
        return (chunk for buffer in self._buffers for chunk in buffer.stored_chunks(self.name))

    @cached_property
    def value_type(self) -> ValueType | None:
        """Returns the type that the files declare, if all that have values in the column agree."""
        types = {buffer.value_type(self.name) for buffer in self._buffers}
        if len(types) > 1:
            types = {each.value_type(self.name) for each in self._buffers if not each.is_blank(self.name)}
        return types.pop() if len(types) == 1 else None

    def map(self, function: Callable[[CellArray], T]) -> Iterator[T]:
        """Yields what a function makes of each chunk. It is called in several threads."""
        return map_ahead(function, self.chunks())

    def map_shaped(self, function: Callable[[CellArray, Distinct], T]) -> Iterator[T]:
        """Does the same for a function that also takes the chunk's shapes."""

        def call(numbered: tuple[int, CellArray]) -> T:
            index, chunk = numbered
            shapes = self._chunk_shapes.get(index) or shapes_of(chunk)
            if len(shapes.texts) <= _MAX_KEPT_SHAPES:
                self._chunk_shapes[index] = shapes
            return function(chunk, shapes)

        return map_ahead(call, enumerate(self.chunks()))

    @cached_property
    def counts(self) -> Counter[str]:
        """Returns how often each cell comes. Counting stops once there are too many for a guessed type."""
        return self._counted(_MAX_COUNTED)

    def count_up_to(self, maximum: int) -> None:
        """Counts on, until there are more different cells than `maximum`."""
        if _MAX_COUNTED < len(self.counts) <= maximum and self.counts.total() < self.rows:
            self.counts = self._counted(maximum)

    def _counted(self, maximum: int) -> Counter[str]:
        return _summed(self.map(lambda chunk: distinct(chunk).counts()), maximum)

    @cached_property
    def shapes(self) -> Counter[str]:
        """Counts the cells' shapes, until there are too many for numbers or dates."""
        return _summed(self.map_shaped(lambda _, shapes: shapes.counts()), _MAX_SHAPES)

    def forget(self) -> None:
        """Frees the counts, which over many columns would fill the memory."""
        self._chunk_shapes.clear()
        for cached in ("counts", "shapes"):
            vars(self).pop(cached, None)

    def where(self, text: str) -> str:
        """Describes the first cell that has this text, for a message."""
        return self._first(text, distinct)

    def where_shape(self, shape: str) -> str:
        return self._first(shape, shapes_of)

    def _first(self, wanted: str, group: Callable[[CellArray], Distinct]) -> str:
        for buffer in self._buffers:
            row = 0
            for chunk in buffer.chunks(self.name):
                texts, codes = group(chunk)
                if wanted in texts:
                    index = int((codes == texts.index(wanted)).argmax())
                    place = buffer.table.source.place(buffer.line_of(row + index))
                    return f"{place} has `{chunk[index].decode()[:60]}`"
                row += len(chunk)
        raise LookupError(wanted)


def _blanked(is_listed: Callable[[str], bool], text: str) -> str:
    return "" if is_listed(text) else text


def _stored(cells: CellArray) -> bytes:
    return cells.tobytes() if is_padded(cells) else b"\0".join(cells.tolist())


def _may_be_unclean(stored: bytes) -> bool:
    if stored.isascii():
        return False
    return _NO_BREAK_SPACE in stored or bool(np.frombuffer(stored, np.uint8).max() >= _FIRST_COMBINING_BYTE)


def _summed(parts: Iterable[dict[str, int]], maximum: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part)
        if len(counts) > maximum:
            break
    return counts
