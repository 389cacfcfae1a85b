"""What every tensor format reads into and writes from."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

VALUES_PER_RUN = 1 << 18


class TensorFile(Protocol):
    """A file whose names and shapes are known, and whose tensors are read one at a time."""

    shapes: dict[str, tuple[int, ...]]
    metadata: dict[str, str]

    def read(self, name: str) -> NDArray[Any]: ...

    def runs(self, name: str) -> Iterator[NDArray[Any]]:
        """The values in row-major order, a flat run at a time, so the tensor need not fit in memory."""


@dataclass(frozen=True)
class StreamedTensor:
    """A tensor whose little-endian, row-major bytes arrive in chunks, so it need not fit in memory."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    chunks: Iterable[bytes]

    @classmethod
    def of(cls, name: str, array: NDArray[Any]) -> Self:
        return cls(name, array.shape, array.dtype.name, (run.tobytes() for run in runs_of(array)))

    @property
    def size(self) -> int:
        """The number of bytes."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def runs_of(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    flat = array.reshape(-1)
    for start in range(0, flat.size, VALUES_PER_RUN):
        yield flat[start : start + VALUES_PER_RUN]
