"""Fits the 80% interval around a regression's estimates to its errors on held-out rows.

This is split conformal prediction. Errors are first divided by their usual size at each estimate, so that a
dear house gets a wider interval than a cheap one.
"""

import math
from dataclasses import dataclass

import numpy as np

from app.learning.scaling import Floats, subsample

COVERAGE = 0.8
MIN_INTERVAL_ROWS = 10  # With fewer, even the extremes of the errors hold less than that.
_MAX_KNOTS = 8
_MAX_VALUES, _MIN_SAMPLED_ROWS = 1 << 14, 1000
_MIN_SPREAD = 1e-3  # of the largest


@dataclass(frozen=True)
class PredictionInterval:
    """Holds the interval of one number, which reaches from `below` to `above` spreads around an estimate."""

    knots: tuple[float, ...]
    """Holds some estimates, in rising order."""
    spreads: tuple[float, ...]
    """Holds the usual size of an error at each knot."""
    below: float
    above: float

    def __post_init__(self) -> None:
        if not 0 < len(self.knots) == len(self.spreads) or (np.diff(self.knots) <= 0).any():
            raise ValueError("an interval needs rising knots, and a spread for each")
        if not np.isfinite([*self.knots, *self.spreads, self.below, self.above]).all():
            raise ValueError("an interval needs finite numbers")

    def around(self, estimates: Floats) -> tuple[Floats, Floats]:
        """Returns the low and the high end for each estimate."""
        spreads = _spreads_at(estimates, np.array(self.knots), np.array(self.spreads))
        return estimates - self.below * spreads, estimates + self.above * spreads


def fit_intervals(actual: Floats, estimates: Floats) -> tuple[PredictionInterval, ...]:
    """Returns an interval for each column, or none if the rows are too few."""
    rows = subsample(np.arange(len(actual)), max(_MIN_SAMPLED_ROWS, _MAX_VALUES // actual.shape[1]))
    estimates, errors = estimates[rows], actual[rows] - estimates[rows]
    if len(rows) < MIN_INTERVAL_ROWS or not np.isfinite(errors).all():
        return ()
    return tuple(map(_fit, estimates.T, errors.T))


def _fit(estimates: Floats, errors: Floats) -> PredictionInterval:
    count = min(max(1, math.isqrt(len(errors) // 15)), _MAX_KNOTS)  # Two for 60 rows, and eight for 1,000.
    order, size = np.argsort(estimates), len(errors) // count
    bins = order[np.linspace(0, len(errors) - 1, count * size).astype(int)].reshape(count, size)
    sizes = np.sort(np.abs(errors[bins]))[:, int(COVERAGE * size)]
    knots, alike = np.unique(estimates[bins[:, size // 2]], return_inverse=True)
    spreads = np.bincount(alike, sizes) / np.bincount(alike)
    spreads = np.maximum(spreads, _MIN_SPREAD * spreads.max() or 1.0)
    relative = np.sort(errors / _spreads_at(estimates, knots, spreads))
    # A new error falls between any two neighbours of n with a chance of 1 / (n + 1).
    ranks = np.array([1 - COVERAGE, 1 + COVERAGE]) / 2 * (len(errors) + 1)
    low, high = np.interp(ranks - 1, np.arange(len(errors)), relative).tolist()
    return PredictionInterval(tuple(knots.tolist()), tuple(spreads.tolist()), max(0.0, -low), max(0.0, high))


def _spreads_at(estimates: Floats, knots: Floats, spreads: Floats) -> Floats:
    """Interpolates between the knots. Past the end toward which errors grow, they go on growing."""
    slope = (spreads[-1] - spreads[0]) / (knots[-1] - knots[0]) if len(knots) > 1 else 0.0
    beyond = slope * (estimates - estimates.clip(knots[0], knots[-1]))
    return np.asarray(np.interp(estimates, knots, spreads) + np.maximum(beyond, 0))
