"""Reads columns of numbers: their decimal mark, their unit, and the cells that are neither."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

import numpy as np

from app.data.cell_arrays import CellArray, Distinct
from app.data.dataset import MAX_NUMBER, Floats
from app.data.shapes import by_shape, read_numbers
from app.data.spelling import (
    CODE,
    CURRENCY,
    NUMBER,
    POINT_CURRENCY,
    DecimalMark,
    is_missing,
    marks_of,
    missing_numbers,
    quantity_value,
    split_unit,
    to_number,
)
from app.data.tables.cell_buffer import Cells
from app.data.tables.invalid_cells import INVALID, MAX_INVALID_SHARE, read_rest

# With no more distinct values than this, a column can be a set of classes whatever they look like.
_FEW = 10
_FAILED_SUM = re.compile(r"#[A-Z/01]+[!?]|#{3,}|[-+]?(?i:inf|infinity|∞)")
# Written bare among decimals, for no value or for the top of a scale.
_PLACEHOLDERS = (99, -99, 100, 999, -999)
# From 950 to 1.234 is a small step if that is 1234. From 12 to 12.500 it is not.
_MAX_STEP = 100
# Whole measurements lie among the others. Whole counts lie far above 1.234, if that is read as a decimal.
_MIN_DISTANCE = 4

_quantity = by_shape(split_unit)


class NumberCells:
    """Tries a column as numbers, which it may not be. All that it decides is decided from shapes."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.missing_marks = {shape for shape in cells.shapes if is_missing(shape)}
        self._filled = Counter(
            {shape: n for shape, n in cells.shapes.items() if shape not in self.missing_marks}
        )
        self._quantities = {shape: found for shape in self._filled if (found := _quantity(shape))}
        self._votes: Counter[DecimalMark] = Counter()
        units: Counter[str] = Counter()
        for shape, (number, unit) in self._quantities.items():
            units[unit] += self._filled[shape]
            if len(marks := marks_of(number)) == 1:
                self._votes[marks[0]] += self._filled[shape]
        currencies = filter(CURRENCY.fullmatch, (unit for unit, _ in units.most_common()))
        self.unit = next(currencies, None) or max(units, key=units.__getitem__, default="")

    @property
    def empty(self) -> bool:
        return not self._filled

    @property
    def mostly(self) -> bool:
        failed = sum(count for shape, count in self._filled.items() if _FAILED_SUM.fullmatch(shape))
        return sum(map(self._filled.__getitem__, self._quantities)) > (self._filled.total() - failed) / 2

    @property
    def mark(self) -> DecimalMark | None:
        """Returns the decimal mark, if the column itself shows it."""
        return max(self._votes, key=self._votes.__getitem__, default=None)

    @cached_property
    def ambiguous(self) -> str | None:
        """Returns the shape of a cell such as 1,234, if nothing in the column says how to read it."""
        marked = (shape for shape, (number, _) in self._quantities.items() if "." in number or "," in number)
        return None if self.mark else next(marked, None)

    def implied_mark(self, listed_marks: Iterable[str]) -> DecimalMark | None:
        """Returns the decimal mark of an ambiguous column, if its one mark can only part thousands."""
        numbers = [number.lstrip("-+−") for number, _ in self._quantities.values()]
        written = {mark for mark in NUMBER if any(mark in number for number in numbers)}
        if written == {","} and any(map(POINT_CURRENCY.match, self._quantities)):
            return "."
        bare = {len(number) for number in numbers if number.isdecimal()}
        if self.unit == "%" or len(written) != 1 or max(bare, default=0) not in (2, 3):
            return None
        mark: DecimalMark = "," if written == {"."} else "."
        return mark if self._run_on_into_thousands(mark, missing_numbers(listed_marks, mark)) else None

    def _run_on_into_thousands(self, mark: DecimalMark, listed: list[float]) -> bool:
        """Returns whether the marks part thousands. Who keeps the zeros of 12.500 writes no bare 950."""
        found = self.cells.map_shaped(lambda chunk, shapes: np.unique(self._values(mark, chunk, shapes)))
        values = np.unique(np.concatenate(list(found)))
        sizes = np.abs(values[np.isfinite(values) & ~np.isin(values, [*listed, *_PLACEHOLDERS])])
        bare, marked = sizes[sizes < 1000], sizes[sizes >= 1000]
        return bool(
            len(bare)
            and (marked % 10 == 0).any()
            and marked.min() < _MAX_STEP * bare.max()
            and np.median(bare) > _MIN_DISTANCE * np.median(marked) / 1000
        )

    @property
    def code(self) -> str | None:
        """Returns the shape of a cell such as 007, which shows a column of digits to be identifiers."""
        if not all(map(str.isdecimal, self._filled)):
            return None
        return next(filter(CODE.fullmatch, self._filled), None)

    @property
    def decorated(self) -> str | None:
        """Returns the shape of a cell with a unit or an accountant's minus."""
        return next(
            (
                shape
                for shape, (_, unit) in self._quantities.items()
                if unit == self.unit != "" or shape[-1] in "-)"
            ),
            None,
        )

    @property
    def many(self) -> bool:
        return sum(not is_missing(text) for text in self.cells.counts) > _FEW

    def invalid(self, mark: DecimalMark) -> list[str]:
        return [shape for shape in self._filled if self._value(mark, shape) is None]

    def are_measurements(self, mark: DecimalMark) -> bool:
        """Returns whether cells are amounts, unlike classes such as `3+` or `4G`, and unlike codes."""
        invalid = [shape for shape in self.invalid(mark) if not _FAILED_SUM.fullmatch(shape)]
        if invalid:
            rare = sum(map(self._filled.__getitem__, invalid)) <= MAX_INVALID_SHARE * self._filled.total()
            return (rare or (len(invalid) == 1 and not re.search("[01]", invalid[0]))) and self.many
        symbol = self.unit and not self.unit[0].isalpha()
        return bool(not self.decorated or symbol or self.mark or self.many)

    def read(self, mark: DecimalMark, listed_marks: Iterable[str]) -> Iterator[tuple[CellArray, Floats]]:
        listed = missing_numbers(listed_marks, mark)

        def read_chunk(chunk: CellArray, shapes: Distinct) -> tuple[CellArray, Floats]:
            values = self._values(mark, chunk, shapes)
            for number in listed:
                values[values == number] = np.nan
            values[np.abs(values) > MAX_NUMBER] = INVALID
            return chunk, values

        return self.cells.map_shaped(read_chunk)

    def _values(self, mark: DecimalMark, chunk: CellArray, shapes: Distinct) -> Floats:
        values = read_numbers(chunk, shapes, mark, lambda shape: self._value(mark, shape) is not None)
        return read_rest(values, chunk, partial(self._cell, mark))

    def fault(self, mark: DecimalMark, text: str) -> str:
        if self._value(mark, text) is not None:
            return "which is too large to train on"
        if not (quantity := split_unit(text)):
            return "which is not a number"
        if quantity.unit != self.unit:
            return f"but the other numbers have {f'the unit `{self.unit}`' if self.unit else 'no unit'}"
        return f"but the decimal mark (`decimal`) is `{mark}`"

    def _cell(self, mark: DecimalMark, text: str) -> float:
        value = np.nan if is_missing(text) else self._value(mark, text)
        return INVALID if value is None else value

    def _value(self, mark: DecimalMark, text: str) -> float | None:
        if not self.unit and NUMBER[mark].fullmatch(text):
            return to_number(text, mark)
        quantity = split_unit(text)
        if not quantity or not NUMBER[mark].fullmatch(quantity.number):
            return None
        number, unit = quantity
        # A bare 500 beside 5k or 5% is on another scale, but beside $5 it is not.
        if unit != self.unit and (unit or not (number == "0" or CURRENCY.fullmatch(self.unit))):
            return None
        return quantity_value(quantity, mark)
