"""Defines what a forecast's outputs stand for: values in the series' own units, and their band."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.learning.forecasts.band import MIN_REACH, POINT_REACH, fit_band, short_history_stretch
from app.learning.forecasts.lineup import Lineup
from app.learning.forecasts.series_values import SeriesValues
from app.learning.forecasts.statistics import Outlook, SeriesStatistics
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import (
    Array,
)
from app.learning.tasks.numeric_columns import NumericColumnsTask
from app.learning.timeline import Timeline

LOW, MEDIAN, HIGH = QUANTILES = range(3)
_NEAR_ZERO = 0.2  # of the anchor's mean error


@dataclass(frozen=True)
class SeriesOutputs(NumericColumnsTask):
    """Turns a forecast's outputs into values and back.

    Checkpoints of release 0.1.0 have no `statistics`, and so neither a band nor windows that are scaled.
    """

    window: int = 1
    horizon: int = 1
    from_last: bool = False
    """Tells whether outputs that are not `by_window` are the change from the last value."""
    timeline: Timeline | None = None
    statistics: SeriesStatistics | None = None
    by_window: bool = False
    """Tells whether inputs and outputs are scaled by their own window, in place of `scaling`."""
    has_quantiles: bool = False
    """Tells whether the network gives three quantiles of each number, of which the median is the forecast."""
    stretch: tuple[float, ...] = ()
    """Holds for each number how much wider the held-out errors asked its band to be."""
    least_reach: tuple[float, ...] = ()
    """Holds for each number how far its band reaches at least before that, in the anchor's mean errors."""
    obeys_closures: bool = True
    """Is false for outputs that are not the network's, which are then never set to zero."""

    calibrates = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.statistics is None:
            if self.by_window or self.has_quantiles:
                raise ValueError("scaled windows and quantiles need the series' statistics")
        elif self.timeline is None or not self.statistics.scaler.fits(self.horizon, self.size):
            raise ValueError("the series' statistics do not fit the forecast")
        if {len(self.stretch), len(self.least_reach)} - {0, self.size}:
            raise ValueError("there must be a band for each number")

    @property
    def shape(self) -> tuple[int, ...]:
        count = self.horizon * self.size
        return (count, len(QUANTILES)) if self.has_quantiles else (count,)

    def calibrated(self, outputs: Floats, encoded: Array, samples: Samples) -> Self:
        if (outlook := self._outlook(samples)) is None:
            return self
        value, below, above = self._forecasts(outputs, samples, outlook)
        errors = self._values.ordinary(samples, self._future) - self._bounded(value, samples, outlook)
        counts = ~np.isnan(errors) & ~outlook.is_closed
        rows = len(replace(samples, picks=samples.picks + self.horizon).history_rows(self.horizon))
        scaled = np.stack([errors, below, above]) / outlook.unit
        bands = []
        for n in range(self.size):
            errors, below, above = scaled[:, counts[..., n], n]
            bands.append(fit_band(errors, below, above, rows, self.horizon))
        least_reach, stretch = zip(*bands, strict=True)
        return replace(self, least_reach=least_reach, stretch=stretch)

    def uncalibrated(self) -> Self:
        """Returns the target that leaves the baseline as it is usually defined, closures or not."""
        return replace(self, stretch=(), least_reach=(), obeys_closures=False)

    @property
    def _future(self) -> range:
        return range(1, self.horizon + 1)

    @property
    def _season(self) -> int:
        return self.timeline.season if self.timeline else 1

    @property
    def _values(self) -> SeriesValues:
        return SeriesValues(self.values_at, self.mean, self.limits, self.window)

    def _outlook(self, samples: Samples) -> Outlook | None:
        if not (self.statistics and self.timeline):
            return None
        return self.statistics.outlook(Lineup.of(self.timeline, samples), self._values)

    def _frame(self, samples: Samples, outlook: Outlook | None) -> tuple[Floats, Floats]:
        """Returns the value that an output of 0 stands for, and how much an output of 1 adds."""
        if outlook and self.by_window:
            return np.where(outlook.is_closed, 0.0, outlook.anchor), outlook.unit
        origin = self._values.last(samples) if self.from_last else self._values.beyond_fences(samples)
        mean, std = (self.scaling.mean, self.scaling.std) if self.scaling else (0.0, 1.0)
        return np.add(origin, mean), np.array(std)

    def _split(self, outputs: Floats) -> Floats:
        """Returns the outputs by quantile, if there are several, then by sample, step and number."""
        return np.moveaxis(outputs.reshape(len(outputs), self.horizon, self.size, -1), 3, 0).astype(
            np.float64
        )

    def _as_outputs(self, values: list[Floats], origin: Floats, unit: Floats) -> Floats:
        changes = np.stack([(each - origin) / unit for each in values], axis=3)
        return changes.reshape(-1, *self.shape).astype(np.float32)

    def _forecasts(self, outputs: Floats, samples: Samples, outlook: Outlook | None) -> tuple[Floats, ...]:
        """Returns the values and how far any band reaches below and above them before calibration."""
        origin, unit = self._frame(samples, outlook)
        given = self._split(outputs)
        value = origin + given[MEDIAN if self.has_quantiles else 0] * unit
        if outlook is None:
            return (value,)
        if not self.has_quantiles:
            return value, POINT_REACH * outlook.unit, POINT_REACH * outlook.unit
        reaches = (given[MEDIAN] - given[LOW], given[HIGH] - given[MEDIAN])
        return value, *(each * unit for each in reaches)

    def _answers(self, outputs: Floats, samples: Samples) -> dict[str, Floats]:
        outlook = self._outlook(samples)
        value, *reaches = self._forecasts(outputs, samples, outlook)
        value = self._bounded(value, samples, outlook)
        if outlook and self.has_quantiles and self.obeys_closures:
            # The median of a series that is mostly zero is zero, which a network only ever comes near.
            is_zero = (outlook.moments.least == 0)[:, np.newaxis] & (
                np.abs(value) < _NEAR_ZERO * outlook.unit
            )
            value = np.where(is_zero, 0.0, value)
        if not reaches:
            return {"value": value}
        assert self.timeline is not None and outlook is not None
        doubt = short_history_stretch(samples.depths(), self.timeline.short_rows)[:, np.newaxis, np.newaxis]
        least = np.array(self.least_reach or MIN_REACH) * outlook.unit
        below, above = (np.maximum(each, least) * doubt * np.array(self.stretch or 1.0) for each in reaches)
        low, high = self._bounded(np.stack([value - below, value + above]), samples, outlook)
        return {"value": value, "low": low, "high": high}

    def _bounded(self, values: Floats, samples: Samples, outlook: Outlook | None) -> Floats:
        """Returns the values within what each series can have. An overflow stays one, to be noticed."""
        if not (outlook and self.statistics and self.timeline):
            return self._in_range(values)
        moments, ceiling = outlook.moments, np.transpose(self.ranges)[1]
        is_signed = self.statistics.is_signed(self.timeline, samples) | (moments.least < 0)
        floor, ceiling = np.where(is_signed, -np.inf, 0.0), np.where(moments.most > ceiling, np.inf, ceiling)
        bounded = values.clip(floor[:, np.newaxis], ceiling[:, np.newaxis])
        return np.where(
            np.isinf(values), values, np.where(outlook.is_closed & self.obeys_closures, 0.0, bounded)
        )
