"""Defines the layers that rearrange a sample. An `axis` counts a sample's axes from 0, or back from -1."""

import math
from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import INT64, Shape
from engine.layers.layer import MaskUse
from engine.layers.standard import StandardLayer, batch_axis
from engine.ops.indexing import take
from engine.ops.slicing import narrow


@dataclass(eq=False)
class Flatten(StandardLayer, family="Shape"):
    """Lays all of a sample's values out in one row."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape((x.shape[0], -1))


@dataclass(eq=False)
class Reshape(StandardLayer, family="Shape"):
    """Gives a sample's values, in their order, another shape."""

    shape: Annotated[
        tuple[int, ...],
        About("The new shape. One size may be -1, for what is left.", minimum=-1, example=(-1,)),
    ]

    def declare(self) -> None:
        if 0 in self.shape or self.shape.count(-1) > 1:
            raise ConfigError(f"`shape` may have one -1 and no 0, but it is {list(self.shape)}.", key="shape")

    def build(self, shape: Shape) -> None:
        known, count = abs(math.prod(self.shape)), math.prod(shape)
        if count % known if -1 in self.shape else count != known:
            raise ShapeError(f"{'a multiple of ' * (-1 in self.shape)}{known:,} values", [shape], key="shape")

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape((x.shape[0], *self.shape))


@dataclass(eq=False)
class Permute(StandardLayer, family="Shape"):
    """Reorders a sample's axes, such as from length × features to channels × length."""

    axes: Annotated[tuple[int, ...], About("The old axis that each new one is.", example=(1, 0))]

    def forward(self, x: Tensor) -> Tensor:
        shape = x.shape[1:]
        axes = [axis + len(shape) if axis < 0 else axis for axis in self.axes]
        if sorted(axes) != list(range(len(shape))):
            advice = f"Its `axes` must name each of the input's {len(shape)} axes once, counting from 0."
            raise ShapeError(
                f"an input that can be put in the order {list(self.axes)}", [shape], advice, key="axes"
            )
        return x.transpose((0, *(axis + 1 for axis in axes)))


class AlongAxis(StandardLayer):
    axis: int

    def keeps_positions(self, shape: Shape) -> bool:
        return batch_axis(self.axis, shape) != 1


@dataclass(eq=False)
class Split(AlongAxis, family="Shape"):
    """Cuts its input into parts, each of them an output."""

    sizes: Annotated[tuple[int, ...], About("The size of each part.", minimum=1, example=(1, 1))]
    axis: Annotated[int, About("The axis that it cuts.")] = 0

    output_for_each = "sizes"

    def forward(self, x: Tensor) -> list[Tensor]:
        axis = batch_axis(self.axis, x.shape[1:])
        if sum(self.sizes) != x.shape[axis]:
            advice = f"Make its `sizes` add up to {x.shape[axis]}."
            raise ShapeError(
                f"a size of {sum(self.sizes)} on axis {self.axis}", [x.shape], advice, key="sizes"
            )
        return ops.split(x, self.sizes, axis)


@dataclass(eq=False)
class Slice(AlongAxis, family="Shape"):
    """Keeps a part of one axis, as Python's `start:stop` does. The axis stays, even with one value left."""

    axis: Annotated[int, About("The axis that it cuts.")] = 0
    start: Annotated[int, About("The first position kept. A negative one counts from the end.")] = 0
    stop: Annotated[int | None, About("The position after the last one kept. By default, the end.")] = None

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        # The first position, as of a class token, is real wherever padding comes last.
        is_first = (self.start, self.stop) == (0, 1) and not self.keeps_positions(inputs[0].shape[1:])
        return "consumes" if is_first else super().mask_use(*inputs)

    def forward(self, x: Tensor) -> Tensor:
        axis = batch_axis(self.axis, x.shape[1:])
        kept = range(x.shape[axis])[self.start : self.stop]
        if not kept:
            span = f"{self.start}:{'' if self.stop is None else self.stop}"
            raise ShapeError(f"an axis {self.axis} of which {span} leaves something", [x.shape])
        return narrow(x, axis, kept.start, kept.stop)


@dataclass(eq=False)
class IndexSelect(AlongAxis, family="Shape"):
    """Picks positions of one axis by number, in any order and any number of times."""

    indices: Annotated[
        tuple[int, ...], About("The old position that each new one is.", minimum=0, example=(0,))
    ]
    axis: Annotated[int, About("The axis that it picks from.")] = 0

    def declare(self) -> None:
        if not self.indices:
            raise ConfigError("`indices` needs at least one position.", key="indices")

    def forward(self, x: Tensor) -> Tensor:
        axis = batch_axis(self.axis, x.shape[1:])
        if max(self.indices) >= x.shape[axis]:
            expected = f"an axis {self.axis} that has a position {max(self.indices)}"
            raise ShapeError(expected, [x.shape], key="indices")
        return take(x, ops.constant(self.indices, INT64), axis)


@dataclass(eq=False)
class Mean(AlongAxis, family="Pooling"):
    """Averages one axis away, such as a sequence's length. Padding does not count."""

    axis: Annotated[int, About("The axis that it removes.")] = 0

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "carries" if self.keeps_positions(inputs[0].shape[1:]) else "consumes"

    def forward(self, x: Tensor) -> Tensor:
        axis = batch_axis(self.axis, x.shape[1:])
        if x.mask is None or axis != 1:
            return ops.mean(x, axis)
        real = x.mask.reshape(x.shape[:2] + (1,) * (x.ndim - 2))
        return ops.sum(ops.where(real, x, 0), 1) / ops.sum(real.astype(x.dtype), 1)


@dataclass(eq=False)
class Sum(AlongAxis, family="Pooling"):
    """Adds one axis up. Padding counts as any other position."""

    axis: Annotated[int, About("The axis that it removes.")] = 0

    def forward(self, x: Tensor) -> Tensor:
        return ops.sum(x, batch_axis(self.axis, x.shape[1:]))


@dataclass(eq=False)
class Max(AlongAxis, family="Pooling"):
    """Keeps the greatest value along one axis. Padding counts as any other position."""

    axis: Annotated[int, About("The axis that it removes.")] = 0

    def forward(self, x: Tensor) -> Tensor:
        return ops.max(x, batch_axis(self.axis, x.shape[1:]))
