"""Defines the layers that find positions along an axis, or take positions that another layer computed."""

import math
from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.dispatch import apply
from engine.core.elementwise import broadcast_shapes
from engine.core.tensor import Tensor
from engine.errors import DTypeError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import INT64
from engine.layers.shape import AlongAxis
from engine.layers.standard import batch_axis
from engine.ops.positions import AddAlong, Ranks, TakeAlong, resized

Axis = Annotated[int, About("The axis that the positions lie along.")]


def _aligned(axis: int, *tensors: Tensor) -> list[Tensor]:
    """Returns the tensors, repeated to the same sizes on every other axis."""
    if len({x.ndim for x in tensors}) > 1:
        raise ShapeError("inputs with equally many axes", [x.shape[1:] for x in tensors])
    shape = broadcast_shapes([resized(x.shape, axis, 1) for x in tensors])
    return [ops.broadcast_to(x, resized(shape, axis, x.shape[axis])) for x in tensors]


def _counted_forward(index: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Returns the positions from the start, and whether the axis has them."""
    if index.dtype.kind != "i":
        raise DTypeError(f"Its `index` must be whole numbers, not {index.dtype}. Put a Cast before it.")
    index = index.astype(INT64)
    index = ops.where(index < 0, index + size, index)
    return index, ops.where(index < 0, False, index < size)


@dataclass(eq=False)
class ArgMax(AlongAxis, family="Shape"):
    """Gives the position of the greatest value along one axis, as int64. Of equal ones, it is the first."""

    axis: Annotated[int, About("The axis that it removes.")] = 0

    def forward(self, x: Tensor) -> Tensor:
        return ops.argmax(x, batch_axis(self.axis, x.shape[1:]))


@dataclass(eq=False)
class ArgSort(AlongAxis, family="Shape"):
    """Gives the positions that would sort one axis, as int64. Equal values keep their order.

    It compares every pair, so its time grows with the square of the axis's size.
    """

    axis: Axis = 0
    descending: Annotated[bool, About("Put the greatest value first.")] = False

    def forward(self, x: Tensor) -> Tensor:
        axis = batch_axis(self.axis, x.shape[1:])
        size = x.shape[axis]
        numbers = ops.broadcast_to(ops.arange(size).reshape(resized((1,) * x.ndim, axis, size)), x.shape)
        return apply(AddAlong(axis, size), numbers, apply(Ranks(axis, self.descending), x))


@dataclass(eq=False)
class Gather(AlongAxis, family="Shape"):
    """Picks values of its first input along one axis, at the positions that its second gives.

    The inputs need equally many axes, and on the other axes a size of 1 is repeated. A negative position
    counts from the end. One outside the axis gives NaN, or among whole numbers 0.
    """

    axis: Axis = 0

    min_inputs = 2
    max_inputs = 2
    input_names = ("input", "index")

    def forward(self, x: Tensor, index: Tensor) -> Tensor:
        axis = batch_axis(self.axis, x.shape[1:])
        x, index = _aligned(axis, x, index)
        index, is_inside = _counted_forward(index, x.shape[axis])
        return ops.where(is_inside, apply(TakeAlong(axis), x, index), math.nan if x.dtype.kind == "f" else 0)


@dataclass(eq=False)
class ScatterAdd(AlongAxis, family="Shape"):
    """Adds each value of its third input to its first, at the position that its second gives along one axis.

    Sizes and negative positions are as for Gather. A value for a position outside the axis is left out.
    """

    axis: Axis = 0

    min_inputs = 3
    max_inputs = 3
    input_names = ("input", "index", "source")

    def forward(self, x: Tensor, index: Tensor, source: Tensor) -> Tensor:
        axis = batch_axis(self.axis, x.shape[1:])
        x, index, source = _aligned(axis, x, index, source)
        index, is_inside = _counted_forward(index, x.shape[axis])
        source = ops.where(is_inside, source, 0)
        return x + apply(AddAlong(axis, x.shape[axis]), source, ops.broadcast_to(index, source.shape))
