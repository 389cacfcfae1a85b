"""Computes a tensor's statistics and histogram from a stream, so that it need not fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.formats import StreamedTensor

BINS = 41
MAX_FILTERS = 64

_MAX_FILTER_CHANNELS = 4
_MAX_FILTER_VALUES = 1024

Values = NDArray[np.float64]


@dataclass
class _Moments:
    count: int = 0
    zeros: int = 0
    total: float = 0.0
    minimum: float = math.inf
    maximum: float = -math.inf

    def add(self, values: Values) -> None:
        self.count += values.size
        self.zeros += values.size - int(np.count_nonzero(values))
        self.total += float(values.sum())
        self.minimum = float(values.min(initial=self.minimum))
        self.maximum = float(values.max(initial=self.maximum))


def summarize(open_tensor: Callable[[], StreamedTensor]) -> dict[str, Any]:
    """Returns a tensor's statistics. It takes several passes, and opens a new stream for each."""
    tensor = open_tensor()
    moments = _Moments()
    for values in _finite(tensor):
        moments.add(values)
    return {
        "zeros": moments.zeros,
        "not_finite": math.prod(tensor.shape) - moments.count,
        "spread": _spread(_finite(open_tensor()), moments) if moments.count else None,
        "filters": _filters(open_tensor()),
    }


def _finite(tensor: StreamedTensor) -> Iterator[Values]:
    for chunk in tensor.chunks:
        values = np.frombuffer(chunk, tensor.dtype).astype(np.float64)
        yield values[np.isfinite(values)]


def _spread(chunks: Iterable[Values], moments: _Moments) -> dict[str, Any]:
    mean = moments.total / moments.count
    edges = np.linspace(
        moments.minimum, moments.maximum, BINS + 1 if moments.minimum < moments.maximum else 2
    )
    counts, squares = np.zeros(len(edges) - 1, np.int64), 0.0
    for values in chunks:
        counts += np.histogram(values, edges)[0]
        squares += float(np.square(values - mean).sum())
    return {
        "min": moments.minimum,
        "max": moments.maximum,
        "mean": mean,
        "std": math.sqrt(squares / moments.count),
        "edges": edges.tolist(),
        "counts": counts.tolist(),
    }


def _filters(tensor: StreamedTensor) -> list[Any] | None:
    """Returns a convolution's first filters if they read few enough channels to show as images."""
    shape, size = tensor.shape, math.prod(tensor.shape[1:])
    if len(shape) != 4 or shape[1] > _MAX_FILTER_CHANNELS or not 0 < size <= _MAX_FILTER_VALUES:
        return None
    # So few values all lie in the first chunk.
    values = np.frombuffer(next(iter(tensor.chunks), b""), tensor.dtype)[: MAX_FILTERS * size]
    filters: list[Any] = np.where(np.isfinite(values), values, 0).reshape(-1, *shape[1:]).tolist()
    return filters
