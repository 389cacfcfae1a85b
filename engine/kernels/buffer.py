"""Defines buffers, and the strided views through which kernels reach them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.kernels.dtypes import DType, Shape
from engine.kernels.index import Index, Loop, loops_of, weighted_sum
from engine.kernels.lazy import lazy

Order = tuple[int, ...]
CACHE_LINE = 16  # elements


@dataclass(eq=False)
class Buffer:
    """A buffer always has PyTorch's shape. `order` lists its axes as memory has them, outermost first."""

    shape: Shape
    dtype: DType
    order: Order | None = None
    name: str = ""
    external: bool = False  # lives outside the arena: weights, data, inputs and outputs

    @lazy
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        assert self.order is not None, "strides are known once a layout is chosen"
        strides, stride = [0] * len(self.shape), 1
        for axis in reversed(self.order):
            strides[axis] = stride
            stride *= self.shape[axis]
        return tuple(strides)


def row_major(rank: int) -> Order:
    return tuple(range(rank))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def outputs_last(rank: int) -> Order:
    """Returns the layout in which the forward pass reads a weight of (out, in, *kernel) in whole vectors."""
    return (*range(2, rank), 1, 0)


@dataclass(frozen=True)
class View:
    """A view picks one element of a buffer for each value of the loops.

    There is an index for each axis or, once layouts are final, a single one that is the address itself.
    """

    buffer: Buffer
    index: tuple[Index, ...]
    lookup_axis: int | None = None  # the axis along which a value read from memory picks the element

    @lazy
    def loops(self) -> tuple[Loop, ...]:
        return loops_of(self.index)

    @lazy
    def address(self) -> Index:
        if len(self.index) == 1:
            return self.index[0]
        return weighted_sum([*zip(self.index, self.buffer.strides, strict=True)])

    @property
    def lookup_stride(self) -> int:
        assert self.lookup_axis is not None
        return self.buffer.strides[self.lookup_axis]

    @lazy
    def innermost(self) -> Loop | None:
        """Returns the loop that takes the smallest steps through memory."""
        return min(self.address.loops, key=lambda loop: abs(self.address.step(loop)), default=None)

    @lazy
    def is_whole(self) -> bool:
        """Returns whether each axis has a loop of its own, so that the view visits every element once."""
        if self.lookup_axis is not None or len(self.loops) != sum(size > 1 for size in self.buffer.shape):
            return False
        return all(
            size == 1
            or (len(index.loops) == 1 and index == index.loops[0].index and index.loops[0].size == size)
            for index, size in zip(self.index, self.buffer.shape, strict=True)
        )

    def onto(self, other: View) -> dict[Loop, Index]:
        """Returns the substitution that turns this whole view into another view of its buffer."""
        return {own.loops[0]: index for own, index in zip(self.index, other.index, strict=True) if own.loops}

    def substitute(self, mapping: Mapping[Loop, Index]) -> View:
        return View(self.buffer, tuple([each.substitute(mapping) for each in self.index]), self.lookup_axis)


def scratch_view(loops: Sequence[Loop], dtype: DType, name: str) -> View:
    """Returns a view of all of a new buffer that has an axis for each loop, in their order."""
    buffer = Buffer(tuple(loop.size for loop in loops), dtype, row_major(len(loops)), name)
    return View(buffer, tuple(loop.index for loop in loops))
