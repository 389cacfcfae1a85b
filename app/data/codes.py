"""Counts classes, and tells a code that rows share from an id that each row has for itself."""

import numpy as np

from app.data.dataset import Column, Rows
from app.data.scanning import row_chunks
from app.data.words import names_a_code

_MAX_DISTINCT_SHARE = 0.4
_MIN_CODES = 33  # Fewer whole numbers are one-hot beside their amount anyway.


def label_counts(column: Column, rows: Rows | slice = slice(None)) -> dict[str, int]:
    """Returns how many of the rows have each of the column's values, in the column's order."""
    category = column.categorical()
    counts = np.zeros(len(category.labels) + 1, np.int64)
    for chunk in row_chunks(category.values[rows]):
        counts += np.bincount(chunk + 1, minlength=len(counts))
    return dict(zip(category.labels, counts[1:].tolist(), strict=True))


def distinct_share(column: Column) -> float:
    """Returns the number of different values in the whole column, divided by its filled rows."""
    count = len(column.labels) or len(np.unique(column.values[column.present()]))
    return count / max(1, len(column.values) - column.missing_count)


def recurs(column: Column) -> bool:
    """Returns whether a column's values recur enough for what is learnt of each to serve other rows."""
    return distinct_share(column) <= _MAX_DISTINCT_SHARE


def holds_codes(column: Column) -> bool:
    """Returns whether a column has many recurring whole numbers that name things, and are no amounts."""
    if column.type != "number" or not names_a_code(column.name):
        return False
    distinct = np.unique(column.values[column.present()])
    return len(distinct) >= _MIN_CODES and bool((distinct == distinct.round()).all()) and recurs(column)
