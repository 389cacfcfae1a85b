"""Decides which old versions of a model are dropped, as an editor saves at every pause in typing."""

import itertools
from collections.abc import Mapping
from datetime import datetime, timedelta

NEWEST_KEPT = 100
# From each age on, only the last version of each such period is kept.
PERIODS = (
    (timedelta(days=30), timedelta(days=1)),
    (timedelta(days=1), timedelta(hours=1)),
    (timedelta(hours=2), timedelta(minutes=10)),
)


def superseded(times: Mapping[int, datetime], now: datetime) -> list[int]:
    """Returns the old versions that a later one of the same period replaces, given when each was saved."""
    versions = sorted(times)
    return [
        version
        for version, following in itertools.pairwise(versions[1 : 1 - NEWEST_KEPT])
        if _in_one_period(times[version], times[following], now)
    ]


def _in_one_period(earlier: datetime, later: datetime, now: datetime) -> bool:
    seconds = next((period.total_seconds() for age, period in PERIODS if now - later >= age), None)
    return seconds is not None and earlier.timestamp() // seconds == later.timestamp() // seconds
