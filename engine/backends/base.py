"""What every backend provides."""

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
"""Replaces half 0 or 1 of some memory, for the runs that follow, with the bytes that a function fills in."""


class PlanAgain(Exception):
    """A backend could not load a plan, and has changed its target so that the next one differs."""


class Backend(ABC):
    name: str
    target: Target
    is_accelerator = False
    """It has memory of its own, and works on while the host does."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        """Sentences for the user, one for each time that it had to take a slower way."""

    def free_bytes(self) -> float:
        """For weights, data and an arena."""
        return math.inf

    @property
    @abstractmethod
    def arena_bytes(self) -> int:
        """A plan that needs no more than this shares the arena. A larger one takes a second, beside it."""

    @abstractmethod
    def reserve(self, nbytes: int) -> None:
        """Makes the arena that the next plans share."""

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
    def snapshot(self, memory: Memory, host: Array) -> Callable[[], Array]:
        """Copies memory as the runs so far will leave it. Only the function that it gives waits for them."""

    @abstractmethod
    def pipe(self, memory: Memory) -> Pipe: ...

    @abstractmethod
    def within(self, memory: Memory, start: int, host: Array) -> Memory:
        """What stands for `host`, which lies `start` bytes into the array that `memory` was placed from."""

    @abstractmethod
    def summing(self, memory: Memory, mesh: Mesh) -> Callable[[], None]:
        """What replaces some float32 values with their sum over the mesh, after the runs so far."""

    @abstractmethod
    def load(self, plan: Plan, externals: Mapping[Buffer, Memory]) -> Runner: ...

    def ticks(self, runner: Runner) -> Array | None:
        """How long each kernel of a loaded plan has run, in any one unit. None where that is not counted."""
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
