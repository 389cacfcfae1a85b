"""Defines the interface that every backend provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from engine.backends.mesh import Mesh
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import UINT8, Array, DType
from engine.kernels.plan import ALIGNMENT, Plan, Target

Memory = Any  # a backend's own handle to a run of bytes
Runner = Callable[[int], None]  # replays a plan that many times
Pipe = Callable[[int, Callable[[Array], None]], None]
"""A pipe refills half 0 or 1 of some memory, for the runs that follow, with bytes that a function writes."""


class ReplanNeeded(Exception):
    """A backend could not load a plan, and has changed its target so that the next one differs."""


class Backend(ABC):
    name: str
    target: Target
    is_accelerator = False
    """An accelerator has memory of its own, and works on while the host does."""

    max_prepared_bytes = 0
    """A session may keep so much of what predictions work out from the weights alone."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        """The notes tell the user of each time that the backend had to take a slower way."""

    def free_bytes(self) -> float:
        """Returns the memory that is free for weights, data and an arena."""
        return math.inf

    @property
    @abstractmethod
    def arena_bytes(self) -> int:
        """Returns the shared arena's size. A plan that needs more takes a second arena beside it."""

    @abstractmethod
    def reserve(self, nbytes: int) -> None:
        """Makes the arena that the next plans share."""

    @abstractmethod
    def place(self, host: Array) -> Memory:
        """Returns memory that starts with the contents of a flat array. It may be that array itself."""

    @abstractmethod
    def push(self, host: Array, memory: Memory) -> None:
        """Brings memory up to date with the array that it was placed from."""

    @abstractmethod
    def pull(self, memory: Memory, host: Array) -> None:
        """Brings the array that memory was placed from up to date with that memory."""

    @abstractmethod
    def snapshot(self, memory: Memory, host: Array) -> Callable[[], Array]:
        """Copies memory as the runs so far will leave it. Only the function that it gives waits for them."""

    @abstractmethod
    def pipe(self, memory: Memory) -> Pipe: ...

    @abstractmethod
    def within(self, memory: Memory, start: int, host: Array) -> Memory:
        """Returns the memory for `host`, which lies `start` bytes into the array behind `memory`."""

    @abstractmethod
    def summing(self, memory: Memory, mesh: Mesh) -> Callable[[], None]:
        """Returns a function that all-reduces some float32 values over the mesh, after the runs so far."""

    @abstractmethod
    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner: ...

    def ticks(self, runner: Runner) -> Array | None:
        """Returns how long each kernel of a loaded plan has run, in any one unit, or None if uncounted."""
        return None


class HostBackend(Backend):
    """Computes in the arrays themselves, so nothing ever has to move."""

    _arena = np.empty(0, UINT8)

    @property
    def arena_bytes(self) -> int:
        return self._arena.nbytes

    def reserve(self, nbytes: int) -> None:
        self._arena = aligned_zeros(nbytes, UINT8)

    def place(self, host: Array) -> Memory:
        return host

    def push(self, host: Array, memory: Memory) -> None:
        assert host is memory

    def pull(self, memory: Memory, host: Array) -> None:
        assert host is memory

    def snapshot(self, memory: Memory, host: Array) -> Callable[[], Array]:
        copy = host.copy()
        return lambda: copy

    def pipe(self, memory: Memory) -> Pipe:
        return lambda half, fill: fill(memory.view(UINT8).reshape(2, -1)[half])

    def within(self, memory: Memory, start: int, host: Array) -> Memory:
        return host

    def summing(self, memory: Memory, mesh: Mesh) -> Callable[[], None]:
        return lambda: mesh.all_reduce(memory)

    def bind(self, plan: Plan, externals: Mapping[Buffer, Array]) -> dict[Buffer, Array]:
        """Gives each buffer its flat array. Plans run one at a time, and share the largest arena."""
        if plan.arena_bytes > self._arena.nbytes:
            self.reserve(plan.arena_bytes)
        arena = self._arena
        inside = {b: arena[start : start + b.nbytes].view(b.dtype) for b, start in plan.offsets.items()}
        return {**externals, **inside}


def aligned_zeros(size: int, dtype: DType) -> Array:
    nbytes = size * dtype.itemsize
    block = np.zeros(nbytes + ALIGNMENT, UINT8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + nbytes].view(dtype)
