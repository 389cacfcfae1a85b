"""Columns that give a date its time of day."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.data.dates import clock_seconds, name_words
from app.data.spelling import is_gap
from app.data.zones import SECONDS_PER_HOUR, Seconds
from app.errors import Refusal
from app.learning.features.base import Cell

_HOUR_NAME = re.compile(r"\b(h|hr|hh|he|hours?|time|stunde|uhrzeit|zeit|heure|hora|ora|uur)\b")
_MINUTE_NAME = re.compile(r"\b(min|mm|minutes?|minuto)\b")
_TRIED_ROWS = 20


@dataclass(frozen=True)
class TimeOfDay:
    """Stored in checkpoints: keep its fields."""

    cell: Cell
    unit: float = SECONDS_PER_HOUR
    """The seconds that a plain 1 stands for."""
    is_packed: bool = False
    """Whether 930 is 09:30."""

    def seconds(self, dataset: Dataset, rows: Rows) -> Seconds:
        column = dataset[self.cell.column]
        if column.type == "number":
            return self._from_numbers(column.values[rows])
        column = column.categorical()
        codes, firsts, places = np.unique(column.values[rows], return_index=True, return_inverse=True)
        texts = column.texts(rows[firsts])
        return np.fromiter(map(self._from_text, texts), np.float64, len(codes))[places]

    def _from_numbers(self, numbers: Seconds) -> Seconds:
        return (
            numbers // 100 * SECONDS_PER_HOUR + numbers % 100 * 60 if self.is_packed else numbers * self.unit
        )

    def _from_text(self, text: str) -> float:
        if is_gap(text):
            return np.nan
        if text.isdecimal():
            return float(self._from_numbers(np.array(float(text))))
        if (seconds := clock_seconds(text)) is None:
            raise Refusal(f"`{self.cell.column}` has `{text[:60]}`, which is no time of day such as 14:30.")
        return seconds


def times_of_day(columns: list[Column]) -> Iterator[tuple[TimeOfDay, ...]]:
    """Yields each way in which these columns could tell the time of day, the likeliest first."""
    yield from ((TimeOfDay(_cell(column)),) for column in columns if is_clock(column))
    numbers = [(column, values) for column in columns if len(values := _whole_numbers(column))]
    minutes = [
        TimeOfDay(_cell(column), 60)
        for column, values in numbers
        if _is_named(column, _MINUTE_NAME) and values[-1] < 60
    ]
    for column, values in numbers:
        is_named = _is_named(column, _HOUR_NAME)
        if (is_named and values[-1] <= 24) or np.array_equal(values, np.arange(24)):
            hour = TimeOfDay(_cell(column))
            yield (hour,)
            yield from ((hour, minute) for minute in minutes)
        elif is_named and 100 <= values[-1] <= 2400 and (values % 100 < 60).all():
            yield (TimeOfDay(_cell(column), is_packed=True),)


def is_clock(column: Column) -> bool:
    """Returns whether all its values are written like 14:30."""
    if column.type not in ("category", "text"):
        return False
    # A look at a few rows saves making classes of a long text column.
    tried = column.texts(np.flatnonzero(column.present())[:_TRIED_ROWS])
    return _are_clocks(tried) and _are_clocks(list(column.categorical().labels))


def _are_clocks(texts: list[str]) -> bool:
    filled = [text for text in texts if not is_gap(text)]
    return bool(filled) and all(clock_seconds(text) is not None for text in filled)


def _whole_numbers(column: Column) -> Seconds:
    """Returns its distinct values in order if all count from 0, as the classes `00` and `01` do too."""
    if column.type == "category" and all(map(str.isdecimal, column.labels)):
        return np.unique([float(label) for label in column.labels])
    values = np.unique(column.values[column.present()]) if column.type == "number" else np.zeros(0)
    return values if ((values >= 0) & (values % 1 == 0)).all() else values[:0]


def _is_named(column: Column, name: re.Pattern[str]) -> bool:
    return bool(name.search(name_words(column.name)))


def _cell(column: Column) -> Cell:
    return Cell(column.name, column.type)
