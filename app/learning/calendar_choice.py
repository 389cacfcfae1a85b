"""Chooses the calendars that explain the times of some series."""

import numpy as np
from numpy.typing import NDArray

from app.data.zones import SECONDS_PER_HOUR, Seconds, clock_changes
from app.learning.calendars import Calendar
from app.learning.samples import TimeSteps

_SAMPLED_SERIES = 16
_MIN_EXPLAINED = 0.9


def fit_calendars(steps: TimeSteps, step: float) -> tuple[tuple[Calendar, ...], Seconds]:
    """Returns the calendars that the series keep, and how late each row after a series' first came."""
    series, wall = steps.series, steps.wall
    pairs = np.flatnonzero(np.diff(series) == 0)
    before, after, elapsed = wall[pairs], wall[pairs + 1], np.diff(steps.moments)[pairs]
    owners = np.unique(series[pairs], return_inverse=True)[1]

    def misses(calendar: Calendar) -> NDArray[np.int64]:
        return np.bincount(owners[calendar.is_off(before, after, elapsed)], minlength=owners[-1] + 1)

    calendars, missed, sizes = [Calendar(step)], [misses(Calendar(step))], np.bincount(owners)
    if missed[0].any():
        best = min(
            Calendar.candidates(np.unique(wall)),
            key=lambda each: int(misses(each).sum()),
            default=calendars[0],
        )
        fewer, more = int(misses(best).sum()), int(missed[0].sum())
        # Among many rows that are missing at random, weekends are few misses but most of the time.
        less, usual = (np.abs(each.delays(before, after, elapsed)).sum() for each in (best, calendars[0]))
        if _is_better(fewer, more) or (fewer <= more - 2 and less <= usual / 2):
            calendars, missed = [best], [misses(best)]
    tried = np.zeros(len(sizes), bool)
    for _ in range(_SAMPLED_SERIES if len(sizes) > 1 else 0):
        left = np.where(tried, 0, np.min(missed, axis=0))
        if left[worst := int(left.argmax())] < 2:
            break
        tried[worst], own = True, owners == worst
        times = np.union1d(before[own], after[own])
        counts = {
            each: int(each.is_off(before[own], after[own], elapsed[own]).sum())
            for each in Calendar.candidates(times)
        }
        best = min(counts, key=counts.__getitem__)
        if _is_better(counts[best], left[worst]) and counts[best] <= (1 - _MIN_EXPLAINED) * sizes[worst]:
            calendars.append(best)
            missed.append(misses(best))
    kept, delays = np.argmin(missed, axis=0)[owners], np.zeros(len(pairs))
    for place, calendar in enumerate(calendars):
        if (own := kept == place).any():
            delays[own] = calendar.delays(before[own], after[own], elapsed[own])
    # With no zone, the hour that the clocks skip looks like one that is missing.
    suspects = np.flatnonzero(delays == SECONDS_PER_HOUR)
    delays[suspects[clock_changes(after[suspects] - 1) > 0]] = 0
    return tuple(calendars), delays


def _is_better(misses: int, others: int) -> bool:
    """Returns whether a pattern recurs and explains enough of what was off not to be chance."""
    return misses <= min(others - 2, others / 2)
