"""Which hundred years a column's two-digit years fall in."""

import re
from collections.abc import Collection
from itertools import pairwise

from app.data.dates import name_words

_PAST = re.compile(
    r"birth|\b(born|dob|bday|geb|geboren|death|died|founded|built|hired?)\b|geburt|geboorte|naissance|nasci|nacim"
)
_FUTURE = re.compile(
    r"\b(due|until|exp|ends?|deadline)\b|expir|matur|retire|renew|fällig|ablauf|échéance|venc"
)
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


def first_short_year(name: str, first: int, last: int, this_year: int) -> int:
    """Returns the first of a hundred years that hold a column's own, with room for later cells."""
    ahead = 1 if _says(_PAST, name) else _MAX_YEARS_AHEAD if _says(_FUTURE, name) else _USUAL_YEARS_AHEAD
    halfway = (last + first + 99) // 2
    return max(last, min(halfway, this_year + ahead)) - 99


def _says(words: re.Pattern[str], name: str) -> bool:
    return bool(words.search(name_words(name)))
