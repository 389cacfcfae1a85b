"""Reads a column that gives a date its time of day."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset, Rows
from app.data.dates import clock_seconds
from app.data.spelling import is_missing
from app.data.zones import SECONDS_PER_HOUR, Seconds
from app.errors import Refusal
from app.learning.features.base import CellSpec


@dataclass(frozen=True)
class TimeOfDay:
    """Describes a column that holds a time of day. Checkpoints store its fields."""

    cell: CellSpec
    unit: float = SECONDS_PER_HOUR
    """Gives the seconds that a plain 1 stands for."""
    is_packed: bool = False
    """Tells whether 930 is 09:30."""

    def seconds(self, dataset: Dataset, rows: Rows) -> Seconds:
        column = dataset[self.cell.column]
        if column.type == "number":
            return self._from_numbers(column.values[rows])
        return column.read_as(self._from_text, rows)

    def _from_numbers(self, numbers: Seconds) -> Seconds:
        return (
            numbers // 100 * SECONDS_PER_HOUR + numbers % 100 * 60 if self.is_packed else numbers * self.unit
        )

    def _from_text(self, text: str) -> float:
        if is_missing(text):
            return np.nan
        if text.isdecimal():
            return float(self._from_numbers(np.array(float(text))))
        if (seconds := clock_seconds(text)) is None:
            raise Refusal(f"`{self.cell.column}` has `{text[:60]}`, which is no time of day such as 14:30.")
        return seconds
