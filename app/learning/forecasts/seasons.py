"""Finds after how many rows a series repeats itself, from its calendar or else from its values."""

from dataclasses import replace

import numpy as np

from app.data.dataset import SECONDS_PER_DAY, Dataset
from app.learning.samples import NO_ROW, TimeSteps
from app.learning.scaling import Floats, subsample
from app.learning.timeline import Timeline

MAX_SEASON = 1500  # Enough for the minutes of a day.
_PERIODS = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY, 365.25 * SECONDS_PER_DAY)
_MIN_SEASONS = 1.5  # in a series, for the calendar's
_MIN_REPEATS = 2.5  # in a series, for one that only the values show
_MIN_REGULAR_SHARE = 0.6
_SAMPLED_SERIES, _SAMPLED_ROWS = 64, 8192
_MIN_GAIN, _NEARLY = 0.15, 0.75
_MAX_MULTIPLE = 14
_MAX_GAP = 512


def find_seasons(dataset: Dataset, timeline: Timeline, asked: int | None) -> tuple[int, ...]:
    """Returns the season in rows, and then a multiple of it that the series repeat more closely, if any."""
    steps = replace(timeline, window=_MAX_GAP).on_calendar(dataset)
    if not len(steps.rows):
        return (asked or 1,)
    starts, sizes = timeline.histories(dataset, steps)
    chosen = subsample(np.flatnonzero(sizes >= np.median(sizes)), _SAMPLED_SERIES)
    ends = (starts + sizes)[chosen]
    runs = [
        np.arange(max(start, end - _SAMPLED_ROWS), end)
        for start, end in zip(starts[chosen], ends, strict=True)
    ]
    target = dataset[timeline.targets[0]]
    if target.type not in ("number", "array"):  # The task refuses it.
        return (asked or 1,)
    histories = [
        np.where(rows == NO_ROW, np.nan, target.values[rows].reshape(len(rows), -1)[:, 0])
        for rows in (steps.rows[run] for run in runs if len(run))
    ]
    distances, count = _distances(histories)
    by_calendar = _calendar_season(steps.take(max(runs, key=len))) if timeline.is_dated else None
    season = asked or by_calendar or _season_in(distances, count)
    multiples = np.arange(2 * season, min(len(distances), _MAX_MULTIPLE * season + 1), season)
    if season == 1 or not len(multiples):
        return (season,)
    # Against its neighbours too, or a drift that happens to come back would pass for a season.
    gains = [1 - distances[lag] / max(distances[season:lag:season].mean(), 1e-9) for lag in multiples]
    is_closer = np.array(gains) >= max(_least_gain(count), _NEARLY * max(gains))
    return (season, *multiples[is_closer][:1].tolist()) if distances[season] > 1e-6 else (season,)


def _calendar_season(steps: TimeSteps) -> int | None:
    """Returns the rows in a day, a week or a year of one series, whichever first has a steady few."""
    wall = np.sort(steps.wall)
    if len(wall) < 3:
        return None
    slack = float(np.median(np.diff(wall))) / 2
    for period in _PERIODS:
        within = np.flatnonzero(wall + period - slack <= wall[-1])
        if 2 * slack >= period or not len(within):
            continue
        counts = np.bincount(np.searchsorted(wall, wall[within] + period - slack) - within)
        season = int(counts.argmax())
        is_steady = counts[season] >= _MIN_REGULAR_SHARE * len(within)
        if season > 1 and (is_steady or period > SECONDS_PER_DAY):
            return season if season <= min(MAX_SEASON, len(wall) / _MIN_SEASONS) else None
    return None


def _distances(histories: list[Floats]) -> tuple[Floats, int]:
    """Returns by lag the mean squared change of the detrended series, in their variances, and their rows."""
    varied = [each for each in histories if len(np.unique(each[~np.isnan(each)])) > 1]
    if not varied:
        return np.zeros(0), 0
    lags = min(int(min(map(len, varied)) / _MIN_REPEATS), MAX_SEASON) + 2
    curves = []
    for history in varied:
        places, is_there = np.arange(len(history)), ~np.isnan(history)
        values = np.interp(places, places[is_there], history[is_there])
        if np.ptp(clipped := values.clip(*np.quantile(values, (0.01, 0.99)))):
            values = clipped
        left = values - np.polyval(np.polyfit(places, values, 1), places)
        if left.std() > 1e-9 * values.std():
            products = np.fft.irfft(np.abs(np.fft.rfft(left, 2 * len(left))) ** 2)[:lags]
            early, late = (np.cumsum(each**2)[::-1][:lags] for each in (left, left[::-1]))
            curves.append((early + late - 2 * products) / (len(left) - np.arange(lags)) / left.var())
    return (np.mean(curves, axis=0) if curves else np.zeros(0)), sum(map(len, varied))


def _season_in(distances: Floats, count: int) -> int:
    """Returns the first lag at which rows are about as much more alike than at shorter ones as they get."""
    if len(distances) < 4:
        return 1
    lags = np.arange(2, len(distances))
    gains = 1 - distances[2:] / (np.cumsum(distances[1:-1]) / (lags - 1))
    if not (is_season := gains >= max(_least_gain(count), _NEARLY * gains.max())).any():
        return 1
    first = int(lags[is_season][0])
    return first + int(distances[first : first + first // 3 + 1].argmin())


def _least_gain(count: int) -> float:
    """Returns a gain that chance is unlikely to give at any lag of so many rows."""
    return max(_MIN_GAIN, 4 / float(np.sqrt(count)))
