"""Writes the feature of a column of dates."""

import numpy as np

from app.data.dataset import SECONDS_PER_DAY
from app.exporting.raw.date_parsing import date_seconds
from app.exporting.raw.graph import RawGraph
from app.exporting.raw.rules import encodes
from app.learning.features.dates import PERIODS, DateFeature, DatePart
from app.learning.scaling import Floats

# The first two have so few bits that their multiples are exact, as in Cody and Waite's range reduction.
_PARTS_OF_PI = (3.1415926218032837, 3.1786509424591713e-08, 1.2246467991473532e-16)


@encodes("date")
def _date(g: RawGraph, feature: DateFeature) -> str:
    seconds, missing = map(g.as_column, date_seconds(g, feature.column, feature.date_order))
    zero = np.zeros(1, np.float32)
    parts = [g.op("Where", missing, zero, _part(g, feature, part, seconds)) for part in feature.parts]
    return g.side_by_side([*parts, missing] if feature.flag_gaps else parts)


def _part(g: RawGraph, feature: DateFeature, part: DatePart, seconds: str) -> str:
    if part == "trend":
        first, last = feature.span
        halves = g.op("Div", g.op("Sub", seconds, first), (last - first) / 2)
        return g.cast(g.op("Clip", g.op("Sub", halves, 1), -1, 1), np.float32)
    if part == "weekday":  # From Monday; 1970 began on a Thursday.
        days = g.cast(g.op("Floor", g.op("Div", seconds, SECONDS_PER_DAY)), np.int64)
        return g.cast(g.op("Equal", g.op("Mod", g.op("Add", days, [3]), [7]), [*range(7)]), np.float32)
    periods = np.tile(np.array(PERIODS[part], np.float64), 2)
    angles = g.op("Div", g.op("Mul", seconds, 2 * np.pi), periods)
    return g.cast(_sines(g, angles, np.repeat([0, 0.5], len(PERIODS[part]))), np.float32)


def _sines(g: RawGraph, angles: str, leads: Floats) -> str:
    """Returns the sines of angles that are ahead by so many half turns, to all digits even near 0.

    A network's bins may lie among values that differ only by rounding, such as the sines of midnights.
    """
    half_turns = g.op("Round", g.op("Add", g.op("Div", angles, np.pi), leads))
    multiples = g.op("Sub", half_turns, leads)
    for part in _PARTS_OF_PI:
        angles = g.op("Sub", angles, g.op("Mul", multiples, part))
    signs = g.op("Gather", np.array([1.0, -1.0]), g.op("Mod", g.cast(half_turns, np.int64), [2]))
    return g.op("Mul", signs, g.op("Sin", angles))
