"""Scores forecasts in ways that compare between series of different sizes."""

import math
from typing import NamedTuple, Self

import numpy as np

from app.learning.samples import Flags
from app.learning.scaling import Floats, blocks
from engine.kernels.dtypes import Array

ACTUAL, PREDICTED, NAIVE_ERROR, LOW, HIGH = range(5)
"""These lie along the second axis of a summary. Older evaluations kept only the first two."""

_EXACT = 1e-9  # of the change from row to row


def is_scored(actual: Floats) -> Flags:
    """Returns whether each step has all of its numbers, which lie along the last axis."""
    return np.asarray(~np.isnan(actual).any(axis=-1))


def scored(summary: Array) -> Array:
    """Returns the steps of a summary that have their actual values."""
    flags = is_scored(summary[:, ACTUAL])
    return summary if flags.all() else summary[flags]


class ErrorSums(NamedTuple):
    """Holds sums over a summary's values, which add up over its parts."""

    values: float
    absolute: float
    squared: float
    relative: float
    scaled: float
    scaled_values: float
    """Counts the values whose history ever changed. The others have nothing for MASE to divide by."""

    @classmethod
    def of(cls, summary: Array) -> Self:
        totals = np.zeros(len(cls._fields))
        for block in blocks(len(summary), summary[0].size):
            actual, predicted, naive = (summary[block, each] for each in (ACTUAL, PREDICTED, NAIVE_ERROR))
            errors, sizes = np.abs(actual - predicted), np.abs(actual) + np.abs(predicted)
            shares = (
                np.divide(errors, each, out=np.zeros(errors.shape), where=each > 0).sum()
                for each in (sizes, naive)
            )
            totals += errors.size, errors.sum(), np.square(errors).sum(), *shares, np.count_nonzero(naive > 0)
        return cls(*totals.tolist())

    def metrics(self) -> dict[str, float]:
        """Returns the scores, with sMAPE in percent. If no history ever changed, MASE is the plain MAE."""
        mae = self.absolute / self.values
        return {
            "mase": self.scaled / self.scaled_values if self.scaled_values else mae,
            "smape": 200 * self.relative / self.values,
            "mae": mae,
            "rmse": math.sqrt(self.squared / self.values),
        }


def naive_errors(values: Floats, series: Array, season: int) -> Floats:
    """Returns for each row the mean change over a season in its series so far, which MASE divides by.

    Where a series is too short for that, or repeats exactly, it is the mean change from row to row.
    """
    seasonal, stepwise = (_mean_changes(values, series, lag) for lag in (season, 1))
    return np.where(seasonal > _EXACT * stepwise, seasonal, stepwise)


def _mean_changes(values: Floats, series: Array, lag: int) -> Floats:
    changes = np.full(values.shape, np.nan)
    changes[lag:] = np.where(
        (series[lag:] == series[:-lag])[:, np.newaxis], values[lag:] - values[:-lag], np.nan
    )
    is_there, changes = ~np.isnan(changes), np.nan_to_num(np.abs(changes))
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    sizes = np.diff(firsts, append=len(series))
    # In each series' own unit, or a small one's sums would be lost beside those of a large one before it.
    units = np.repeat(np.maximum.reduceat(changes, firsts), sizes, axis=0)
    shares = np.divide(changes, units, out=np.zeros(changes.shape), where=units > 0)
    sums, counts = (
        (total := np.cumsum(each, axis=0)) - np.repeat(total[firsts], sizes, axis=0)
        for each in (shares, is_there)
    )
    return np.asarray(sums * units / np.maximum(counts, 1))
