"""Computes a tensor's statistics and histogram from a stream, so that it need not fit in memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.distribution import distribution
from engine.formats import StreamedTensor

BINS = 41
MAX_FILTERS = 64

_MAX_FILTER_CHANNELS = 4
_MAX_FILTER_VALUES = 1024


def summarize(open_tensor: Callable[[], StreamedTensor]) -> dict[str, Any]:
    """Returns a tensor's statistics. It takes several passes, and opens a new stream for each."""
    tensor = open_tensor()

    def chunks() -> Iterator[NDArray[Any]]:
        return (np.frombuffer(chunk, tensor.dtype) for chunk in open_tensor().chunks)

    if spread := distribution(chunks, BINS):
        spread |= spread.pop("histogram")
    return {
        "zeros": sum(int(np.count_nonzero(values == 0)) for values in chunks()),
        "not_finite": math.prod(tensor.shape) - sum(spread.get("counts", ())),
        "spread": spread or None,
        "filters": _filters(tensor),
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
