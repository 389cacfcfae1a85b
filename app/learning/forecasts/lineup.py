"""Lays the rows of some windows and their horizons out in one run, padded where a series has none."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from app.data.dataset import Rows
from app.data.zones import Seconds
from app.learning.horizon import Horizon, horizon_of
from app.learning.samples import NO_ROW, Flags, Samples
from app.learning.timeline import Timeline
from engine.kernels.dtypes import Array


@dataclass(frozen=True)
class Lineup:
    """Holds lines, which overlapping windows share. A sample has `window` lines, then its horizon's."""

    timeline: Timeline
    samples: Samples
    starts: Rows
    """Holds each sample's first line."""
    places: Rows
    """Holds each line's place among the samples' steps, or NO_ROW."""
    open_starts: Rows
    """Holds the first line of each window whose horizon is still to come, or partly. It shares no line."""
    open_horizons: Horizon | None

    @classmethod
    def of(cls, timeline: Timeline, samples: Samples) -> Self:
        assert samples.steps is not None
        picks, order = np.unique(samples.picks, return_inverse=True)
        distinct, span = Samples(samples.dataset, picks, samples.steps), timeline.window + timeline.horizon
        starts, places = _lay_out(timeline, distinct, np.zeros(len(picks), bool))
        is_observed = (places != NO_ROW) & timeline.is_observed(samples.dataset, samples.steps.rows[places])
        counts = np.concatenate([[0], np.cumsum(is_observed)])
        is_open = counts[starts + span] - counts[starts + timeline.window] < timeline.horizon
        if timeline.masks_blanks and is_open.any():
            is_open = ~timeline.is_followed(samples.dataset, samples.steps, timeline.horizon)[picks]
        if not is_open.any():
            return cls(timeline, samples, starts[order], places, starts[:0], None)
        starts, places = _lay_out(timeline, distinct, is_open)
        horizons = horizon_of(timeline, distinct[is_open])
        return cls(timeline, samples, starts[order], places, starts[is_open], horizons)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def rows(self) -> Rows:
        """Returns each line's row of the dataset, or NO_ROW."""
        assert self.samples.steps is not None
        rows = np.where(self.places == NO_ROW, NO_ROW, self.samples.steps.rows[self.places])
        if self.open_horizons:
            rows[self._open_lines] = self.open_horizons.rows
        return rows

    @property
    def is_gap(self) -> Flags:
        return np.asarray((self.places != NO_ROW) & (self.rows == NO_ROW))

    def rows_of(self, name: str) -> Rows:
        """Returns the rows to read a column from.

        A step to come that has no row takes a known column's commonest value at that point of the season.
        """
        if name not in self.timeline.known or not self.open_horizons:
            return self.rows
        rows, (windows, steps) = self.rows.copy(), np.nonzero(self.open_horizons.rows == NO_ROW)
        earlier = rows[self.open_starts[windows, np.newaxis] + self.timeline.same_phase()[steps]]
        codes = self.samples.dataset[name].categorical().values[earlier]
        is_row = earlier != NO_ROW
        votes = ((codes[:, :, np.newaxis] == codes[:, np.newaxis]) & is_row[:, np.newaxis]).sum(axis=2)
        rows[self._open_lines[windows, steps]] = earlier[
            np.arange(len(steps)), (votes * is_row).argmax(axis=1)
        ]
        return rows

    def times(self) -> Seconds:
        """Returns each line's time by the wall clock, or NaN in the padding."""
        assert self.samples.steps is not None
        times = np.where(self.places == NO_ROW, np.nan, self.samples.steps.wall[self.places])
        if self.open_horizons:
            times[self._open_lines] = self.open_horizons.times
        return times

    def past(self, values: Array, which: slice = slice(None)) -> Array:
        """Returns the lines' values in the samples' windows, with the steps on the last axis."""
        return np.asarray(sliding_window_view(values, self.timeline.window, axis=0)[self.starts[which]])

    def future(self, values: Array) -> Array:
        """Returns the lines' values by sample and step ahead."""
        return np.asarray(values[self._ahead_of(self.starts)])

    @property
    def _open_lines(self) -> Rows:
        return self._ahead_of(self.open_starts)

    def _ahead_of(self, starts: Rows) -> Rows:
        return starts[:, np.newaxis] + self.timeline.window + np.arange(self.timeline.horizon)


def _lay_out(timeline: Timeline, samples: Samples, is_apart: Array) -> tuple[Rows, Rows]:
    """Returns the first line of each of these sorted, distinct samples, and each line's place."""
    assert samples.steps is not None
    picks, series, span = samples.picks, samples.steps.series, timeline.window + timeline.horizon
    shares_lines = (np.diff(series[picks]) == 0) & ~is_apart[1:] & ~is_apart[:-1]
    sizes = np.append(np.where(shares_lines, np.minimum(np.diff(picks), span), span), span)[: len(picks)]
    starts, owners = np.cumsum(sizes) - sizes, np.repeat(picks, sizes)
    places = np.arange(len(owners)) + np.repeat(picks + 1 - timeline.window - starts, sizes)
    inside = places.clip(0, len(series) - 1)
    return starts, np.where((inside == places) & (series[inside] == series[owners]), places, NO_ROW)
