"""Gives each time that a series skips a step with no row, so that windows and horizons count times."""

import numpy as np

from app.data.dataset import Rows
from app.data.zones import SECONDS_PER_HOUR, Seconds, clock_changes
from app.learning.calendars import Calendar
from app.learning.samples import NO_ROW, TimeSteps

_MIN_ON_TIME, _MAX_EARLY = 0.5, 0.05
_MAX_STEPS_PER_ROW = 4


def is_regular(delays: Seconds, step: float) -> bool:
    """Returns whether rows that came so much later than due keep a calendar, as events do not."""
    is_on_time, is_early = np.abs(delays) < step / 4, delays <= -step / 2
    return bool(is_on_time.mean() >= _MIN_ON_TIME and is_early.mean() <= _MAX_EARLY)


def with_gaps(
    steps: TimeSteps, pairs: Rows, calendars: tuple[Calendar, ...], step: float, max_gap: int
) -> TimeSteps:
    """Returns the steps with up to `max_gap` more after each place in `pairs`, for the times skipped there.

    With no calendars, times are plain numbers that are `step` apart.
    """
    choices, found = _choices(steps, pairs, calendars), []
    for choice, calendar in enumerate(calendars or [None]):
        found.append(_skipped(steps, pairs[choices == choice], calendar, step, max_gap))
    places, wall = map(np.concatenate, zip(*found, strict=True))
    if not len(places):
        return steps
    moments = steps.moments[places] + wall - steps.wall[places]
    joined = steps.joined(TimeSteps(np.full(len(places), NO_ROW), steps.series[places], moments, wall))
    return joined.take(np.argsort(np.append(np.arange(len(steps.rows)), places), kind="stable"))


def _choices(steps: TimeSteps, pairs: Rows, calendars: tuple[Calendar, ...]) -> Rows:
    """Returns for each pair of rows the calendar that its series keeps best."""
    if len(calendars) < 2 or not len(pairs):
        return np.zeros(len(pairs), np.int64)
    times = steps.wall[pairs], steps.wall[pairs + 1], np.diff(steps.moments)[pairs]
    misses = [np.bincount(steps.series[pairs], each.is_off(*times)) for each in calendars]
    return np.asarray(np.argmin(misses, axis=0)[steps.series[pairs]])


def _skipped(
    steps: TimeSteps, pairs: Rows, calendar: Calendar | None, step: float, max_gap: int
) -> tuple[Rows, Seconds]:
    """Returns the place before each skipped time, and that time by the wall clock."""
    before, after = steps.wall[pairs], steps.wall[pairs + 1]
    if calendar and calendar.counts_elapsed_time:
        # With no zone, the hour that the clocks skip looks like one that is missing.
        elapsed = np.diff(steps.moments)[pairs]
        suspects = np.flatnonzero((elapsed - calendar.step == SECONDS_PER_HOUR) & (elapsed == after - before))
        elapsed[suspects[clock_changes(after[suspects] - 1) > 0]] = calendar.step
        after = before + elapsed

    def following(own: Rows, latest: Seconds, count: int) -> Seconds:
        if calendar is None:
            return before[own] + count * step
        return calendar.after(latest) if calendar.rule else calendar.after(before[own], count)

    # A series that is mostly gaps has a pace of its own. Filling it would take memory out of all proportion.
    owners = np.unique(steps.series[pairs], return_inverse=True)[1]
    room = (_MAX_STEPS_PER_ROW - 1) * np.bincount(owners) + 2 * max_gap
    own, found = np.arange(len(pairs)), [(pairs[:0], before[:0])]
    due = following(own, before, 1) if len(own) else before
    for count in range(2, max_gap + 2):
        if not len(own):
            break
        later = following(own, due, count)
        # A row that is only late stands for the time that it is nearest to.
        is_skipped = (after[own] > (due + later) / 2) & (room[owners[own]] >= 0)
        own = own[is_skipped]
        found.append((own, due[is_skipped]))
        np.subtract.at(room, owners[own], 1)
        due = later[is_skipped]
    own, wall = map(np.concatenate, zip(*found, strict=True))
    fits = room[owners[own]] >= 0
    return pairs[own[fits]], wall[fits]
