"""Finds how far a workbook's sheets reach, without loading them.

python-calamine holds a sheet as one rectangle, which a single far-off cell can make larger than the memory.
"""

import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

from python_calamine import PasswordError

from app.data.tables import xlsx
from app.data.tables.compound_file import read_stream
from app.limits import EMPTY_CELLS

MAX_CELLS = 20_000_000
"""An xlsx sheet, and a sparse sheet of any format, may have this many cells."""

_MAX_SPARSITY = 50
_BYTES_PER_CELL = 32
_XLSX_TAG = re.compile(
    rb"""<(?:\w+:)?(?:(row)|c)(?=[\s/>])(?:[^>]*?\sr\s*=\s*["']([A-Za-z]*)([0-9]{1,12}))?"""
    rb"""[^>]*+(?:(?<!/)>\s*+(?=(<)[^/]))?"""
)
_ODS_CELLS = {"table:table-cell", "table:covered-table-cell"}
_ODS_VALUES = {"table:formula", "office:value", "office:value-type"} | {
    f"office:{kind}-value" for kind in ("string", "date", "time", "boolean")
}
_XLSB_ROW, _XLSB_END = 0x00, 0x92
_XLSB_VALUES = range(0x02, 0x0C)
_XLS_START, _XLS_END, _XLS_PASSWORD, _XLS_NUMBERS = 0x809, 0x0A, 0x2F, 0xBD
_XLS_VALUES = {0x06, 0xD6, 0xFD, 0x203, 0x204, 0x205, 0x27E}


@dataclass
class Extent:
    """Describes the rectangle from A1 that holds every value."""

    rows: int = 0
    columns: int = 0
    stored: int = 0
    """Counts the values that the file spells out."""
    occupied: int = 0
    """Counts the cells of the rows and columns that hold a value."""
    copied_bytes: int = 0
    """Counts the bytes of text that repeated values come to."""

    @classmethod
    def of(cls, cells: Iterable[tuple[int, int]]) -> "Extent":
        """Returns the extent of values whose rows and columns are given, counted from 0."""
        rows, columns, stored = set(), set(), 0
        for row, column in cells:
            rows.add(row)
            columns.add(column)
            stored += 1
        return cls(max(rows, default=-1) + 1, max(columns, default=-1) + 1, stored, len(rows) * len(columns))

    @property
    def cells(self) -> int:
        return self.rows * self.columns + self.copied_bytes // _BYTES_PER_CELL

    @property
    def needed_cells(self) -> int:
        """Returns how many cells the values account for, as a full table or as a sparse one."""
        return 2 * max(self.stored, min(self.occupied, _MAX_SPARSITY * self.stored, MAX_CELLS // 2))

    @property
    def corner(self) -> str:
        return f"{xlsx.column_letters(self.columns)}{self.rows}"


def are_too_sparse(extents: Iterable[Extent]) -> bool:
    """Returns whether the sheets together would take memory out of all proportion to what they hold."""
    return sum(max(extent.cells - extent.needed_cells, 0) for extent in extents) > EMPTY_CELLS.maximum


def xlsb_extents(path: Path) -> list[Extent]:
    with zipfile.ZipFile(path) as archive:
        parts = (name for name in archive.namelist() if re.search(r"sheets/[^/]+\.bin$", name, re.IGNORECASE))
        return [Extent.of(_xlsb_cells(archive.read(name))) for name in parts if "binaryIndex" not in name]


def xls_extents(path: Path) -> list[Extent]:
    stream = read_stream(path.read_bytes(), ("Workbook", "Book"))
    records = _xls_records(stream)
    return [Extent.of(_xls_cells(stream, records)) for kind, _, _ in records if kind == _XLS_START]


def ods_extents(path: Path) -> list[Extent]:
    scanner, parser = _OdsScanner(), expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler = scanner.start, scanner.text
    parser.buffer_text = True
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise PasswordError
        parser.ParseFile(content)
    scanner.end_row()
    return scanner.extents


def xlsx_cells(content: bytes) -> Iterator[tuple[int, int]]:
    """Yields each value's row and column. A sheet's own `dimension` may be wrong, so it is not used."""
    row = column = 0
    for is_row, letters, digits, has_value in map(re.Match.groups, _XLSX_TAG.finditer(content)):
        if is_row:
            row, column = int(digits) if digits else row + 1, 0
            continue
        column = xlsx.column_number(letters.decode()) if letters else column + 1
        if has_value:
            yield (int(digits) if digits else row) - 1, column - 1


def _xlsb_cells(part: bytes) -> Iterator[tuple[int, int]]:
    at = row = 0
    while at < len(part):
        kind, at = _varint(part, at)
        size, at = _varint(part, at)
        if kind == _XLSB_END:
            return
        if kind == _XLSB_ROW:
            (row,) = struct.unpack_from("<I", part, at)
        elif kind in _XLSB_VALUES:
            yield row, struct.unpack_from("<I", part, at)[0]
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns a number of up to four bytes, seven bits in each, and the place after it."""
    value = shift = 0
    while (byte := data[at]) >= 0x80 and shift < 21:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
    return value | (byte & 0x7F) << shift, at + 1


def _xls_records(stream: bytes) -> Iterator[tuple[int, int, int]]:
    """Yields each record's kind, start and size. What follows a password is encrypted."""
    at = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        if kind == _XLS_PASSWORD:
            return
        yield kind, at + 4, size
        at += 4 + size


def _xls_cells(stream: bytes, records: Iterator[tuple[int, int, int]]) -> Iterator[tuple[int, int]]:
    """Yields each value's row and column up to the end of the sheet, which a chart's end is not."""
    depth = 1
    for kind, at, size in records:
        if kind in _XLS_VALUES:
            yield struct.unpack_from("<HH", stream, at)
        elif kind == _XLS_NUMBERS:
            row, first = struct.unpack_from("<HH", stream, at)
            yield from ((row, first + index) for index in range(size // 6 - 1))
        elif not (depth := depth + (kind == _XLS_START) - (kind == _XLS_END)):
            return


class _OdsScanner:
    """Follows the rows and cells of `content.xml`, each of which may stand for many."""

    def __init__(self) -> None:
        self.extents = [Extent()]
        self._row = self._column = self._row_repeats = self._copies = self._used_rows = 0
        self._used_columns: set[int] = set()
        self._runs: list[tuple[int, int]] = []
        """Holds the last column of each of the row's values, and how often it stands there."""

    def start(self, name: str, attributes: dict[str, str]) -> None:
        if name in _ODS_CELLS:
            stated = attributes.get("table:number-columns-repeated")
            repeats = max(int(stated), 1) if stated else 1
            self._column += repeats
            self._copies = repeats * self._row_repeats - 1
            if not _ODS_VALUES.isdisjoint(attributes):
                self._runs.append((self._column, repeats))
                if self._copies:
                    self.text(attributes.get("office:string-value", "") + attributes.get("table:formula", ""))
        elif name == "table:table-row":
            self.end_row()
            self._row_repeats = max(int(attributes.get("table:number-rows-repeated", 1)), 1)
            self._row, self._column, self._copies = self._row + self._row_repeats, 0, 0
        elif name == "text:s":
            self.extents[-1].copied_bytes += max(int(attributes.get("text:c", 1)), 0) * (self._copies + 1)
        elif name == "table:table":
            self.end_row()
            self.extents.append(Extent())
            self._row, self._used_rows, self._used_columns = 0, 0, set()

    def text(self, text: str) -> None:
        if self._copies:
            self.extents[-1].copied_bytes += len(text.strip()) * self._copies

    def end_row(self) -> None:
        if not self._runs:
            return
        extent = self.extents[-1]
        extent.rows, extent.columns = self._row, max(extent.columns, self._runs[-1][0])
        for last, repeats in self._runs:
            if repeats == 1:
                self._used_columns.add(last)
            else:
                self._used_columns.update(range(last - repeats + 1, min(last, xlsx.MAX_COLUMNS) + 1))
            extent.stored += min(repeats, _MAX_SPARSITY)
        self._used_rows += self._row_repeats
        extent.occupied = self._used_rows * len(self._used_columns)
        self._runs.clear()
