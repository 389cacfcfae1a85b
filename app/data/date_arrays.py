"""Reads many dates at once. Their days and zones recur, and their clocks are read by their shapes."""

import re
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.cell_arrays import CellArray, Distinct, byte_rows, distinct, is_padded
from app.data.dataset import SECONDS_PER_DAY, DateOrder
from app.data.dates import CLOCK, count_days, is_clock, offsets_of, split
from app.data.shapes import digit_weights, whole_numbers
from app.data.spelling import is_missing
from app.data.zones import Seconds, offset_of

_MAX_SECOND_DIGITS = 15  # So many are exact in a float.
_BARE_NUMBER = re.compile(r"\d+([.,]\d+)?")


class _Clock(NamedTuple):
    """Says where a shape has the parts of its time of day, in bytes. One with no clock is all day."""

    start: int
    zone_start: int
    hour: NDArray[np.uint64] = digit_weights("")
    minute: NDArray[np.uint64] = digit_weights("")
    second: NDArray[np.uint64] = digit_weights("")
    second_scale: float = 1
    half: int = -1
    """Is 0 for `am` and 1 for `pm`."""


class WrittenDates:
    """Holds cells cut into their parts, as `dates.split` cuts one."""

    def __init__(self, cells: CellArray, shapes: Distinct) -> None:
        self._cells, self._codes = cells, shapes.codes.astype(np.intp)
        self._clocks = [_clock(shape) for shape in shapes.texts] if is_padded(cells) else []
        self._time: Seconds = np.zeros(len(cells))
        """It is NaN where the cell has to be read singly."""
        if any(":" in shape for shape in shapes.texts):
            self._time = self._times_of_day() if self._clocks else self._time + np.nan
        self._days = distinct(self._part([(0, clock.start) for clock in self._clocks]))

    def seconds(self, order: DateOrder, first_short_year: int, no_date: float = np.nan) -> Seconds:
        """Returns what `to_seconds` gives, `no_date` for a sure None, or NaN for a cell to read singly."""
        days = map(_midnight, self._days.texts, repeat(order), repeat(first_short_year))
        midnights = np.fromiter(days, np.float64, len(self._days.texts))
        midnights[np.isinf(midnights)] = no_date
        return np.asarray(midnights.take(self._days.codes) + self._time)

    def days(self) -> set[str]:
        """Returns the different cells without their clocks, as `split` gives them."""
        rest = np.isnan(self._time)
        quick = (self._days.texts[code].lower() for code in np.unique(self._days.codes[~rest]).tolist())
        return {*quick, *(split(text).day for text in distinct(self._cells[rest]).texts)}

    def offsets(self) -> Seconds:
        """Returns what `offsets_of` gives."""
        offsets, rest = np.full(len(self._cells), np.nan), np.isnan(self._time)
        if self._clocks:
            zones = self._part([(clock.zone_start, self._cells.itemsize) for clock in self._clocks], fill=1)
            offsets = distinct(zones).spread(lambda zone: offset_of(zone.strip("\1").lower()), np.float64)
        texts, codes = distinct(self._cells[rest])
        offsets[rest] = offsets_of(texts)[codes]
        return offsets

    def _part(self, spans: list[tuple[int, int]], fill: int = 0) -> CellArray:
        """Returns the cells with `fill` in place of the bytes outside their shape's span."""
        if not spans:
            return self._cells
        places, (starts, stops) = np.arange(self._cells.itemsize), np.array(spans).T[:, :, np.newaxis]
        is_inside = ((starts <= places) & (places < stops)).take(self._codes, axis=0)
        rows = byte_rows(self._cells) * is_inside.view(np.uint8)
        if fill:
            rows += np.uint8(fill) * (~is_inside).view(np.uint8)
        return np.asarray(rows).view(self._cells.dtype).reshape(-1)

    def _times_of_day(self) -> Seconds:
        _, _, *weights, scales, halves = zip(*self._clocks, strict=True)
        hour, minute, second = (
            whole_numbers(self._cells, self._codes, each).astype(float) for each in weights
        )
        second, half = second / np.take(scales, self._codes), np.take(halves, self._codes)
        if max(halves) >= 0:
            hour = np.where((half >= 0) & (hour <= 12), hour % 12 + 12 * half, hour)
        seconds = hour * 3600 + minute * 60 + second
        return np.where(is_clock(minute, second, seconds), seconds, np.nan)


@lru_cache(maxsize=1 << 16)
def _midnight(day: str, order: DateOrder, first_short_year: int) -> float:
    """Returns when a day starts. That is infinite for no date, and NaN for what may yet be read as one."""
    if (days := count_days(day.lower().replace("\u202f", " "), order, first_short_year)) is not None:
        return days * SECONDS_PER_DAY
    return np.nan if is_missing(day) or _BARE_NUMBER.fullmatch(day) else np.inf


@lru_cache(maxsize=1 << 12)
def _clock(shape: str) -> _Clock:
    end = len(shape.encode())
    if ":" not in shape:
        return _Clock(end, end)
    match = CLOCK.search(lowered := shape.lower().replace("\u202f", " "))
    digits = re.sub("[.,]", "", match[3] or "") if match else ""
    if not match or len(lowered) != len(shape) or not match[0].isascii() or len(digits) > _MAX_SECOND_DIGITS:
        return _Clock(end, end, second_scale=np.nan)
    return _Clock(
        len(shape[: match.start()].encode()),
        end - len(match[5] or ""),
        digit_weights(shape, *match.span(1)),
        digit_weights(shape, *match.span(2)),
        digit_weights(shape, *match.span(3)) if match[3] else digit_weights(""),
        10.0 ** max(len(digits) - 2, 0),
        "ap".find(match[4] or "-"),
    )
