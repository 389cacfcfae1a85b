"""Reads cells of one value each, as training's cells were read: numbers, classes, text and dates."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.classes import merge_classes
from app.data.dataset import MAX_NUMBER, Column, DateOrder, Spelling, number_label
from app.data.date_column import date_column
from app.data.dates import possible_orders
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

# Cells that NumPy reads just as we do, each with a line break after it.
_PLAIN = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\n)*+")
_WRITTEN_EXACTLY = re.compile(rf"-?[0-9]+\.[0-9]+{EXACT}")
_MAX_SHOWN = 60
MIN_DECIMAL_MARK_EVIDENCE = 5
"""Fewer cells with another decimal mark than training's may be slips, and say nothing of the rest."""


class RawColumn(NamedTuple):
    """Holds a column as it was sent. A value is a string, a number, None or other JSON."""

    blocks: Callable[[], Iterable[Sequence[Any]]]
    place: Callable[[int], str]
    """Names the place of a row, for a message."""
    advice: str = ""
    """Says what to do about a cell that cannot be read."""

    def proofs(self) -> Counter[DecimalMark]:
        """Counts the different cells that can be read with one decimal mark alone, until there are enough."""
        found: dict[str, DecimalMark] = {}
        for block in self.blocks():
            texts = (each for each in dict.fromkeys(x for x in block if isinstance(x, str)))
            for text in (each for each in texts if ("." in each or "," in each) and not each.endswith(EXACT)):
                if (quantity := split_unit(text.strip())) and len(marks := marks_of(quantity.number)) == 1:
                    found[text] = marks[0]
                if len(found) >= 2 * MIN_DECIMAL_MARK_EVIDENCE:
                    return Counter(found.values())
        return Counter(found.values())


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

    def numbers(self, mark: DecimalMark | None, *, may_assume_point: bool) -> Column:
        """Returns the cells as numbers. With no decimal `mark`, a cell such as 1,234 is refused."""
        parts, invalid, start = [], list[tuple[int, str]](), 0
        for block in self.cells.blocks():
            values = self._plain_numbers(block) if mark == "." or (may_assume_point and not mark) else None
            if values is None:
                values, known = np.empty(len(block)), dict[str, float]()
                for row, value in enumerate(block):
                    try:
                        if not isinstance(value, str):
                            values[row] = self._typed_number(value)
                        elif (number := known.get(value)) is not None:
                            values[row] = number
                        else:
                            values[row] = known[value] = self._number(value.strip(), mark, may_assume_point)
                    except _InvalidCell as error:
                        values[row] = math.nan
                        self._note(invalid, start + row, str(error))
            parts.append(values)
            start += len(block)
        self._warn_of(invalid)
        numbers = np.concatenate(parts)
        trained = self.spelling.decimal if self.spelling else None
        numbers[np.isin(numbers, missing_numbers(self.missing_marks, trained or "."))] = math.nan
        return Column(self.cell.column, "number", numbers)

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
        texts, codes = self._distinct()
        column = Column.of_labels(self.cell.column, texts).take(codes)
        if self.spelling is None:  # Its model may tell spellings apart.
            return column
        return merge_classes(column, dict(self.spelling.renames), self.cell.classes or ())[0]

    def text(self) -> Column:
        texts = (
            self._text(value, row)
            for row, value in enumerate(value for block in self.cells.blocks() for value in block)
        )
        return Column.packed(
            self.cell.column, "text", (b"" if x in MISSING_TEXTS else x.encode() for x in texts)
        )

    def dates(self, order: DateOrder | None) -> Column:
        texts, codes = self._distinct()
        texts = ["" if is_missing(text) else text for text in texts]
        column, faults = date_column(self.cell.column, texts, order, self.spelling or Spelling())
        invalid: list[tuple[int, str]] = []
        for row in np.flatnonzero(np.isin(codes, list(faults))).tolist():
            hint = " Or give a file's `date_order`." if possible_orders(texts[codes[row]]) else ""
            self._note(invalid, row, f"must be a date such as 2024-01-31. {faults[codes[row]]}{hint}")
        self._warn_of(invalid)
        return column.take(codes)

    def _distinct(self) -> tuple[list[str], NDArray[np.int64]]:
        """Returns the different cells as text, which may repeat, and each row's place among them."""
        places: dict[str, int] = {}
        parts: list[NDArray[np.int64]] = []
        for block in self.cells.blocks():
            start = sum(map(len, parts))
            written = (x if isinstance(x, str) else self._text(x, row) for row, x in enumerate(block, start))
            parts.append(np.fromiter((places.setdefault(x, len(places)) for x in written), np.int64))
        return [self._text(text, 0) for text in places], np.concatenate(parts)

    def _text(self, value: Any, row: int) -> str:
        if isinstance(value, list | dict):
            raise Refusal(f"{self.cells.place(row)} must be a string or null, but it is {shown(value)}.")
        if value is None or value != value:
            return ""
        text = number_label(value) if isinstance(value, float) else clean(str(value))
        text = text.removesuffix(EXACT) if _WRITTEN_EXACTLY.fullmatch(text) else text
        return "" if self._is_listed and self._is_listed(text) else text

    def _note(self, invalid: list[tuple[int, str]], row: int, fault: str) -> None:
        if not self.skips_invalid:
            raise Refusal(f"{self.cells.place(row)} {fault}{self.cells.advice}")
        invalid.append((row, "" if invalid else fault))

    def _warn_of(self, invalid: list[tuple[int, str]]) -> None:
        if invalid:
            amount = (
                f"{len(invalid):,} cells were read as missing. One"
                if invalid[1:]
                else "a cell was read as missing. It"
            )
            self.warnings.append(f"In `{self.cell.column}`, {amount} {invalid[0][1]}")


def shown(value: Any) -> str:
    text = f"`{value}`" if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"
