"""Handles time zones. An offset is in seconds east of UTC, and NaN where a time names no zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

Seconds = NDArray[np.float64]

SECONDS_PER_HOUR = 3600

_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMERIC = re.compile(r"(?:utc|gmt)?([-+])([01]\d|2[0-3]):?([0-5]\d)?")
_NAMES_BY_HOURS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt",
    -4: "edt",
    0: "z ut utc gmt wet",
    1: "cet bst west",
    2: "eet cest sast",
    3: "eest",
    8: "hkt sgt awst",
    9: "jst kst",
    10: "aest",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_HOURS = {name: hours for hours, names in _NAMES_BY_HOURS.items() for name in names.split()}
# One place for each widely used rule of changing the clocks.
_PLACES = (
    *(f"Europe/{city}" for city in ("Berlin", "London", "Athens")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage", "Halifax")),
    *(f"America/{city}" for city in ("St_Johns", "Mexico_City", "Santiago", "Sao_Paulo")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo"),
)
_CHECKED_TIMES = 500


@lru_cache(maxsize=256)
def offset_of(written: str) -> float:
    """Returns the offset of a zone as a cell has it, in lower case, such as `+02:00` or `cest`."""
    if match := _NUMERIC.fullmatch(written):
        seconds = int(match[2]) * SECONDS_PER_HOUR + int(match[3] or 0) * 60
        return -seconds if match[1] == "-" else seconds
    return _HOURS.get(written, np.nan) * SECONDS_PER_HOUR


def offset_label(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / 60), 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def find_zone(wall: Seconds, offsets: Seconds) -> str | None:
    """Returns the one offset that these times have, or a place whose clocks give them all, or None."""
    known = ~np.isnan(wall + offsets)
    instants, offsets = (wall - offsets)[known], offsets[known]
    if len(distinct := np.unique(offsets)) != 2:
        return offset_label(distinct[0]) if len(distinct) == 1 else None
    order = np.argsort(instants)
    changes = np.flatnonzero(np.diff(offsets[order]))[:_CHECKED_TIMES]
    spread = np.linspace(0, len(order) - 1, _CHECKED_TIMES).astype(np.int64)
    checked = order[np.concatenate([changes, changes + 1, spread])]
    fitting = (zone for zone in _PLACES if (offsets_in(zone, instants[checked]) == offsets[checked]).all())
    return next(fitting, None)


def offsets_in(zone: str, instants: Seconds) -> Seconds:
    """Returns the zone's offset at each instant, or NaN where this machine has no rule for it."""
    quarters, places = np.unique(instants // 900, return_inverse=True)  # Clocks change on a quarter hour.
    return np.array([_offset_at(zone, quarter * 900) for quarter in quarters.tolist()], np.float64)[places]


def moved_to(zone: str, wall: Seconds, offsets: Seconds) -> tuple[Seconds, Seconds]:
    """Returns the same instants by the clocks of `zone`, with their offsets."""
    new = offsets_in(zone, wall - offsets)
    stays = np.isnan(new + offsets)
    if is_fixed(zone) and offset_of(zone):
        # An hour's difference is summer time, which a column of one season cannot show.
        stays |= (np.abs(new - offsets) == SECONDS_PER_HOUR) & (offsets != 0)
    return np.where(stays, wall, wall - offsets + new), np.where(stays, offsets, new)


def clock_changes(wall: Seconds) -> Seconds:
    """Returns how far the clocks of some place jump at each time: back if it comes twice, on if never."""
    hours, places = np.unique(wall // SECONDS_PER_HOUR, return_inverse=True)
    return np.array([_jump(hour) for hour in hours.tolist()], np.float64)[places]


def _jump(hour: float) -> float:
    if hour % 24 not in (23, 0, 1, 2, 3):
        return 0
    moment = _UTC_EPOCH + timedelta(hours=hour)
    for rules in filter(None, map(_rules, _PLACES)):
        before, after = (rules.utcoffset(moment.replace(tzinfo=None, fold=fold)) for fold in (0, 1))
        if before is not None and after is not None and before != after:
            return (after - before).total_seconds()
    return 0


def is_fixed(zone: str) -> bool:
    return zone[0] in "+-"


def _offset_at(zone: str, instant: float) -> float:
    with suppress(ValueError, OverflowError):
        if rules := _rules(zone):
            offset = (_UTC_EPOCH + timedelta(seconds=instant)).astimezone(rules).utcoffset()
            return np.nan if offset is None else offset.total_seconds()
    return np.nan


@lru_cache(maxsize=64)
def _rules(zone: str) -> tzinfo | None:
    try:
        return timezone(timedelta(seconds=offset_of(zone))) if is_fixed(zone) else ZoneInfo(zone)
    except ZoneInfoNotFoundError:
        return None
