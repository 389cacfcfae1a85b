"""Finds the rows of a table in another that was saved with fewer or more digits."""

from collections.abc import Sequence

import numpy as np

from app.data.dataset import Column, Flags, Floats, Rows
from app.data.fingerprints import row_keys
from app.data.scanning import seeded_rows

_SAMPLED_ROWS = 20_000
_SEARCHED_COLUMNS = 8
_MAX_DISTANCE = 0.1  # deviations
_DECIMALS = range(-6, 13)
# Where chance matches this share of the rows, it matches more than that share of them twice.
_MIN_MATCHED = 0.05
_MAX_MATCHED_TWICE = 0.02
_MIN_MATCHES = 20  # Fewer cannot show that.


def rounded_rows(old: Sequence[Column], new: Sequence[Column]) -> tuple[Rows, Rows] | None:
    """Returns rows of `old`, and those of `new` that equal them but for rounding. Chance alone gives None."""
    sizes = len(old[0].values), len(new[0].values)
    if max(sizes) > _SAMPLED_ROWS:  # Most tables have none, which a look at some rows shows.
        samples = (seeded_rows(range(size), _SAMPLED_ROWS) for size in sizes)
        if not len(_matches(old, new, *samples)[0]):
            return None
    olds, news, twice = _matches(old, new, *map(np.arange, sizes))
    are_many = len(news) >= max(_MIN_MATCHES, _MIN_MATCHED * min(sizes))
    return (olds, news) if are_many and twice <= _MAX_MATCHED_TWICE * len(news) else None


def _matches(old: Sequence[Column], new: Sequence[Column], olds: Rows, news: Rows) -> tuple[Rows, Rows, int]:
    """Returns the pairs that match and are not equal, and how many of their new rows match a second row."""
    from scipy.spatial import KDTree  # Slow to import, and seldom needed.

    numbers = [n for n, pair in enumerate(zip(old, new, strict=True)) if {x.type for x in pair} == {"number"}]
    if not numbers:
        return olds[:0], news[:0], 0
    old, new = [each.take(olds) for each in old], [each.take(news) for each in new]
    old_keys, firsts = np.unique(row_keys(old), return_index=True)
    asked = np.flatnonzero(~np.isin(row_keys(new), old_keys))
    searched = sorted(numbers, key=lambda n: -len(np.unique(old[n].values[:100])))[:_SEARCHED_COLUMNS]

    def points(columns: Sequence[Column], rows: Rows) -> Floats:
        others = [each for n, each in enumerate(columns) if n not in numbers]
        exact = row_keys(others)[rows] >> np.uint64(16) if others else np.zeros(len(rows))
        near = (columns[n].values[rows] / (np.nan_to_num(old[n].values).std() or 1) for n in searched)
        return np.nan_to_num(np.column_stack([exact.astype(np.float64), *near]))

    tree = KDTree(points(old, firsts), balanced_tree=False)
    _, nearest = tree.query(points(new, asked), 2, p=np.inf, distance_upper_bound=_MAX_DISTANCE)
    places, ranks = np.nonzero(nearest < len(firsts))
    left, right = firsts[nearest[places, ranks]], asked[places]
    for n in numbers:
        is_same = _differ_by_rounding(old[n].values[left], new[n].values[right])
        left, right = left[is_same], right[is_same]
    right, places, counts = np.unique(right, return_index=True, return_counts=True)
    return olds[left[places]], news[right], int(np.count_nonzero(counts > 1))


def _differ_by_rounding(first: Floats, second: Floats) -> Flags:
    """Returns whether numbers differ by less than a unit of the shorter one's last digit."""
    flags = (first == second) | (np.isnan(first) & np.isnan(second))
    distances = np.abs(first - second)
    for decimals in _DECIMALS:
        rows = np.flatnonzero(~flags & (distances < 0.999999 * 10.0**-decimals))
        for values in (first[rows], second[rows]):
            flags[rows] |= np.round(values, decimals) == values
    return np.asarray(flags)
