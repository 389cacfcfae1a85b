"""Finds the rows that sum other rows. `Total` and `Subtotal` may be classes, so the word is not enough."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.spelling import marks_of, split_unit, to_number
from app.data.tables.base import Line
from app.data.tables.header import Row
from app.data.tables.sections import FirstTable

_STEMS = ("tota", "summe", "gesamt", "итог", "合计", "合計", "小计", "小計")
_SUBTOTAL = re.compile(r"(?:grand |sub[- ]?|sous[- ])total[se]?|(?:zwischen|gesamt)summe|小[计計]")
_WORD = rf"{_SUBTOTAL.pattern}|tota(?:l[se]?|al)|summe|gesamt|итого|合[计計]"
_LABEL = re.compile(rf"({_WORD})(?:\W.{{0,40}})?|.{{1,40}}?[^\w-]({_WORD}):?")
_MAX_COLUMNS = 50
_PATIENCE_ROWS = 2000
# Small numbers equal a sum by chance.
_MIN_EVIDENCE = 10

Sums = NDArray[np.float64]
"""There is a sum for each decimal mark, since it is not yet known, and each column of numbers."""


class _Label(NamedTuple):
    column: int
    word: str


class _Running(NamedTuple):
    """Holds the sums and the count of the examples so far."""

    sums: Sums
    examples: int


@dataclass
class _Candidates:
    """Holds the rows that have one label, and what has held for all of them so far."""

    last: _Running
    evidence: Sums
    """Holds what the sums of several rows come to, or NaN once a value was no sum."""
    is_near: NDArray[np.bool_]
    """Says whether all values were about the sums, as those of rounded figures are."""
    blank: set[int]
    """Holds the columns in which none of the rows has a value of its own."""
    lines: list[int] = field(default_factory=list)

    @property
    def may_be_totals(self) -> bool:
        return bool(self.blank) or not np.isnan(self.evidence).all()

    def check(self, values: Sums, now: _Running, starts: Iterable[_Running]) -> None:
        matches, telling = np.isnan(values), np.zeros(values.shape, bool)
        is_near = np.zeros(values.shape, bool)
        for start in starts:
            is_near |= np.isclose(values, now.sums - start.sums, rtol=0.02)
            is_sum = np.isclose(values, now.sums - start.sums, rtol=1e-4, atol=0.011)
            matches |= is_sum
            telling |= is_sum & (now.examples > start.examples + 1)
        self.is_near &= is_near
        self.evidence = np.where(matches, self.evidence + np.where(telling, np.abs(values), 0), np.nan)


def has_label(columns: Iterable[Sequence[str]]) -> bool:
    """Returns whether any cell is like `Subtotal` or `North total`."""
    for cells in map(set, columns):
        text = "\0".join(cells).lower()
        if any(stem in text for stem in _STEMS) and any(_word_in(cell.strip()) for cell in cells):
            return True
    return False


def find_totals(rows: Iterable[Line], width: int, first: FirstTable) -> set[int]:
    """Returns the lines of totals, unless all are below the last example.

    A label marks totals if its rows all sum those above them, or all lack a cell that every example has.
    A product or a class may lack one too, so a mere `total` among words must also come near the sums.
    """
    kinds = first.kinds
    numbers = [index for index, kind in kinds.items() if kind == "number"][:_MAX_COLUMNS]
    now = last = origin = _Running(np.zeros((2, len(numbers))), 0)
    filled, last_example = set(range(width)), 0
    found: dict[_Label, _Candidates] = {}
    for line, row in rows:
        values = np.array([_values(row[index]) for index in numbers]).T
        if label := _label_in(row):
            each = found.setdefault(
                label, _Candidates(origin, origin.sums, np.ones(origin.sums.shape, bool), set(range(width)))
            )
            each.check(values, now, (last, each.last, origin))
            # Among numbers or dates the label takes the place of a value, as `Subtotal` does among names.
            is_bare = row[label.column].lower().rstrip(":") == label.word and _SUBTOTAL.fullmatch(label.word)
            displaces = label.column in kinds or (is_bare and label.column in first.names_rows)
            blank = {at for at in filled if at not in kinds and not row[at]}
            each.blank &= blank | {label.column} if displaces else blank
            each.lines.append(line)
            if each.may_be_totals:
                last = each.last = now
                continue
        now, last_example = _Running(now.sums + np.nan_to_num(values), now.examples + 1), line
        if "" in row:
            filled -= {index for index, cell in enumerate(row) if not cell}
        if now.examples % _PATIENCE_ROWS == 0 and found and not any(c.may_be_totals for c in found.values()):
            break
    lines = {
        line
        for label, each in found.items()
        if (each.evidence >= _MIN_EVIDENCE).any()
        or (each.blank & filled and _SUBTOTAL.fullmatch(label.word))
        or (each.blank & filled and len(each.lines) > 1 and (label.column in kinds or each.is_near.any()))
        for line in each.lines
    }
    return lines if min(lines, default=0) < last_example else set()


def _label_in(row: Row) -> _Label | None:
    return next((_Label(index, word) for index, cell in enumerate(row) if (word := _word_in(cell))), None)


def _word_in(cell: str) -> str | None:
    match = len(cell) < 60 and _LABEL.fullmatch(cell.lower())
    return match[1] or match[2] if match else None


@lru_cache(maxsize=1 << 14)
def _values(cell: str) -> tuple[float, float]:
    if not (quantity := split_unit(cell)):
        return np.nan, np.nan
    marks = marks_of(quantity.number)
    return to_number(quantity.number, marks[0]), to_number(quantity.number, marks[-1])
