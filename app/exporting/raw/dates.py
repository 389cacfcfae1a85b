"""Writes the feature of a column of dates."""

import numpy as np

from app.data.dataset import SECONDS_PER_DAY
from app.exporting.raw.date_parsing import date_seconds
from app.exporting.raw.graph import RawGraph
from app.exporting.raw.rules import encodes
from app.learning.features.dates import PERIODS, DateFeature, DatePart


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
    # Within one turn, float32 is precise enough, and every runtime has its sine and cosine.
    turns = g.op("Div", seconds, np.array(PERIODS[part], np.float64))
    angles = g.cast(g.op("Mul", g.op("Sub", turns, g.op("Floor", turns)), 2 * np.pi), np.float32)
    return g.op("Concat", g.op("Sin", angles), g.op("Cos", angles), axis=1)
