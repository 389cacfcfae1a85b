"""What every backend provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import UINT8, Array, DType
from engine.kernels.plan import ALIGNMENT, Plan, Target

Memory = Any  # a backend's own handle to a run of bytes
Runner = Callable[[int], None]  # replays a plan that many times


class Backend(ABC):
    name: str
    target: Target

    @abstractmethod
    def place(self, host: Array) -> Memory:
        """Memory that starts with the contents of a flat array. It may be that array itself."""

    @abstractmethod
    def push(self, host: Array, memory: Memory) -> None:
        """Brings memory up to date with the array that it was placed from."""

    @abstractmethod
    def pull(self, memory: Memory, host: Array) -> None:
        """Brings that array up to date with its memory."""

    @abstractmethod
    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner: ...


class HostBackend(Backend):
    """Computes in the arrays themselves, so nothing ever has to move."""

    def place(self, host: Array) -> Memory:
        return host

    def push(self, host: Array, memory: Memory) -> None:
        assert host is memory

    def pull(self, memory: Memory, host: Array) -> None:
        assert host is memory

    def bind(self, plan: Plan, externals: Mapping[Buffer, Array]) -> dict[Buffer, Array]:
        """Allocates the arena, and gives each buffer of the plan its flat array."""
        arena = aligned_zeros(plan.arena_bytes, UINT8)
        inside = {b: arena[start : start + b.nbytes].view(b.dtype) for b, start in plan.offsets.items()}
        return {**externals, **inside}


def aligned_zeros(size: int, dtype: DType) -> Array:
    nbytes = size * dtype.itemsize
    block = np.zeros(nbytes + ALIGNMENT, UINT8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + nbytes].view(dtype)
