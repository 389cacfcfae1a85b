"""Describes how some numbers are distributed, in two passes, so that they need not fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def distribution(
    chunks: Callable[[], Iterable[NDArray[Any]]], bins: int, *, aligned: bool = False
) -> dict[str, Any]:
    """Returns the range, mean, deviation and histogram of the finite values, or nothing if there are none.

    `aligned` bins hold equally many whole numbers, or a histogram of those would show a comb.
    """

    def finite() -> Iterator[NDArray[np.float64]]:
        return (np.asarray(chunk[np.isfinite(chunk)], np.float64) for chunk in chunks())

    count, total, minimum, maximum = 0, 0.0, math.inf, -math.inf
    for chunk in finite():
        count, total = count + len(chunk), total + chunk.sum()
        minimum, maximum = chunk.min(initial=minimum), chunk.max(initial=maximum)
        aligned = aligned and bool((chunk == np.floor(chunk)).all())
    if not count:
        return {}
    if aligned and max(-minimum, maximum) < 2**50:
        width = math.ceil((maximum - minimum + 1) / bins)
        edges = (
            minimum
            - 0.5
            + width * np.arange(math.ceil((maximum - minimum + 1) / width) + 1, dtype=np.float64)
        )
    else:
        edges = np.linspace(minimum, maximum, bins + 1 if minimum < maximum else 2)
    mean, squares, counts = total / count, 0.0, np.zeros(len(edges) - 1, np.int64)
    for chunk in finite():
        squares += np.square(chunk - mean).sum()
        counts += np.histogram(chunk, edges)[0]
    histogram = {"edges": edges.tolist(), "counts": counts.tolist()}
    return {
        "min": minimum,
        "max": maximum,
        "mean": mean,
        "std": math.sqrt(squares / count),
        "histogram": histogram,
    }
