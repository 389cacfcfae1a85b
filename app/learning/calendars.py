"""Defines the calendar that a series keeps, which says which time follows which."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import SECONDS_PER_DAY
from app.data.zones import Seconds
from app.learning.samples import Flags

DayRule = Literal["weekday", "day of month", "nth weekday", "working day"]
Integers = NDArray[np.int64]
Spans = tuple[tuple[float, float], ...]

_SECONDS_PER_MONTH = 365.2425 / 12 * SECONDS_PER_DAY
_DAYS_AHEAD = 800  # Any day that a calendar has comes again within this.
_MAX_SPANS = 48


@dataclass(frozen=True)
class Calendar:
    """Says which time follows which: with no `rule`, times are `step` apart. Checkpoints store its fields."""

    step: float
    rule: DayRule | None = None
    days: tuple[int, ...] = ()
    """Lists the days that have rows, as `rule` numbers them."""
    closed_months: tuple[int, ...] = ()
    holidays: tuple[int, ...] = ()
    """Lists the dates that have no rows in any year, such as 1225."""
    hours: tuple[Spans, ...] = ()
    """Holds from Monday on the first and last second of each run of rows, where a day has several rows."""

    @classmethod
    def candidates(cls, wall: Seconds) -> Iterator[Self]:
        """Yields the calendars that these sorted, distinct times may keep, the simplest first."""
        if len(wall) < 2:
            return
        step = float(np.median(np.diff(wall)))
        yield cls(step)
        days = np.unique(wall // SECONDS_PER_DAY).astype(np.int64)
        has_hours = len(wall) >= 1.5 * len(days)
        hours = _opening_hours(wall, step) if has_hours else ()
        if has_hours and not hours:
            return
        span = np.arange(days[0], days[-1] + 1)
        for rule in get_args(DayRule):
            if (calendar := cls(step, rule, hours=hours)._with_days(span, np.isin(span, days))).days:
                yield calendar

    @property
    def counts_elapsed_time(self) -> bool:
        """Returns whether the calendar's steps ignore a change of clocks."""
        return self.rule is None and self.step < SECONDS_PER_DAY

    @property
    def tolerance(self) -> float:
        """Returns how far off a time may be and still be the one that was due."""
        return min(self.step, SECONDS_PER_DAY) / 2

    def after(self, wall: Seconds, count: Integers | int = 1) -> Seconds:
        """Returns the wall-clock time that follows each. With no rule, it can go `count` steps at once."""
        if self.rule is not None:
            return self._next(wall)
        months = round(self.step / _SECONDS_PER_MONTH)
        if months and abs(self.step - months * _SECONDS_PER_MONTH) < 1.5 * SECONDS_PER_DAY:
            return _months_later(wall, months * count)
        return wall + self.step * count

    def delays(self, before: Seconds, wall: Seconds, elapsed: Seconds) -> Seconds:
        """Returns how much later than due each time came after the one before."""
        return elapsed - self.step if self.counts_elapsed_time else wall - self.after(before)

    def is_off(self, before: Seconds, wall: Seconds, elapsed: Seconds) -> Flags:
        return np.abs(self.delays(before, wall, elapsed)) >= self.tolerance

    def _next(self, wall: Seconds) -> Seconds:
        days, clock = (wall // SECONDS_PER_DAY).astype(np.int64), wall % SECONDS_PER_DAY
        span = np.arange(days.min(), days.max() + _DAYS_AHEAD)
        open_days = np.append(span[self._is_open(span)], span[-1])
        following = open_days[np.searchsorted(open_days, days, "right")]
        if not self.hours:
            return np.asarray(following * SECONDS_PER_DAY + clock)
        slots, start = self._slots, _weekdays(days) * SECONDS_PER_DAY
        today = slots[np.searchsorted(slots, start + clock, "right")] - start
        opening = slots[np.searchsorted(slots, _weekdays(following) * SECONDS_PER_DAY)] % SECONDS_PER_DAY
        return np.where(today < SECONDS_PER_DAY, wall - clock + today, following * SECONDS_PER_DAY + opening)

    @cached_property
    def _slots(self) -> Seconds:
        """Returns the seconds of the week at which rows come, and then infinity."""
        runs = [
            weekday * SECONDS_PER_DAY + np.arange(first, last + self.step / 2, self.step)
            for weekday, spans in enumerate(self.hours)
            for first, last in spans
        ]
        return np.concatenate([*runs, [np.inf]])

    def _is_open(self, days: Integers) -> Flags:
        month, day, length = _dates(days)
        is_open = np.isin(self._numbered(days), self.days)
        if self.rule == "day of month":  # A month with no 31st has its last day instead.
            is_open |= (day == length) & (length < max(self.days, default=0))
        return is_open & ~np.isin(month, self.closed_months) & ~np.isin(month * 100 + day, self.holidays)

    def _numbered(self, days: Integers) -> Integers:
        weekday, (_, day, length) = _weekdays(days), _dates(days)
        match self.rule:
            case "day of month":
                return day
            case "nth weekday":
                return (day - 1) // 7 * 7 + weekday
            case "working day":  # The month's first is 1, and its last 2.
                is_first = (day == 1) | ((weekday == 0) & (day <= 3))
                is_last = (day == length) | ((weekday == 4) & (day >= length - 2))
                return np.where(weekday < 5, is_first + 2 * is_last, 0)
        return weekday

    def _with_days(self, span: Integers, has_rows: Flags) -> Self:
        month, day, _ = _dates(span)
        times_seen = np.bincount(month[day == 15], minlength=13)
        closed = np.setdiff1d(np.flatnonzero(times_seen >= 2), month[has_rows])
        in_season = ~np.isin(month, closed)
        numbers = self._numbered(span)[in_season]
        chances = np.bincount(numbers, minlength=7)
        taken = np.bincount(numbers[has_rows[in_season]], minlength=len(chances))
        is_usual = np.where(chances < 2, self.rule == "weekday", 2 * taken >= chances)
        found = replace(
            self, days=tuple(np.flatnonzero(is_usual).tolist()), closed_months=tuple(closed.tolist())
        )
        if not (is_due := found._is_open(span)).any():
            return found
        dates, counts = np.unique((month * 100 + day)[is_due], return_counts=True)
        # Rows that are missing at random also miss some date in every year.
        is_no_chance = len(dates) * np.mean(~has_rows[is_due]) ** counts < 0.05
        holidays = np.setdiff1d(dates[is_no_chance & (counts >= 2)], (month * 100 + day)[has_rows])
        return replace(found, holidays=tuple(holidays.tolist()))


def _opening_hours(wall: Seconds, step: float) -> tuple[Spans, ...]:
    """Returns nothing where the times of day follow no short pattern."""
    days, clock = (wall // SECONDS_PER_DAY).astype(np.int64), wall % SECONDS_PER_DAY

    def usual(chosen: Flags) -> Seconds:
        times, counts = np.unique(clock[chosen], return_counts=True)
        return times[(counts >= 2) & (2 * counts >= len(np.unique(days[chosen])))]

    everyday, hours = usual(np.ones(len(wall), bool)), []
    for weekday in range(7):
        own = usual(_weekdays(days) == weekday)
        times = own if len(own) and len(np.setxor1d(own, everyday)) > len(everyday) / 20 else everyday
        runs = np.split(times, np.flatnonzero(np.diff(times) != step) + 1)
        if not len(times) or len(runs) > _MAX_SPANS:
            return ()
        hours.append(tuple((float(run[0]), float(run[-1])) for run in runs))
    return tuple(hours)


def _weekdays(days: Integers) -> Integers:
    return (days + 3) % 7  # From Monday; 1970 began on a Thursday.


def _first_days(months: NDArray[np.datetime64]) -> Integers:
    return months.astype("datetime64[D]").astype(np.int64)


def _dates(days: Integers) -> tuple[Integers, Integers, Integers]:
    """Returns each day's month, its number in the month, and the month's length."""
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    first = _first_days(months)
    return months.astype(np.int64) % 12 + 1, days - first + 1, _first_days(months + 1) - first


def _months_later(wall: Seconds, count: Integers | int) -> Seconds:
    """Returns the same day of the month, or its last day if that is where the time is."""
    days = (wall // SECONDS_PER_DAY).astype(np.int64)
    _, day, length = _dates(days)
    first = _first_days(days.astype("datetime64[D]").astype("datetime64[M]") + count)
    new_length = _dates(first)[2]
    new_day = np.where(day == length, new_length, np.minimum(day, new_length))
    return (first + new_day - 1) * SECONDS_PER_DAY + wall % SECONDS_PER_DAY
