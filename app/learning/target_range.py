"""Infers the range that a target can have, as far as its training values tell."""

import numpy as np

from app.data.dataset import MAX_NUMBER
from app.learning.samples import Flags
from app.learning.scaling import Floats

_NEAR = 2  # deviations
_MIN_PILE = 5
_PILE_SHARE = 0.01
_MANY_DISTINCT = 20
_RATING_TOPS = (5, 10)
_PERCENT, _HIGH_PERCENT = 100, 95


def range_of(sample: Floats, minimum: float, maximum: float, *, is_series: bool) -> tuple[float, float]:
    """Returns the lowest and highest prediction, from some ordinary values and the extremes of them all.

    A series is expected to set records, so only 0 and the top of a share hold it, and no top while it grows.
    Its sample is in time order.
    """
    floor = _floor(sample, minimum, is_series=is_series)
    ceiling = 0.0 - _floor(-sample, -maximum, is_series=is_series)
    if minimum >= 0 and not (is_series and _grows(sample)):
        ceiling = min(ceiling, _top_of_scale(sample, maximum, is_series=is_series))
    elif (
        -1 <= minimum < 0 < maximum <= 1
        and not is_series
        and min(-minimum, maximum) >= _HIGH_PERCENT / _PERCENT
    ):
        floor, ceiling = max(floor, -1.0), min(ceiling, 1.0)
    return float(floor), float(ceiling)


def _floor(sample: Floats, minimum: float, *, is_series: bool) -> float:
    std = float(sample.std())
    if not std:
        return -MAX_NUMBER
    if not is_series and _is_cut_off(sample, minimum):
        return minimum
    if not 0 <= minimum <= _NEAR * std:
        return -MAX_NUMBER
    # A long tail crowds against its least value, so a positive one stays positive.
    return minimum if not is_series and std > sample.mean() - minimum else 0.0


def _top_of_scale(sample: Floats, maximum: float, *, is_series: bool) -> float:
    if 0 <= 1 - maximum <= _NEAR * sample.std():
        return 1.0
    if maximum <= _PERCENT and _is_pile(sample >= _HIGH_PERCENT) and sample.std():
        return float(_PERCENT)
    is_rating = maximum in _RATING_TOPS and not is_series and _is_pile(sample == maximum) and sample.std()
    return maximum if is_rating else MAX_NUMBER


def _grows(sample: Floats) -> bool:
    """Returns whether the last tenth lies well above the first half."""
    early, late = sample[: len(sample) // 2 + 1], sample[len(sample) * 9 // 10 :]
    return bool(late.mean() - early.mean() > _NEAR * early.std())


def _is_cut_off(sample: Floats, minimum: float) -> bool:
    """Returns whether values pile up at their least, as those of a clipped measurement do."""
    distinct, counts = np.unique(sample, return_counts=True)
    is_peak = len(distinct) > _MANY_DISTINCT and counts[0] > _MIN_PILE * counts[1]
    return bool(is_peak and _is_pile(sample == minimum))


def _is_pile(flags: Flags) -> bool:
    return bool(np.count_nonzero(flags) >= max(_MIN_PILE, _PILE_SHARE * len(flags)))
