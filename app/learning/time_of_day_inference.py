"""Finds the columns that tell the time of day."""

from collections.abc import Iterator

import numpy as np

from app.data.dataset import Column
from app.data.dates import clock_seconds
from app.data.spelling import is_missing
from app.data.words import HOUR_WORDS, MINUTE_WORDS, name_words
from app.data.zones import Seconds
from app.learning.features.base import CellSpec
from app.learning.time_of_day import TimeOfDay

_TRIED_ROWS = 20


def times_of_day(columns: list[Column]) -> Iterator[tuple[TimeOfDay, ...]]:
    """Yields each way in which these columns could tell the time of day, the likeliest first."""
    yield from ((TimeOfDay(CellSpec(column.name, column.type)),) for column in columns if is_clock(column))
    numbers = [(column, values) for column in columns if len(values := _whole_numbers(column))]
    minutes = [
        TimeOfDay(CellSpec(column.name, column.type), 60)
        for column, values in numbers
        if name_words(column.name) & MINUTE_WORDS and values[-1] < 60
    ]
    for column, values in numbers:
        is_named = bool(name_words(column.name) & HOUR_WORDS)
        if (is_named and values[-1] <= 24) or np.array_equal(values, np.arange(24)):
            hour = TimeOfDay(CellSpec(column.name, column.type))
            yield (hour,)
            yield from ((hour, minute) for minute in minutes)
        elif is_named and 100 <= values[-1] <= 2400 and (values % 100 < 60).all():
            yield (TimeOfDay(CellSpec(column.name, column.type), is_packed=True),)


def is_clock(column: Column) -> bool:
    """Returns whether all of a column's values are written like 14:30."""
    if column.type not in ("category", "text"):
        return False
    # A look at a few rows saves making classes of a long text column.
    tried = column.texts(np.flatnonzero(column.present())[:_TRIED_ROWS])
    return _are_clocks(tried) and _are_clocks(list(column.categorical().labels))


def _are_clocks(texts: list[str]) -> bool:
    filled = [text for text in texts if not is_missing(text)]
    return bool(filled) and all(clock_seconds(text) is not None for text in filled)


def _whole_numbers(column: Column) -> Seconds:
    """Returns a column's distinct values in order if all count from 0, as `00` and `01` do too."""
    if column.type == "category" and all(map(str.isdecimal, column.labels)):
        return np.unique([float(label) for label in column.labels])
    values = np.unique(column.values[column.present()]) if column.type == "number" else np.zeros(0)
    return values if ((values >= 0) & (values % 1 == 0)).all() else values[:0]
