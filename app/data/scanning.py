"""Scans a column of any length in bounded memory: chunk by chunk, or by a seeded sample."""

import mmap
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

_VALUES_PER_CHUNK = 1 << 18


def row_chunks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yields an array in chunks of whole rows."""
    step = max(1, _VALUES_PER_CHUNK // max(1, values[:1].size))
    for start in range(0, len(values), step):
        yield np.asarray(values[start : start + step])


def release_pages(values: NDArray[Any]) -> None:
    """Stops the read pages of a mapped file from counting as this process's memory. They stay readable."""
    owner: Any = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)


def seeded_rows(span: range, maximum: int) -> NDArray[np.int64]:
    """Returns at most `maximum` rows of the span, in order, and the same ones each time."""
    if len(span) <= maximum:
        return np.arange(span.start, span.stop)
    chosen = np.random.default_rng(0).choice(len(span), maximum, replace=False, shuffle=False)
    return np.sort(chosen) + span.start


def count_values(values: NDArray[Any], maximum: int) -> dict[float, int] | None:
    """Returns how often each number but NaN occurs, in order, or None if over `maximum` of them differ."""
    counts: Counter[float] = Counter()
    first = np.asarray(values[: 2 * maximum])  # These mostly show that there are too many.
    for chunk in chain([first], row_chunks(values[len(first) :])):
        distinct, times = np.unique(chunk[chunk == chunk], return_counts=True)
        if len(distinct) > maximum:
            return None
        counts.update(dict(zip(distinct.tolist(), times.tolist(), strict=True)))
        if len(counts) > maximum:
            return None
    return dict(sorted(counts.items()))
