"""Defines what every tensor format reads into and writes from."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

VALUES_PER_RUN = 1 << 18


class TensorFile(Protocol):
    """A tensor file knows its names and shapes, and reads its tensors one at a time."""

    shapes: dict[str, tuple[int, ...]]
    metadata: dict[str, str]

    def read(self, name: str) -> NDArray[Any]: ...

    def runs(self, name: str) -> Iterator[NDArray[Any]]:
        """Yields the values in row-major order, a flat run at a time, so they need not fit in memory."""


@dataclass(frozen=True)
class StreamedTensor:
    """Holds a tensor whose little-endian, row-major bytes arrive in chunks, so it need not fit in memory."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    chunks: Iterable[bytes]

    @classmethod
    def of(cls, name: str, array: NDArray[Any]) -> Self:
        return cls(name, array.shape, array.dtype.name, (run.tobytes() for run in runs_of(array)))

    @property
    def size(self) -> int:
        """Returns the number of bytes."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def runs_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, VALUES_PER_RUN):
        yield flat[start : start + VALUES_PER_RUN]
