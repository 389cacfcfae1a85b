"""Decides which hundred years a column's two-digit years fall in."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from app.data.dataset import FIRST_SHORT_YEAR
from app.data.words import name_words
from app.data.zones import Seconds

TRIED_YEARS = (FIRST_SHORT_YEAR, FIRST_SHORT_YEAR + 400)  # Leap years repeat after 400.

_PAST = re.compile(
    r"birth|geburt|geboorte|naissance|nasci|nacim|\b(born|dob|bday|geboren|death|died|founded|built|hired?)\b"
)
_FUTURE = re.compile(r"expir|matur|retire|renew|ablauf|vencim|\b(due|until|exp|deadline)\b")
_MAX_JUMP = 10
_MAX_YEARS_AHEAD = 45
_USUAL_YEARS_AHEAD = 20


def place_years(name: str, endings: Collection[int], this_year: int) -> list[int]:
    """Returns the years with these last two digits, in order.

    They are past, but for those that run on from the present and end within a working life.
    """
    ahead = sorted((ending - this_year) % 100 for ending in endings)
    reach = 0
    if _says(_FUTURE, name):
        reach = _MAX_YEARS_AHEAD
    elif not _says(_PAST, name):
        for years in ahead:
            reach = years if years - reach <= _MAX_JUMP else reach
        reach = 0 if reach > _MAX_YEARS_AHEAD else reach
    placed = sorted(this_year + years - (100 if years > reach else 0) for years in ahead)
    # Recent years that stand far from the others, but would run on into the oldest, are older still.
    wrapped = placed[0] + 100 - placed[-1]
    jump, start = max(((after - before, after) for before, after in pairwise(placed)), default=(0, 0))
    if not reach and wrapped <= 2 and jump > _MAX_JUMP and start > this_year - 2 * _MAX_JUMP:
        return sorted(year - 100 if year >= start else year for year in placed)
    return placed


def first_short_year(name: str, readings: Iterable[tuple[Seconds, Seconds]]) -> int:
    """Returns the first of a hundred years that hold a column's own, with room for later cells.

    Each pair has some of its dates as read with each of TRIED_YEARS, where only short years differ.
    """
    this_year, endings, years = datetime.now(UTC).year, set[int](), set[int]()
    for usual, moved in readings:
        endings |= {year % 100 for year in _years(usual[usual != moved])}
        years |= _years(usual)
    if not (years := set(place_years(name, endings, this_year)) if endings else years):
        return FIRST_SHORT_YEAR
    ahead = 1 if _says(_PAST, name) else _MAX_YEARS_AHEAD if _says(_FUTURE, name) else _USUAL_YEARS_AHEAD
    halfway = (min(years) + max(years) + 99) // 2
    return max(*years, min(halfway, this_year + ahead)) - 99


def _years(values: Seconds) -> set[int]:
    moments = values[np.isfinite(values)].astype(np.int64).astype("datetime64[s]")
    return set((np.unique(moments.astype("datetime64[Y]")).astype(np.int64) + 1970).tolist())


def _says(words: re.Pattern[str], name: str) -> bool:
    return bool(words.search(" ".join(name_words(name))))
