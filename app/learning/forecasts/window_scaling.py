"""Scales each window by its own level and spread, so that one network serves series of any size."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from app.learning.forecasts.lineup import Lineup
from app.learning.scaling import VALUES_IN_CACHE, Floats, blocks

Anchor = Literal["level", "last value", "last season", "usual season"]
"""Names a simple forecast. The network gives the change from it."""

MAX_CHANGE = 50.0  # After a flat window, any change is vast by the window's spread.
_PRIOR_ROWS = 2  # A window of a few rows says little of its spread, so the usual one counts as so many more.
_MIN_RELATIVE_SPREAD = 1e-6  # Inputs are float32.
_MAX_PULL = 2.0
_MIN_ERROR = 1e-3  # spreads
_MAX_ZERO = 10.0  # spreads


class Moments(NamedTuple):
    """Describes windows. Each array is by sample, then by the target's numbers."""

    level: Floats
    spread: Floats
    last: Floats
    present: Floats
    least: Floats
    most: Floats


class ScaledSeries(NamedTuple):
    """Holds what Inputs read of a target. The last axis of each array runs through its numbers."""

    values: Floats
    """Holds each line's value as it is, or NaN."""
    level: Floats
    spread: Floats
    summaries: dict[str, Floats]
    """Holds by role what scaling would hide of each window."""

    def part(self, span: slice) -> "ScaledSeries":
        values, level, spread = (each[:, span] for each in self[:3])
        return ScaledSeries(
            values, level, spread, {role: each[:, span] for role, each in self.summaries.items()}
        )


@dataclass(frozen=True)
class WindowScaler:
    """Holds what training showed of its windows, for each of the target's numbers. Checkpoints store it."""

    mean: tuple[float, ...]
    """Holds the level of a window that has no value."""
    relative_spread: tuple[float, ...]
    """Holds the usual spread, as a share of the level."""
    small_spread: tuple[float, ...]
    """Holds the spread of a window of zeros."""
    levels: tuple[tuple[float, ...], ...] = ()
    """Holds the lowest and the highest usual level."""
    anchor: Anchor = "level"
    errors: tuple[tuple[float, ...], ...] = ()
    """Holds for each step ahead the anchor's mean error, in spreads. It is the unit of the outputs."""
    follows_level: bool = False
    """Tells whether errors go more by a window's level than by its own spread, as those of sales do."""

    @classmethod
    def fit(cls, lineup: Lineup, values: Floats, truth: Floats, mean: tuple[float, ...]) -> Self:
        """Fits the lines' `values` and each sample's `truth`. Both have NaN for what says nothing."""
        plain = _moments(lineup, values, np.array(mean))
        relative, small = [], []
        for level, spread in zip(np.abs(plain.level.T), plain.spread.T, strict=True):
            varies = spread > _MIN_RELATIVE_SPREAD * level
            shares = spread[varies] / np.maximum(level, spread)[varies]
            relative.append(float(np.median(shares)) if varies.any() else 1.0)
            small.append(float(np.quantile(spread[varies], 0.1)) if varies.any() else 1.0)
        scaler = cls(
            mean, tuple(relative), tuple(small), _tuples(np.quantile(plain.level, (0.02, 0.98), axis=0))
        )
        anchors: list[Anchor] = ["level", "last value"]
        if lineup.timeline.sees_season:
            anchors += ["last season", "usual season"]
        tried = (replace(scaler, anchor=each)._with_errors(lineup, values, truth) for each in anchors)
        best = min(tried, key=lambda pair: pair[1])
        by_level = replace(best[0], follows_level=True)._with_errors(lineup, values, truth)
        return min(best, by_level, key=lambda pair: pair[1])[0]

    def _with_errors(self, lineup: Lineup, values: Floats, truth: Floats) -> tuple[Self, float]:
        """Returns the scaler with its `errors`, and their negative log likelihood as Laplace's."""
        moments = self.moments(lineup, values)
        errors = np.abs(truth - self.anchors(lineup, values, moments)) / moments.spread[:, np.newaxis]
        counts = np.maximum((~np.isnan(truth)).sum(axis=0), 1)
        means = np.maximum(np.nansum(np.minimum(errors, MAX_CHANGE), axis=0) / counts, _MIN_ERROR)
        return replace(self, errors=_tuples(means)), float(
            np.log(means.mean()) + np.log(moments.spread).mean()
        )

    def fits(self, horizon: int, size: int) -> bool:
        """Returns whether it has figures for so many steps ahead and so many numbers."""
        rows = (self.mean, self.relative_spread, self.small_spread, *self.levels, *self.errors)
        return (len(self.levels), len(self.errors)) == (2, horizon) and all(len(row) == size for row in rows)

    def moments(self, lineup: Lineup, values: Floats) -> Moments:
        plain = _moments(lineup, values, np.array(self.mean))
        size = np.abs(plain.level)
        # A long window that hardly moves has shown that, so there the prior fades fast.
        prior = (
            size
            * self.relative_spread
            * (_PRIOR_ROWS / (_PRIOR_ROWS + np.maximum(plain.present - 1, 0))) ** 2
        )
        flat = np.where(size > 0, size * self.relative_spread, self.small_spread)
        spread = np.where(plain.spread > 0, plain.spread + np.minimum(prior, plain.spread), flat)
        if self.follows_level:
            spread = flat.clip(spread / _MAX_PULL, spread * _MAX_PULL)
        return plain._replace(spread=np.maximum(spread, _MIN_RELATIVE_SPREAD * size))

    def anchors(self, lineup: Lineup, values: Floats, moments: Moments) -> Floats:
        """Returns the simple forecast by sample, step ahead and number."""
        timeline, level = lineup.timeline, moments.level[:, np.newaxis]
        if self.anchor in ("level", "last value"):
            flat = level if self.anchor == "level" else moments.last[:, np.newaxis]
            return np.repeat(flat, timeline.horizon, axis=1)
        lags = timeline.same_phase(steps=timeline.season)
        seasons = values[lineup.starts[:, np.newaxis, np.newaxis] + lags]
        is_there = ~np.isnan(seasons)
        if self.anchor == "last season":
            season = np.take_along_axis(seasons, is_there.argmax(axis=2)[:, :, np.newaxis], 2)[:, :, 0]
        else:
            sums, counts = np.where(is_there, seasons, 0).sum(axis=2), is_there.sum(axis=2)
            overall = _mean(sums.sum(axis=1), counts.sum(axis=1), np.nan)
            season = _mean(sums, counts, np.nan) - overall[:, np.newaxis] + level
        return np.where(np.isnan(season), level, season)[:, np.arange(timeline.horizon) % timeline.season]

    def series(self, lineup: Lineup, values: Floats) -> ScaledSeries:
        moments, (low, high) = self.moments(lineup, values), np.array(self.levels)
        level, spread = moments.level, moments.spread
        summaries = {
            "last": (moments.last - level) / spread,
            # It is held at its ends, since a network extrapolates wildly.
            "level": (2 * level.clip(low, high) - low - high) / np.maximum(high - low, spread),
            "zero": (-level / spread).clip(-_MAX_ZERO, _MAX_ZERO) / _MAX_ZERO,
            "padding": 1 - moments.present / lineup.timeline.window,
        }
        return ScaledSeries(values, level, spread, summaries)


def _moments(lineup: Lineup, values: Floats, mean: Floats) -> Moments:
    """Returns the mean of each window's latest rows as its level, and the mean distance from that."""
    window, recent = lineup.timeline.window, lineup.timeline.recent_rows
    found = np.empty((len(Moments._fields), len(lineup.starts), values.shape[1]))
    for block in blocks(len(lineup.starts), window * values.shape[1], VALUES_IN_CACHE):
        past = lineup.past(values, block)
        least, most = np.fmin.reduce(past, axis=2), np.fmax.reduce(past, axis=2)
        is_there = ~np.isnan(past)
        count, back = is_there.sum(axis=2), is_there[..., ::-1].argmax(axis=2)
        last = np.take_along_axis(past, window - 1 - back[..., np.newaxis], 2)[..., 0]
        last = np.where(count > 0, last, mean)
        # Around the last value, so that a flat window has a spread of exactly 0.
        past -= last[..., np.newaxis]
        shift = _mean(np.nansum(past[..., -recent:], axis=2), is_there[..., -recent:].sum(axis=2), 0.0)
        past -= shift[..., np.newaxis]
        spread = _mean(np.fmax(np.abs(past, out=past), 0, out=past).sum(axis=2), count, 0.0)
        found[:, block] = last + shift, spread, last, count, least, most
    return Moments(*found)


def _mean(sums: Floats, counts: Floats, otherwise: float) -> Floats:
    return np.asarray(np.divide(sums, counts, out=np.full(sums.shape, otherwise), where=counts > 0))


def _tuples(table: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table.tolist()))
