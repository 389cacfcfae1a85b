"""Standardizes numbers to mean 0 and deviation 1, in bounded memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from app.common.disk import mapped_array
from app.data.dataset import Rows

Floats = NDArray[np.floating[Any]]

_VALUES_PER_BLOCK = 1 << 20
VALUES_IN_CACHE = 1 << 17
# A larger tensor goes to a mapped file, which the system can page out.
_MAX_VALUES_IN_MEMORY = 1 << 26


def blocks(count: int, width: int, values: int = _VALUES_PER_BLOCK) -> Iterator[slice]:
    """Yields runs of rows that are small enough to work on in float64."""
    size = max(1, values // max(1, width))
    return (slice(start, start + size) for start in range(0, count, size))


def subsample(rows: Rows, maximum: int) -> Rows:
    """Returns at most so many of the rows, and the same ones each time."""
    if len(rows) <= maximum:
        return rows
    # Steps of the golden ratio fall into no rhythm that the rows may have.
    places: Rows = (np.arange(maximum) * (math.sqrt(5) - 1) / 2 % 1 * len(rows)).astype(np.int64)
    return rows[np.unique(places)]


def allocate(shape: tuple[int, ...], dtype: DTypeLike, scratch: Path | None) -> NDArray[Any]:
    if scratch is None or math.prod(shape) <= _MAX_VALUES_IN_MEMORY:
        return np.empty(shape, dtype)
    return mapped_array(shape, dtype, scratch)


def by_channel(values: NDArray[Any], channels: int) -> NDArray[Any]:
    """Returns the rows, each cut into equal runs."""
    return values.reshape(len(values), channels, math.prod(values.shape[1:]) // channels)


@dataclass(frozen=True)
class Scaling:
    """Holds a mean and a standard deviation for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        if (
            not self.mean
            or len(self.mean) != len(self.std)
            or not all(0 < std < math.inf for std in self.std)
        ):
            raise ValueError("each mean needs a positive std")

    @classmethod
    def fit(
        cls,
        values: NDArray[Any],
        rows: Rows,
        channels: int,
        unit: float = 1.0,
        *,
        within: tuple[Floats, Floats] | None = None,
    ) -> Self:
        """Fits `values[rows] / unit` by channel. Values that are not `within` two ends are left out."""
        # Sums are taken around the first value: that keeps small spreads of large numbers, and an exact 0.
        origin = values[rows[0]].reshape(channels, -1)[:, :1].astype(np.float64)
        if within:
            origin = origin.clip(*within)
        total, squares = np.zeros(channels), np.zeros(channels)
        count = np.full(channels, len(rows) * values[0].size // channels)
        for block in blocks(len(rows), values[0].size, VALUES_IN_CACHE):
            runs = by_channel(values[rows[block]], channels)
            offsets = runs - origin
            if within:
                outside = (runs < within[0]) | (runs > within[1])
                offsets[outside] = 0
                count -= outside.sum(axis=(0, 2))
            total += offsets.sum(axis=(0, 2))
            squares += np.einsum("rcv,rcv->c", offsets, offsets)
        std = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)) / unit
        mean = (origin[:, 0] + total / count) / unit
        return cls(tuple(mean.tolist()), tuple(np.where(std > 0, std, 1.0).tolist()))

    @classmethod
    def join(cls, parts: list["Scaling"]) -> Self:
        return cls(sum((part.mean for part in parts), ()), sum((part.std for part in parts), ()))


def scaled(scaling: Scaling | None, values: Floats) -> Floats:
    """Returns the values standardized. Each row is cut into a run for each channel."""
    if scaling is None:
        return values
    mean, std = np.array([scaling.mean, scaling.std], values.dtype)[..., np.newaxis]
    centred = by_channel(values, len(mean)) - mean
    centred /= std
    return np.asarray(centred).reshape(values.shape)


def unscaled(scaling: Scaling | None, values: Floats) -> Floats:
    if scaling is None:
        return values.astype(np.float64)
    mean, std = np.array([scaling.mean, scaling.std], np.float64)[..., np.newaxis]
    return np.asarray(by_channel(values, len(mean)) * std + mean).reshape(values.shape)


def check_channels(scaling: Scaling | None, *allowed: int) -> None:
    """Raises ValueError if a scaling that was read from a file has the wrong number of channels."""
    if scaling and len(scaling.mean) not in allowed:
        raise ValueError("the scaling has the wrong number of channels")
