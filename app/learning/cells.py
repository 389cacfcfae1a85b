"""Reads cells of one value each, as training's cells were read: numbers, classes, text and dates."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.threads import map_ahead
from app.data.cell_arrays import CellArray, are_numbers, distinct, rewritten
from app.data.classes import merge_classes
from app.data.dataset import MAX_NUMBER, Column, DateOrder, Floats, Spelling, number_label
from app.data.date_arrays import WrittenDates
from app.data.date_column import DateReading
from app.data.dates import offsets_of, possible_orders, split
from app.data.shapes import read_numbers, shapes_of
from app.data.spelling import (
    EXACT,
    MISSING_TEXTS,
    NUMBER,
    DecimalMark,
    clean,
    is_missing,
    marks_of,
    missing_numbers,
    missing_test,
    quantity_value,
    split_unit,
    unit_fault,
)
from app.errors import Refusal
from app.learning.features.base import CellSpec
from app.learning.raw_columns import Block, RawColumn, values_of

# Cells that NumPy reads just as we do, each with a line break after it.
_PLAIN = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\n)*+")
_WRITTEN_EXACTLY = re.compile(rf"-?[0-9]+\.[0-9]+{EXACT}")
_MAX_SHOWN = 60


class _InvalidCell(Exception):
    """A cell cannot be read. The message goes on from its place, and may hold what to do."""


@dataclass
class CellReader:
    """Reads one column. A cell among `missing_marks` is missing, as is a bad one with `skips_invalid`."""

    cell: CellSpec
    cells: RawColumn
    spelling: Spelling | None
    missing_marks: Sequence[str]
    skips_invalid: bool
    warnings: list[str]

    def __post_init__(self) -> None:
        self._is_listed = missing_test(self.missing_marks)
        self._unit = self.spelling.unit if self.spelling else None
        self._invalid_count, self._first_fault = 0, ""

    def numbers(self, mark: DecimalMark | None, *, may_assume_point: bool) -> Column:
        """Returns the cells as numbers. With no decimal `mark`, a cell such as 1,234 is refused."""

        def read(value: Any) -> float:
            if isinstance(value, str):
                return self._number(value.strip(), mark, may_assume_point)
            return self._typed_number(value)

        parts, start = [], 0
        for block, values in map_ahead(partial(self._at_once, mark, may_assume_point), self.cells.blocks()):
            if len(rest := np.flatnonzero(np.isnan(values))):
                values[rest] = self._singly(*values_of(block, rest), start + rest, read)
            parts.append(values)
            start += len(block)
        self._warn_of_invalid()
        numbers = np.concatenate(parts)
        trained = self.spelling.decimal if self.spelling else None
        numbers[np.isin(numbers, missing_numbers(self.missing_marks, trained or "."))] = math.nan
        return Column(self.cell.column, "number", numbers)

    def _at_once(
        self, mark: DecimalMark | None, may_assume_point: bool, block: Block
    ) -> tuple[Block, Floats]:
        """Returns a block with its numbers, and NaN for cells that must be read singly."""
        if not isinstance(block, np.ndarray):
            plain = self._plain_numbers(block) if mark == "." or (may_assume_point and not mark) else None
            return block, np.full(len(block), np.nan) if plain is None else plain
        if are_numbers(block):
            return block, np.where(np.abs(block) > MAX_NUMBER, np.nan, block)
        # These would be refused, or take another mark than the column's.
        doubtful = {None: "," if may_assume_point else "[.,]", ",": r"\..*e"}.get(mark)

        def is_clear(shape: str) -> bool:
            found = None if doubtful and re.search(doubtful, shape) else split_unit(shape)
            return bool(
                found and found.unit in ("", self._unit) and NUMBER[mark or "."].fullmatch(found.number)
            )

        values = read_numbers(block, shapes_of(block), mark or ".", is_clear)
        listed = missing_numbers(self.missing_marks, mark or ".")
        values[(np.abs(values) > MAX_NUMBER) | np.isin(values, listed)] = math.nan
        return block, values

    def _singly(
        self, values: Sequence[Any], codes: NDArray[Any], rows: NDArray[Any], read: Callable[[Any], float]
    ) -> Floats:
        """Returns for each of the `rows` what `read` makes of the value that its code picks."""
        numbers, invalid = np.full(len(values), np.nan), []
        for code, value in enumerate(values):
            try:
                numbers[code] = read(value)
            except _InvalidCell as error:
                if not self.skips_invalid:
                    place = self.cells.place(int(rows[(codes == code).argmax()]))
                    raise Refusal(f"{place} {error}{self.cells.advice}") from None
                self._first_fault = self._first_fault or str(error)
                invalid.append(code)
        self._invalid_count += int(np.isin(codes, invalid).sum()) if invalid else 0
        return numbers.take(codes)

    def _plain_numbers(self, block: Sequence[Any]) -> NDArray[np.float64] | None:
        if set(map(type, block)) != {str}:
            return None
        joined = "\n".join(block) + "\n"
        if joined.count("\n") != len(block) or not _PLAIN.fullmatch(joined):
            return None
        values = np.array(block, np.float64)
        return values if (np.abs(values) <= MAX_NUMBER).all() else None

    def _typed_number(self, value: Any) -> float:
        if value is None or value != value:
            return math.nan
        if not isinstance(value, int | float) or abs(value) > MAX_NUMBER:
            raise _InvalidCell(f"must be a number such as 12.5, or missing, but it is {shown(value)}.")
        return float(value)

    def _number(self, text: str, mark: DecimalMark | None, may_assume_point: bool) -> float:
        if _WRITTEN_EXACTLY.fullmatch(text):
            return self._typed_number(float(text))
        if is_missing(text) or (self._is_listed and self._is_listed(text)):
            return math.nan
        if not (quantity := split_unit(text)):
            raise _InvalidCell(f"must be a number such as 12.5, or missing, but it is {shown(text)}.")
        self._check_unit(text, quantity.unit)
        if mark is None:
            mark = marks_of(quantity.number)[0]
            if len({quantity_value(quantity, each) for each in marks_of(quantity.number)}) > 1 and (
                "," in quantity.number or not may_assume_point
            ):
                raise _InvalidCell(
                    f"is {shown(text)}, whose mark could be for decimals or for thousands. Send it as a "
                    "number, or give a file's `decimal`."
                )
        if not NUMBER[mark].fullmatch(quantity.number):
            raise _InvalidCell(f"is {shown(text)}, but the column's decimal mark is `{mark}`.")
        return self._typed_number(quantity_value(quantity, mark))

    def _check_unit(self, text: str, unit: str) -> None:
        """Refuses another unit than training's or, where training had none, than the first that came."""
        if unit and self._unit is not None and (fault := unit_fault(unit, self._unit)):
            raise _InvalidCell(f"is {shown(text)}, but {fault}")
        if unit and not self._unit:
            self._unit = unit
            how = "as shares, so that 50% is 0.5" if unit == "%" else f"without the unit `{unit}`"
            self.warnings.append(f"`{self.cell.column}` was read {how}.")

    def classes(self) -> Column:
        places: dict[str, int] = {}
        parts = [
            np.array([places.setdefault(text, len(places)) for text in texts], np.int32).take(codes)
            for texts, codes in self._texts()
        ]
        column = Column.of_labels(self.cell.column, list(places))
        column = replace(column, values=column.values[np.concatenate(parts)])
        if self.spelling is None:  # Its model may tell spellings apart.
            return column
        return merge_classes(column, dict(self.spelling.renames), self.cell.classes or ())[0]

    def text(self) -> Column:
        blob, spans = bytearray(), []
        for texts, codes in self._texts():
            encoded = [b"" if text in MISSING_TEXTS else text.encode() for text in texts]
            some = Column.packed("", "text", map(encoded.__getitem__, codes.tolist()))
            assert some.blob is not None
            spans.append(some.values + len(blob))
            blob += some.blob.data
        return Column(self.cell.column, "text", np.concatenate(spans), blob=np.frombuffer(blob, np.uint8))

    def dates(self, order: DateOrder | None) -> Column:
        reading = DateReading(self._days(), order, self.spelling or Spelling())

        def read(text: str) -> float:
            seconds, fault = reading.one(text)
            if fault:
                hint = " Or give a file's `date_order`." if possible_orders(text) else ""
                raise _InvalidCell(f"must be a date such as 2024-01-31. {fault}{hint}")
            return seconds

        def at_once(block: Block) -> tuple[Block, Floats]:
            if isinstance(block, list):
                return block, np.full((2, len(block)), np.nan)
            dates = self._written_dates(block)
            return block, np.array([reading.many(dates), dates.offsets()])

        parts, start = [], 0
        for block, part in map_ahead(at_once, self.cells.blocks()):
            seconds, offsets = part
            rest = np.flatnonzero(np.isnan(seconds))
            texts, codes = self._texts_in(block, rest)
            texts = ["" if is_missing(text) else text for text in texts]
            seconds[rest] = self._singly(texts, codes, start + rest, read)
            offsets[rest] = offsets_of(texts).take(codes)
            parts.append(part)
            start += len(block)
        self._warn_of_invalid()
        return reading.column(self.cell.column, *np.hstack(parts))

    def _written_dates(self, block: CellArray) -> WrittenDates:
        if self._is_listed and any(map(self._is_listed, distinct(block).texts)):
            block = rewritten(block, self._text)
        return WrittenDates(block, shapes_of(block))

    def _days(self) -> set[str]:
        """Returns the different dates without their clocks, at least those whose order is open."""

        def days_in(block: Block) -> set[str]:
            if isinstance(block, list):
                return {split(text).day for text in self._texts_in(block)[0]}
            if not any(possible_orders(clean(shape)) for shape in shapes_of(block).texts):
                return set()
            return set(map(clean, self._written_dates(block).days()))

        return set().union(*map_ahead(days_in, self.cells.blocks()))

    def _texts(self) -> Iterator[tuple[list[str], NDArray[Any]]]:
        return map(self._texts_in, self.cells.blocks())

    def _texts_in(self, block: Block, rows: NDArray[Any] | None = None) -> tuple[list[str], NDArray[Any]]:
        """Returns a block's different cells as text, which may repeat, and each row's place among them."""
        values, codes = values_of(block, rows)
        return list(map(self._text, values)), codes

    def _text(self, value: Any) -> str:
        if isinstance(value, list | dict):
            cells = (each for block in self.cells.blocks() for each in block)
            row = next(row for row, each in enumerate(cells) if each is value)
            raise Refusal(f"{self.cells.place(row)} must be a string or null, but it is {shown(value)}.")
        if value is None or value != value:
            return ""
        text = number_label(value) if isinstance(value, float) else clean(str(value))
        text = text.removesuffix(EXACT) if _WRITTEN_EXACTLY.fullmatch(text) else text
        return "" if self._is_listed and self._is_listed(text) else text

    def _warn_of_invalid(self) -> None:
        if count := self._invalid_count:
            amount = (
                f"{count:,} cells were read as missing. One"
                if count > 1
                else "a cell was read as missing. It"
            )
            self.warnings.append(f"In `{self.cell.column}`, {amount} {self._first_fault}")


def shown(value: Any) -> str:
    text = f"`{value}`" if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"
