"""Moves times that name a zone to the clocks of training's zone, as `app.data.zones.moved_to` does."""

from functools import cache

import numpy as np

from app.data.zones import SECONDS_PER_HOUR, Seconds, is_fixed, offset_of, offsets_in
from app.exporting.raw.graph import RawGraph, integer, strings

ZONE = r"Z|[-+](?:[01]\d|2[0-3])(?::?(?:00|15|30|45))?"
_MINUTES = ("", *(f"{colon}{minutes:02}" for colon in ("", ":") for minutes in range(0, 60, 15)))
_FIRST_YEAR, _END_YEAR = 1900, 2200
_FIRST, _END = np.array([f"{_FIRST_YEAR}", f"{_END_YEAR}"], "datetime64[s]").astype(np.float64).tolist()
_QUARTER_HOUR, _HALVINGS = 900, 9  # Clocks never change twice in 512 quarters of an hour.


def by_clocks_of(g: RawGraph, column: str, wall: str, is_utc: str, east: str, west: str) -> str:
    """Returns the seconds by training's clocks. `east` and `west` hold what follows a zone's sign."""
    zone = g.spelling(column).zone
    assert zone
    sizes = {f"{n:02}{rest}": int(offset_of(f"+{n:02}{rest}")) for n in range(24) for rest in _MINUTES}
    offsets = g.cast(g.op("Sub", g.lookup(east, sizes, 0), g.lookup(west, sizes, 0)), np.float64)
    is_unsigned = g.op("Equal", g.op("StringConcat", east, west), strings(""))
    moves, instants = g.op("Or", is_utc, g.op("Not", is_unsigned)), g.op("Sub", wall, offsets)
    new = g.name_of(offset_of(zone)) if is_fixed(zone) else _offsets_at(g, column, zone, instants, moves)
    if is_fixed(zone) and offset_of(zone):
        is_an_hour = g.op("Equal", g.op("Abs", g.op("Sub", new, offsets)), SECONDS_PER_HOUR)
        is_summer_time = g.op("And", is_an_hour, g.cast(offsets, bool))
        moves = g.op("And", moves, g.op("Not", is_summer_time))
    moves = g.op("And", moves, g.op("Not", g.op("IsNaN", new)))
    return g.op("Where", moves, g.op("Add", instants, new), wall)


def _offsets_at(g: RawGraph, column: str, place: str, instants: str, is_needed: str) -> str:
    """Returns the place's offset at each instant, by a binary search among the changes of its clocks."""
    starts = _starts_of_offsets(place)
    steps = (len(starts) - 1).bit_length()
    padded = g.name_of(np.pad(starts, (0, 2**steps - len(starts)), constant_values=np.inf))
    found = g.name_of(integer(0))
    for step in reversed(range(steps)):
        later = g.op("Add", found, integer(2**step))
        found = g.op("Where", g.op("LessOrEqual", g.op("Gather", padded, later), instants), later, found)
    is_outside = g.op("Or", g.op("Less", instants, _FIRST), g.op("GreaterOrEqual", instants, _END))
    message = (
        f"`{column}` has a time with a zone outside {_FIRST_YEAR} to {_END_YEAR - 1}. Leave the zone out."
    )
    offsets = g.op("Gather", offsets_in(place, starts), found)
    return g.failing_if(g.op("And", is_needed, is_outside), message, offsets)


@cache
def _starts_of_offsets(place: str) -> Seconds:
    """Returns the first instant, and then each at which the place's clocks change."""
    times = np.arange(_FIRST, _END + (_QUARTER_HOUR << _HALVINGS), _QUARTER_HOUR << _HALVINGS)
    offsets = offsets_in(place, times)
    changes = np.abs(np.diff(offsets)) > 0
    last, old = times[:-1][changes], offsets[:-1][changes]
    for halving in reversed(range(_HALVINGS)):
        later = last + (_QUARTER_HOUR << halving)
        last = np.where(offsets_in(place, later) == old, later, last)
    return np.concatenate([[_FIRST], last + _QUARTER_HOUR])
