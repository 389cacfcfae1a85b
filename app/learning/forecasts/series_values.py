"""Reads a target's values around the ends of windows, and tells its outliers from a move to a new level."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset, Rows
from app.data.outliers import is_sentinel
from app.learning.clipping import OutlierLimits
from app.learning.samples import NO_ROW, Flags, Samples
from app.learning.scaling import Floats

_LEVEL_ROWS = 5
_MAX_JUMP = 6  # times as far as a series has come


@dataclass(frozen=True)
class SeriesValues:
    """Gives arrays by sample, step and the target's numbers, with NaN where a series has no value."""

    read: Callable[[Dataset, Rows], Floats]
    mean: tuple[float, ...]
    limits: OutlierLimits | None
    window: int

    def at(self, samples: Samples, offsets: range) -> Floats:
        rows = samples.around(offsets)
        values = self.read(samples.dataset, rows.ravel()).reshape(*rows.shape, -1)
        values[rows == NO_ROW] = np.nan
        return values

    def ordinary(self, samples: Samples, offsets: range) -> Floats:
        """Returns the values with NaN for outliers too."""
        values = self.at(samples, offsets)
        return np.where(self.is_outlier(values, samples), np.nan, values)

    def is_outlier(self, values: Floats, samples: Samples) -> Flags:
        """Flags the values beyond training's fences, unless their series has moved there too."""
        if self.limits is None:
            return np.zeros(values.shape, bool)
        flags = self.limits.is_outlier(values.reshape(-1, values.shape[2])).reshape(values.shape)
        if not (suspects := flags.any(axis=(1, 2))).any():
            return flags
        far, level = values[suspects], self._level(samples[suspects])
        minimum, maximum = self.limits.least, self.limits.most
        travelled = np.maximum(level - minimum, maximum - level)
        has_moved = ((level < minimum) | (level > maximum)) & (np.abs(far - level) <= _MAX_JUMP * travelled)
        # A run of sentinels, as from a broken sensor, is no new level.
        known = [end for each in self.limits.outliers for end in (each.least, each.most)]
        known += filter(is_sentinel, np.unique(far[far == level]).tolist())
        flags[suspects] &= ~has_moved | np.isin(far, known)
        return flags

    def last(self, samples: Samples) -> Floats:
        """Returns the latest ordinary value that the window has, or else the mean."""
        last = self.ordinary(samples, range(1))
        for back in range(1, self.window):
            if not (lacking := np.isnan(last).any(axis=(1, 2))).any():
                return last
            earlier = self.ordinary(samples[lacking], range(-back, 1 - back))
            last[lacking] = np.where(np.isnan(last[lacking]), earlier, last[lacking])
        return np.where(np.isnan(last), self.mean, last)

    def seasonal_naive(self, samples: Samples, season: int, horizon: int) -> Floats:
        """Repeats the last season. A missing value comes from the season before, or else is the last one."""
        values = self.last(samples)
        for back in (2, 1) if season > 1 else ():
            found = self.ordinary(samples, range(1 - back * season, 1 - back * season + min(season, horizon)))
            values = np.where(np.isnan(found), values, found)
        return values[:, np.arange(horizon) % season]

    def beyond_fences(self, samples: Samples) -> Floats | float:
        """Returns how far from the mean each series is, if it has moved beyond the fences, and else 0."""
        if self.limits is None:
            return 0.0
        level = self._level(samples)
        has_moved = self.limits.is_outlier(level[:, 0])[:, np.newaxis] & ~self.is_outlier(level, samples)
        return np.where(has_moved, level - self.mean, 0.0)

    def _level(self, samples: Samples) -> Floats:
        """Returns the median of each window's latest values."""
        latest = np.sort(self.at(samples, range(1 - min(self.window, _LEVEL_ROWS), 1)), axis=1)
        return np.take_along_axis(latest, np.count_nonzero(~np.isnan(latest), axis=1, keepdims=True) // 2, 1)
