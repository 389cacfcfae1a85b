"""Holds what a forecast learns of its series beside the weights, and applies it to windows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from app.data.dataset import Dataset, Rows
from app.learning.forecasts.closures import Closure, find_closures
from app.learning.forecasts.lineup import Lineup
from app.learning.forecasts.series_values import SeriesValues
from app.learning.forecasts.window_scaling import Moments, ScaledSeries, WindowScaler
from app.learning.samples import NO_ROW, Flags, Samples
from app.learning.scaling import Floats, subsample
from app.learning.timeline import Timeline

_SAMPLED_WINDOWS, _SAMPLED_VALUES = 10_000, 1 << 19


class Outlook(NamedTuple):
    """Holds what is known of the steps ahead before the network runs, by sample, step and number."""

    anchor: Floats
    unit: Floats
    """Holds the usual size of the anchor's error."""
    is_closed: Flags
    """Flags the steps that a closure makes zero. It has one value for all of the target's numbers."""
    moments: Moments


@dataclass(frozen=True)
class SeriesStatistics:
    """Holds what training showed of one head's series. Checkpoints store its fields."""

    scaler: WindowScaler
    closures: tuple[Closure, ...] = ()
    signed: tuple[tuple[tuple[str, ...], ...], ...] = ()
    """Names for each of the target's numbers the series in which it was ever negative."""

    @classmethod
    def fit(cls, timeline: Timeline, samples: Samples, values: SeriesValues, answers: Rows) -> Self:
        """Fits the training `samples`, which forecast the rows in `answers`."""
        dataset = samples.dataset
        is_zero = np.count_nonzero(values.read(dataset, answers), axis=1) == 0
        closures = tuple(
            each for name in timeline.known for each in find_closures(dataset[name], answers, is_zero)
        )
        count = min(_SAMPLED_WINDOWS, max(64, _SAMPLED_VALUES // (timeline.horizon * len(values.mean))))
        lineup = Lineup.of(timeline, samples[subsample(np.arange(len(samples)), count)])
        lines = _informative(lineup, values, _is_closed(lineup, closures))
        scaler = WindowScaler.fit(lineup, lines, lineup.future(lines), values.mean)
        return cls(scaler, closures, _signed_series(timeline, samples, values))

    def inheriting(self, old: Self) -> Self:
        """Returns the statistics with the scaler that the checkpoint's weights know."""
        signed = (
            tuple(dict.fromkeys(new + earlier)) for new, earlier in zip(self.signed, old.signed, strict=True)
        )
        return replace(self, scaler=old.scaler, signed=tuple(signed))

    def series(self, lineup: Lineup, values: SeriesValues) -> ScaledSeries:
        return self.scaler.series(lineup, _informative(lineup, values, _is_closed(lineup, self.closures)))

    def outlook(self, lineup: Lineup, values: SeriesValues) -> Outlook:
        is_closed = _is_closed(lineup, self.closures)
        lines = _informative(lineup, values, is_closed)
        moments = self.scaler.moments(lineup, lines)
        unit = moments.spread[:, np.newaxis] * np.array(self.scaler.errors)
        anchor = self.scaler.anchors(lineup, lines, moments)
        if self.scaler.anchor == "level" and (limits := values.limits):
            # A steady series that has jumped past the fences teaches no network to follow it.
            has_jumped = limits.is_outlier(moments.last) & ~(
                limits.is_outlier(moments.least) & limits.is_outlier(moments.most)
            )
            anchor = np.where(has_jumped[:, np.newaxis], moments.last[:, np.newaxis], anchor)
        return Outlook(anchor, unit, lineup.future(is_closed)[..., np.newaxis], moments)

    def is_signed(self, timeline: Timeline, samples: Samples) -> Flags:
        """Returns by sample and number whether the series was ever negative in training."""
        if not any(self.signed):
            return np.zeros((len(samples), len(self.signed)), bool)
        assert samples.steps is not None
        _, firsts, owners = np.unique(samples.steps.series[samples.picks], True, True)
        names = _names(timeline, samples.dataset, samples.rows[firsts])
        return np.array([[name in each for each in self._signed_sets] for name in names])[owners]

    @cached_property
    def _signed_sets(self) -> list[frozenset[tuple[str, ...]]]:
        return [frozenset(each) for each in self.signed]


def _is_closed(lineup: Lineup, closures: tuple[Closure, ...]) -> Flags:
    flags = np.zeros(len(lineup), bool)
    for closure in closures:
        rows = lineup.rows_of(closure.column)
        flags |= (rows != NO_ROW) & closure.holds(lineup.samples.dataset[closure.column], rows)
    return flags


def _informative(lineup: Lineup, values: SeriesValues, is_closed: Flags) -> Floats:
    """Returns each line's values. Padding, outliers and closures say nothing of a series, and are NaN."""
    lines = values.ordinary(replace(lineup.samples, picks=lineup.places.clip(min=0)), range(1))[:, 0]
    lines[(lineup.places == NO_ROW) | is_closed] = np.nan
    return lines


def _signed_series(
    timeline: Timeline, samples: Samples, values: SeriesValues
) -> tuple[tuple[tuple[str, ...], ...], ...]:
    """Looks at the held-out period too, as a series may first fall below zero there, but at no test rows."""
    dataset, steps = samples.dataset, samples.steps
    assert steps is not None
    places = np.flatnonzero((values.read(dataset, steps.rows) < 0).any(axis=1))
    if "test" in dataset.splits:
        places = places[steps.rows[places] < dataset.span("test").start]
    if not len(places):
        return ((),) * len(values.mean)
    is_negative = values.ordinary(replace(samples, picks=places), range(1))[:, 0] < 0
    firsts = (
        own[np.unique(steps.series[own], return_index=True)[1]] for own in map(places.compress, is_negative.T)
    )
    return tuple(tuple(_names(timeline, dataset, steps.rows[each])) for each in firsts)


def _names(timeline: Timeline, dataset: Dataset, rows: Rows) -> list[tuple[str, ...]]:
    return [tuple(timeline.name_of(dataset, row).values()) for row in rows.tolist()]
