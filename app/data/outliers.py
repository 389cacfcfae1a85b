"""Tells outliers from a long tail: a tail thins out by degrees, while outliers lie beyond a wide gap."""

import math
import re
from dataclasses import dataclass

import numpy as np

from app.data.dataset import MAX_NUMBER, Floats

MIN_VALUES = 10
SAMPLED_ROWS = 100_000
NO_FENCES = (-MAX_NUMBER, MAX_NUMBER)

# A gap is measured by how many times farther from the median the next value lies.
SENTINEL_GAP = 2.5
MIN_GAP = 6
_GROUP_GAP = 50
_MAX_GAP = 1000
_LOG_ODDS = 7  # A power-law tail leaves a wider gap than is allowed in one column of e^7.
_TAIL_VALUES = 30
_MAX_ISOLATED = 10
_ISOLATED_SHARE = 0.005
_TYPO_SHARE = 0.02
_GROUP_SHARE = 0.05
_SLIPS = (10, 100, 1000)  # What a lost decimal mark multiplies by.
_USUAL_WIDTHS = 3
_FEW_DISTINCT = 20
_NINES = re.compile(r"9{2,}\.(0|9+)|9{2,}[78]\.0")
_INTEGER_ENDS = {2**15 - 1, -(2**15), 2**16 - 1, 2**31 - 1, -(2**31), 2**32 - 1}
_HUGE = 1e18


def is_sentinel(value: float) -> bool:
    """Returns whether a number is of the kind that stands for no value, such as -9999 or 65535."""
    return value in _INTEGER_ENDS or abs(value) >= _HUGE or is_nines(value)


def is_nines(value: float) -> bool:
    """Returns whether a number is a sentinel that could also be a price, such as 9999 or 99.99."""
    return bool(_NINES.fullmatch(repr(abs(float(value)))))


def fences_of(
    sample: Floats, total: int, *, groups: bool = False, typos: bool = False
) -> tuple[float, float]:
    """Returns the values below and above which one is an outlier, from a sample of `total` values.

    Many different values beyond a gap are a population of their own, and are outliers only with `groups`.
    With `typos`, so are as many as typing errors could account for.
    """
    values = np.sort(sample[~np.isnan(sample)])
    core = _without_sentinels(values)
    if len(values) < MIN_VALUES or not len(core) or core[0] == core[-1]:
        return NO_FENCES
    median = float(core[len(core) // 2])
    # Without the median's own rows, a column that is mostly 0 is judged by the rest.
    distances = np.sort(np.abs(core[core != median] - median))
    is_varied = np.count_nonzero(np.diff(core)) >= _FEW_DISTINCT
    width = float(distances[(len(distances) - 1) * 9 // 10])
    bulk = _Bulk(median, width, len(distances), bool(is_varied), total / len(sample), groups, typos)
    low = median - bulk.reach(values[values < median][::-1])
    high = median + bulk.reach(values[values > median])
    if is_varied and values[0] < 0 <= core[0]:  # However near, -999 is no amount.
        low = max(low, float(values[values < 0][-1]) / 2)
    return max(low, NO_FENCES[0]), min(high, NO_FENCES[1])


def _without_sentinels(values: Floats) -> Floats:
    """Returns sorted values without the sentinels at their ends."""
    for _ in range(_MAX_ISOLATED):
        ends = [end for end in (*values[:1], *values[-1:]) if is_sentinel(end)]
        if not ends:
            break
        values = values[~np.isin(values, ends)]
    return values


@dataclass(frozen=True)
class _Bulk:
    median: float
    width: float
    """Nine in ten of the other values lie within this distance of the median."""
    count: int
    """So many values differ from the median."""
    is_varied: bool
    thinning: float
    """Each value of the sample stands for so many values."""
    groups: bool
    typos: bool

    def reach(self, side: Floats) -> float:
        """Returns how far from the median the fence lies, given one side's values from the inside out."""
        distances = np.abs(side - self.median)
        steps = np.maximum(np.append(0, distances), self.width)
        for place in np.flatnonzero(steps[1:] > SENTINEL_GAP * steps[:-1]):
            inner, outer, tail = float(steps[place]), float(steps[place + 1]), distances[:place]
            if self._are_outliers(side[place:], outer / inner, tail):
                return min(inner * self._widest_gap(tail), (inner + outer) / 2)
        return float(steps[-1]) * self._widest_gap(distances) if self.count >= MIN_VALUES else math.inf

    def _are_outliers(self, far: Floats, gap: float, tail: Floats) -> bool:
        distinct, counts = np.unique(far, return_counts=True)
        if len(distinct) <= _FEW_DISTINCT:
            others = [not self._is_code(value) for value in distinct.tolist()]
            distinct, counts = distinct[others], counts[others]
        if not len(distinct):
            return True
        if self.count < MIN_VALUES or gap <= self._widest_gap(tail, len(distinct)):
            return False
        if counts.sum() <= max(2, min(_MAX_ISOLATED, _ISOLATED_SHARE * self.count)):
            return True
        if self.typos and self._could_be_typos(np.repeat(distinct, counts), gap):
            return True
        is_repeated = self.is_varied and len(distinct) == 1 and distinct[0] != 0
        is_group = gap > _GROUP_GAP and counts.sum() <= _GROUP_SHARE * self.count
        return bool(is_group and (self.groups or is_repeated))

    def _could_be_typos(self, far: Floats, gap: float) -> bool:
        """Returns whether far values are absurd, or usual but for a factor. Rare large claims are not."""
        if not self.is_varied or len(far) > _GROUP_SHARE * self.count or not far.all():
            return False
        offsets = (far[:, np.newaxis] / np.array(_SLIPS) - self.median) / self.width
        nearest = np.take_along_axis(offsets, np.abs(offsets).argmin(axis=1, keepdims=True), 1)
        have_slipped = (
            np.abs(nearest).max() <= _USUAL_WIDTHS and abs(np.median(nearest)) <= 2 / len(far) ** 0.5
        )
        return bool(have_slipped or (gap > _MAX_GAP and len(far) <= _TYPO_SHARE * self.count))

    def _is_code(self, value: float) -> bool:
        """Returns whether a value marks a missing one. Among a few prices, 99 or 999 is just one more."""
        return is_sentinel(value) and (self.is_varied or not 0 < value < 1000)

    def _widest_gap(self, tail: Floats, beyond: int = 1) -> float:
        """Returns the widest gap that the tail could leave before its last `beyond` values."""
        top = np.log(tail[-1 - min(_TAIL_VALUES, len(tail) // 2) :])
        heaviness = float(np.mean(top[1:] - top[0])) if len(top) > 1 else 0.0  # Hill's estimator.
        exponent = heaviness * (_LOG_ODDS + math.log(self.thinning)) / beyond
        return max(MIN_GAP, math.exp(min(exponent, math.log(_MAX_GAP))))
