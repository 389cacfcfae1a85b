"""What every tensor format reads into and writes from."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class TensorFile(Protocol):
    """A file whose names and shapes are known, and whose tensors are read one at a time."""

    shapes: dict[str, tuple[int, ...]]
    metadata: dict[str, str]

    def read(self, name: str) -> NDArray[Any]: ...


@dataclass(frozen=True)
class StreamedTensor:
    """A tensor whose little-endian, row-major bytes arrive in pieces, so it need not fit in memory."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    pieces: Iterable[bytes]

    @property
    def size(self) -> int:
        """The number of bytes."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize
