"""Decides whether a column of numbers holds classes or quantities, and which of two classes is positive."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import MAX_CLASSES, Column, Dataset, Floats, Rows
from app.data.scanning import count_values, seeded_rows
from app.data.spelling import class_key
from app.data.words import CLASS_WORDS, ID_WORDS, NEGATIONS, NO, QUANTITY_WORDS, YES, YES_BY_NO, name_words

_MAX_DOUBTFUL_VALUES = 20
_MAX_SMALL_SET = 5  # So few classes often fall in order by chance, as the three irises do.
_MIN_ROWS_PER_CLASS = 3
_SAMPLED_ROWS = 10_000
_MAX_COMPARED_INPUTS = 256
_SIGNIFICANT = 4.0  # standard deviations
# How much nearer the inputs of neighbouring values must be than those of any two.
_MIN_ORDER, _MIN_ORDER_WITH_PEAK = 0.6, 0.3


class TargetKind(NamedTuple):
    are_classes: bool
    is_in_doubt: bool
    reason: str
    """The reason completes a sentence whose subject is the column."""


def infer_target_kind(target: Column, dataset: Dataset) -> TargetKind:
    """Returns whether numbers are classes, by their values, name, histogram and the other columns."""
    counted = count_values(target.values, MAX_CLASSES)
    if not counted:
        return TargetKind(False, False, "has many different numbers")
    values = np.array(sorted(counted), np.float64)
    counts = np.array([counted[value] for value in sorted(counted)], np.float64)
    words = name_words(target.name)
    if len(values) == 2:
        return TargetKind(True, bool(words & QUANTITY_WORDS), "has two values")
    if (values != values.round()).any():
        return TargetKind(False, len(values) <= _MAX_SMALL_SET, "has fractions")
    is_numbering = values[0] in (0, 1) and int(values[-1] - values[0]) == len(values) - 1
    recurs = int(counts.sum()) >= _MIN_ROWS_PER_CLASS * len(values)
    is_few = len(values) <= _MAX_DOUBTFUL_VALUES
    is_amount, is_class = bool(words & QUANTITY_WORDS), bool(words & (CLASS_WORDS | ID_WORDS))
    if is_amount and not is_class:
        return TargetKind(False, is_few and recurs, "is named like an amount or a rating")
    if not recurs and not (is_numbering and is_few):
        return TargetKind(False, False, "has numbers that seldom recur")
    if len(values) <= 3:
        return TargetKind(True, len(values) == 3 and not is_class, "has very few whole numbers")
    order, has_peak = _order(target, dataset), _has_one_peak(counts)
    is_ordered = order is not None and order >= (_MIN_ORDER_WITH_PEAK if has_peak else _MIN_ORDER)
    if is_class and (is_few or not is_ordered):
        return TargetKind(True, is_ordered, "is named like a class")
    if is_ordered and (has_peak or len(values) > _MAX_SMALL_SET):
        return TargetKind(False, is_few, "has near values in rows that are alike")
    if order is None and has_peak and len(values) > _MAX_SMALL_SET:
        return TargetKind(False, is_few or is_numbering, "thins out from its commonest value, as counts do")
    jumps = order is not None and order < _MIN_ORDER_WITH_PEAK / 2
    if is_few or is_numbering or (jumps and counts.max() < counts.sum() / 2 and not has_peak):
        is_sure = jumps and is_numbering and not has_peak and len(values) > _MAX_SMALL_SET
        return TargetKind(True, not is_sure, "has recurring whole numbers that read as codes")
    return TargetKind(False, False, "has many different numbers")


def _has_one_peak(counts: Floats) -> bool:
    """Returns whether a histogram is far from even, and falls to both sides of its peak but for noise."""
    roots = 2 * np.sqrt(counts)  # Their noise is 1, whatever the count.
    if counts.max() < 4 * counts.min() or np.ptp(roots) < 1.5 * _SIGNIFICANT:
        return False
    # Amounts often pile up at a bound, such as 0.
    inner = roots[1:-1] if len(roots) > _MAX_DOUBTFUL_VALUES else roots
    peak = int(inner.argmax())
    rises = [(side - np.minimum.accumulate(side)).max() for side in (inner[peak:], inner[peak::-1])]
    return bool(max(rises) <= max(_SIGNIFICANT, 0.15 * np.ptp(inner)))


class _Contrast(NamedTuple):
    """Holds the inputs whose means differ between a target's values."""

    sizes: NDArray[np.intp]
    """Counts the rows of each value."""
    means: Floats
    """The means have a row for each value and a column for each input."""
    noise: float
    """The noise is the sum of the inputs' variances within a value."""


def _contrast(target: Column, dataset: Dataset) -> _Contrast | None:
    rows = seeded_rows(range(len(dataset)), _SAMPLED_ROWS)
    rows = rows[target.present(rows)]
    others = (column for column in dataset.columns if column.name != target.name)
    inputs = list(islice((each for column in others for each in _ranks(column, rows)), _MAX_COMPARED_INPUTS))
    _, codes, sizes = np.unique(target.values[rows].ravel(), return_inverse=True, return_counts=True)
    if not inputs or not 1 < len(sizes) < len(rows):
        return None
    means = np.stack([np.bincount(codes, each) / sizes for each in inputs], axis=1)
    between = sizes @ means**2
    within = np.maximum(len(rows) - between, 1e-9) / (len(rows) - len(sizes))
    # The Wilson-Hilferty transform makes each input's F ratio roughly normal.
    spread = 2 / (9 * (len(sizes) - 1))
    telling = (np.cbrt(between / (len(sizes) - 1) / within) - 1 + spread) / spread**0.5 > _SIGNIFICANT
    return _Contrast(sizes, means[:, telling], float(within[telling].sum())) if telling.any() else None


def classes_differ(target: Column, dataset: Dataset) -> bool:
    """Returns whether some number or category of the dataset clearly differs between target classes."""
    return _contrast(target, dataset) is not None


def in_quartiles(column: Column) -> Column:
    """Returns a column of numbers as four classes of about the same size."""
    quarters = np.searchsorted(np.nanquantile(column.values, [0.25, 0.5, 0.75]), column.values)
    return Column(column.name, "number", np.where(column.present(), quarters, np.nan))


def _order(target: Column, dataset: Dataset) -> float | None:
    """Returns about 1 where the inputs' means move steadily with the value, and about 0 where they jump.

    It is None where the means do not differ.
    """
    contrast = _contrast(target, dataset)
    if contrast is None:
        return None
    sizes, products = contrast.sizes, contrast.means @ contrast.means.T
    lengths, weights = np.diag(products), 1 / np.add.outer(1 / sizes, 1 / sizes)
    distances = weights * (np.add.outer(lengths, lengths) - 2 * products) - contrast.noise
    pairs = np.triu_indices(len(sizes), 1)
    near = np.diag(distances, 1).sum() / np.diag(weights, 1).sum()
    return float(1 - near / max(distances[pairs].sum() / weights[pairs].sum(), 1e-9))


def _ranks(column: Column, rows: Rows) -> Iterator[Floats]:
    """Yields the column's values as standardized ranks, which no outlier sways."""
    parts: Sequence[NDArray[np.generic]] = []
    if column.type == "category":
        parts = [column.values[rows] == code for code in range(min(len(column.labels), _MAX_DOUBTFUL_VALUES))]
    elif column.type in ("number", "date", "array") and len(column.shape) <= 1:
        table = column.values.reshape(len(column.values), -1)[:, :_MAX_COMPARED_INPUTS]
        parts = list(table[rows].T)
    for part in parts:
        ranks = np.unique(part, return_inverse=True)[1]
        # A row counter would only show that the file is sorted by its target.
        if len(ranks) and ranks.any() and not (np.diff(ranks) > 0).all():
            yield (ranks - ranks.mean()) / ranks.std()


def positive_of(classes: Sequence[str], counts: Sequence[int]) -> int:
    """Returns the place of the affirmative class of two, or else of the rarer, or else of the last."""
    first, second = keys = [class_key(label) for label in classes]
    leanings = [
        (key in YES) - (key in NO) or -_negates(key, other)
        for key, other in zip(keys, (second, first), strict=True)
    ]
    if leanings[0] != leanings[1]:
        return int(leanings[1] > leanings[0])
    return int(counts[1] <= counts[0])


def _negates(key: str, other: str) -> bool:
    """Returns whether a class denies the other, as `not spam` does `spam`, and `N` does `Y`."""
    if YES_BY_NO.get(key) == other:
        return True
    own, theirs = ("".join(filter(str.isalnum, each)) for each in (key, other))
    return own.endswith(theirs) and own.removesuffix(theirs) in NEGATIONS
