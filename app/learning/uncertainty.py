"""Packs scores with their number of rows and their intervals, for messages and for the store.

They are further numbers among the metrics, so whatever copies a checkpoint's metrics keeps them.
"""

from collections.abc import Mapping
from typing import NamedTuple

Intervals = dict[str, tuple[float, float]]

VALIDATION_ROWS = "val_rows"
_LOW, _HIGH = ":low", ":high"


class Scores(NamedTuple):
    metrics: dict[str, float]
    intervals: Intervals
    validation_rows: int | None


def packed(metrics: Mapping[str, float], intervals: Intervals) -> dict[str, float]:
    lows = {name + _LOW: low for name, (low, _) in intervals.items()}
    return {**metrics, **lows, **{name + _HIGH: high for name, (_, high) in intervals.items()}}


def unpacked(stored: Mapping[str, float]) -> Scores:
    """Returns stored scores taken apart. Those that release 0.1.0 stored have neither rows nor intervals."""
    metrics = {name: value for name, value in stored.items() if not name.endswith((_LOW, _HIGH))}
    rows = metrics.pop(VALIDATION_ROWS, None)
    intervals = {
        name: (stored[name + _LOW], stored[name + _HIGH]) for name in metrics if name + _LOW in stored
    }
    return Scores(metrics, intervals, None if rows is None else int(rows))
