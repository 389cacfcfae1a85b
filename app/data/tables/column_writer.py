"""Writes finished columns one after another into a file, which is mapped once they are all there."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, ColumnType, DateOrder, Spelling

_MIN_MAPPED_BYTES = 16 << 20
_ALIGNMENT = 8
_DTYPES = {"number": np.float64, "date": np.float64, "category": np.int32, "text": np.int64}


class WrittenColumn(NamedTuple):
    """Describes a column whose arrays are stretches of the file."""

    name: str
    type: ColumnType
    values: slice
    blob: slice | None = None
    labels: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    spelling: Spelling = Spelling()
    offsets: slice | None = None


class ColumnWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, parts: Iterable[NDArray[Any] | bytes]) -> slice:
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        start = self._file.tell()
        for part in parts:
            self._file.write(part if isinstance(part, bytes) else np.ascontiguousarray(part).data)
        return slice(start, self._file.tell())

    def floats(self, span: slice) -> NDArray[np.float64]:
        """Returns the numbers or dates that were put there."""
        self._file.flush()
        return np.fromfile(self._file.name, np.float64, (span.stop - span.start) // 8, offset=span.start)

    def columns(self, written: Sequence[WrittenColumn]) -> list[Column]:
        self._file.flush()
        path, large = Path(self._file.name), self._file.tell() >= _MIN_MAPPED_BYTES
        stored = np.memmap(path, np.uint8, "r") if large else np.fromfile(path, np.uint8)
        return [_column(stored, each) for each in written]


def _column(stored: NDArray[np.uint8], written: WrittenColumn) -> Column:
    name, kind, span, blob, labels, date_order, spelling, offsets = written
    values = stored[span].view(_DTYPES[kind])
    if blob is not None:
        return Column(name, kind, values.reshape(-1, 2), blob=stored[blob], spelling=spelling)
    zones = None if offsets is None else stored[offsets].view(np.float64)
    return Column(name, kind, values, labels, date_order=date_order, spelling=spelling, offsets=zones)
