"""Finds the values of known columns under which the target is always zero, such as a shop's closed days."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.data.dataset import MISSING, Column, Rows
from app.learning.samples import Flags

_MAX_VALUES = 32
_MIN_ROWS = 5
_MIN_ZERO_SHARE = 0.99
_MAX_CHANCE = 1e-6


@dataclass(frozen=True)
class Closure:
    column: str
    label: str

    def holds(self, column: Column, rows: Rows) -> Flags:
        return np.asarray(column.positions((self.label,), rows) == 0)


def find_closures(column: Column, rows: Rows, is_zero: Flags) -> Iterator[Closure]:
    """Yields the column's closures. Where many rows are zero anyway, it takes more rows to show one."""
    if column.type not in ("number", "category") or len(labels := column.categorical().labels) > _MAX_VALUES:
        return
    codes = column.categorical().values[rows]
    for code in np.unique(codes[is_zero & (codes != MISSING)]).tolist():
        own, others = is_zero[codes == code], is_zero[codes != code]
        chance = ((others.sum() + 1) / (len(others) + 1)) ** own.sum()
        if len(own) >= _MIN_ROWS and own.mean() >= _MIN_ZERO_SHARE and chance <= _MAX_CHANCE:
            yield Closure(column.name, labels[code])
