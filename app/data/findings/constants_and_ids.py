"""Finds columns that teach nothing: constants and ids."""

import re
from collections.abc import Sequence

import numpy as np

from app.data.codes import distinct_share, holds_codes, recurs
from app.data.dataset import Column, Flags, Floats, Rows
from app.data.scanning import row_chunks
from app.data.words import ID_WORDS, name_words

_MIN_ROWS = 20
_MAX_TEXTS = 5000
_MIN_UNIQUE_SHARE = 0.25
_COUNTER_WORDS = ID_WORDS | {"number", "no", "nr", "num", "index", "idx", "row", "serial"}
# A run of Thai, Chinese or Japanese letters is a sentence, as those scripts have no spaces.
_CODE = re.compile(r"(?!.*[\u0e00-\uffff]{4})(?=\D{0,39}\d)[\w.:/#-]{1,40}")


def may_teach_nothing(_: Sequence[Column], ordered: Floats) -> Flags:
    """Returns for each sorted sample of numbers whether `why_constant` or `why_id` could find a cause."""
    distinct = 1 + np.count_nonzero(np.diff(ordered) > 0, axis=1)
    filled = np.count_nonzero(~np.isnan(ordered), axis=1)
    are_whole = ~(ordered > np.floor(ordered)).any(axis=1)
    return np.asarray((distinct == 1) | (are_whole & (distinct >= _MIN_UNIQUE_SHARE * filled)))


def why_constant(column: Column, rows: Rows) -> str | None:
    """Returns why a column is constant, if it is. Missing values say something, so they count as a value."""
    present = column.present(rows)
    if not present.any():
        return None if column.present().any() else f"`{column.name}` has no values"
    if not present.all() or not _all_alike(column, rows):
        return None
    scalar = column.type in ("number", "date", "category")
    value = f"`{column.texts([0])[0]}`" if scalar else "the same"
    return f"`{column.name}` is {value} in every row"


def _all_alike(column: Column, rows: Rows) -> bool:
    if column.blob is None:
        first = column.values[0]
        differs_early = (column.values[rows[:100]] != first).any()
        return not differs_early and all((chunk == first).all() for chunk in row_chunks(column.values))
    content = column.content(0)
    return all(column.content(row) == content for row in rows[:_MAX_TEXTS]) and all(
        (np.diff(chunk) == len(content)).all() for chunk in row_chunks(column.values)
    )


def why_id(column: Column, rows: Rows) -> str | None:
    """Returns why a column is taken for an id, if it is."""
    if column.type not in ("number", "category", "text"):
        return None
    filled = rows[column.present(rows)]
    if len(filled) < max(_MIN_ROWS, len(rows) / 2):
        return None
    words = name_words(column.name)
    if column.type == "number":
        return _why_numbers_are_ids(column, filled, words)
    return _why_codes_are_ids(column, filled, words)


def _why_numbers_are_ids(column: Column, rows: Rows, words: set[str]) -> str | None:
    """Returns why numbers are ids. Measurements are unique too, so ids must count or be named so."""
    values = column.values[rows]
    if (values != np.floor(values)).any() or holds_codes(column):
        return None
    unique_share = len(np.unique(values)) / len(values)
    if words & _COUNTER_WORDS and unique_share >= _MIN_UNIQUE_SHARE:
        unique_share = distinct_share(column)
    # An hour or a weekday counts up as well, but soon comes round again.
    if unique_share >= (_MIN_UNIQUE_SHARE if words & _COUNTER_WORDS else 0.6):
        earlier = rows[rows < len(column.values) - 1]
        if np.mean(column.values[earlier + 1] - column.values[earlier] == 1) >= 0.9:
            return "it counts the rows"
    if unique_share == 1 and np.ptp(values) < 1.1 * len(column.values):
        return "it gives each row a number of its own"
    if words & ID_WORDS and unique_share >= _MIN_UNIQUE_SHARE:
        return "its name says so, and few rows share a value"
    return None


def _why_codes_are_ids(column: Column, rows: Rows, words: set[str]) -> str | None:
    """Returns why texts are ids. Sentences, names and plain words are unique too, but teach something."""
    if column.type == "category" and recurs(column):
        return None
    texts = column.texts(rows[:: 1 + len(rows) // _MAX_TEXTS])
    unique_share = len(set(texts)) / len(texts)
    is_named_so = words & ID_WORDS and unique_share >= _MIN_UNIQUE_SHARE
    if is_named_so and np.median([text.count(" ") for text in texts]) <= 1:
        return "its name says so, and few rows share a value"
    if unique_share >= 0.9 and np.mean([bool(_CODE.fullmatch(text)) for text in texts]) >= 0.9:
        return f"nearly every row has a code of its own, such as `{texts[0][:40]}`"
    return None
