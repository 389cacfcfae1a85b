"""Writes CSV a column at a time, with no cell that a spreadsheet would run as a formula."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from app.data.dataset import SECONDS_PER_DAY, Column, Rows
from app.data.spelling import escape_formulas, quoted
from app.data.zones import offset_label

Values = Sequence[Any] | NDArray[Any]
"""A column has texts and numbers. None and NaN are missing."""
Written = list[bytes]
"""A written column has its cells as they stand in the file, in UTF-8."""

_CELLS_AT_ONCE = 1 << 17
_MIN_ROWS_AT_ONCE = 32  # A call for a column costs as much as writing dozens of its cells.
_MAX_WHOLE = 1e16  # From here on, numbers get an exponent.


class CsvStyle(NamedTuple):
    separator: str = ","
    decimal: str = "."

    def cells(self, values: Values) -> Written:
        if isinstance(values, np.ndarray) and values.dtype != object:
            return self._numbers(values)
        values = values.tolist() if isinstance(values, np.ndarray) else values
        texts = [value for value in set(values) if isinstance(value, str)]
        written: dict[Any, bytes] = dict(zip(texts, self._texts(texts), strict=True))
        if others := list(set(values).difference(texts)):
            written |= zip(others, self._numbers(np.array(others, np.float64)), strict=True)
        return list(map(written.__getitem__, values))

    def _numbers(self, values: NDArray[Any]) -> Written:
        """Returns the fewest digits that give each number back. This is several times as fast as `repr`."""
        is_whole = values == np.trunc(values)
        if is_whole.all() and np.abs(values).max(initial=0) < _MAX_WHOLE:
            listed = to_json(values.astype(np.int64).tolist())[1:-1] + b","
        else:
            listed = to_json((values + 0).tolist(), inf_nan_mode="null")[1:-1] + b","  # Adding takes -0 to 0.
            listed = listed.replace(b".0,", b",") if is_whole.any() else listed
            listed = listed if np.isfinite(values).all() else listed.replace(b"null", self._empty)
        if self.decimal == "." and self.separator in ",;\t| ":
            return listed.split(b",")[: len(values)]
        texts = listed.decode().replace(",", "\0").replace(".", self.decimal).split("\0")[: len(values)]
        return [(quoted(text) if self.separator in text else text).encode() for text in texts]

    def _texts(self, texts: Iterable[str]) -> Iterable[bytes]:
        # Any separator is quoted, since a spreadsheet may cut at another one than the file's.
        is_risky = re.compile(rf'[{re.escape(self.separator)},;"\t\r\n]').search
        for text in texts:
            if is_risky(text):
                text = quoted(escape_formulas(text))
            elif not text[:1].isalnum():
                text = escape_formulas(text)
            yield text.encode(errors="backslashreplace") or self._empty

    @property
    def _empty(self) -> bytes:
        return b'""' if self.separator == " " else b""


CSV_STYLE = CsvStyle()


def cells_at_once(width: int) -> int:
    """Returns how many cells of so many columns to write at a time."""
    return max(_CELLS_AT_ONCE, _MIN_ROWS_AT_ONCE * width)


def csv_header(titles: Sequence[str]) -> bytes:
    """Returns the first line of a CSV file, with the mark that Excel needs to read UTF-8."""
    return "\ufeff".encode() + b",".join(CSV_STYLE.cells(titles)) + b"\r\n"


def csv_lines(columns: Iterable[Written]) -> bytes:
    return b"\r\n".join([*map(b",".join, zip(*columns, strict=True)), b""])


def column_cells(column: Column, rows: Rows) -> Written:
    """Returns some rows of a dataset's column of single values."""
    if column.type == "number":
        return CSV_STYLE.cells(column.values[rows])
    if column.type == "date":
        return _dates(column.values[rows], None if column.offsets is None else column.offsets[rows])
    if column.type == "text":
        return CSV_STYLE.cells(column.texts(rows))
    _, firsts, places = np.unique(column.values[rows], return_index=True, return_inverse=True)
    return list(np.array(CSV_STYLE.cells(column.texts(rows[firsts])), object)[places].tolist())


def _dates(seconds: NDArray[np.float64], offsets: NDArray[np.float64] | None) -> Written:
    """Returns what `date_label` does for each row."""
    fractions, wholes = np.modf(np.nan_to_num(seconds))
    micros = wholes.astype(np.int64) * 10**6 + np.rint(fractions * 1e6).astype(np.int64)
    offsets = np.full(len(seconds), np.nan) if offsets is None else offsets
    is_day = (micros % (SECONDS_PER_DAY * 10**6) == 0) & np.isnan(offsets)
    labels, moments = np.zeros(len(seconds), "S26"), micros.view("M8[us]")
    has_fraction = micros % 10**6 != 0
    for unit, rows in (("D", is_day), ("s", ~is_day & ~has_fraction), ("us", has_fraction)):
        labels[rows] = moments[rows].astype(f"M8[{unit}]")
    if not np.isnan(offsets).all():
        zones, places = np.unique(offsets, return_inverse=True)
        labels = labels + np.array([offset_label(x) if x == x else "" for x in zones.tolist()], "S")[places]
    labels[np.isnan(seconds)] = b""
    return list(labels.tolist())
