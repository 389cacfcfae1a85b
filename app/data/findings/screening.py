"""Tests many columns at once, as a few NumPy calls for each of thousands would take seconds."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress

import numpy as np

from app.data.dataset import Column, Flags, Floats, Rows

_VALUES_AT_ONCE = 1 << 16


def column_groups(columns: Sequence[Column], rows: Rows) -> Iterator[Sequence[Column]]:
    """Yields as many columns at a time as have room in the processor's cache for these rows."""
    step = max(1, _VALUES_AT_ONCE // len(rows))
    return (columns[start : start + step] for start in range(0, len(columns), step))


def suspects(
    columns: Sequence[Column], rows: Rows, is_suspect: Callable[[Sequence[Column], Floats], Flags]
) -> set[str]:
    """Returns the names of the columns that need a closer look, which are all but the numbers it clears.

    `is_suspect` is given some columns of numbers, and a sorted row of sampled values for each, NaN last.
    """
    names = {column.name for column in columns if column.type != "number"}
    for group in column_groups([column for column in columns if column.type == "number"], rows):
        ordered = np.sort(np.array([column.values[rows] for column in group], np.float64))
        names.update(column.name for column in compress(group, is_suspect(group, ordered)))
    return names
