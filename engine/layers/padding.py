"""Defines the layers that add borders other than zeros."""

from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ShapeError
from engine.fields import About
from engine.layers.spatial import Sizes, Spatial
from engine.ops.indexing import take
from engine.ops.slicing import narrow


@dataclass(eq=False)
class Border(Spatial):
    padding: Annotated[
        Sizes,
        About(
            "How much it adds before and after, from the last axis back: left, right, top, bottom.",
            minimum=0,
            per_axis=2,
            example=1,
        ),
    ]

    def strip(self, x: Tensor, axis: int, size: int, at_end: bool) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        amounts = self.padding if isinstance(self.padding, tuple) else (self.padding,) * 2 * self.dimensions
        for axis, before, after in zip(range(x.ndim - 1, 1, -1), amounts[::2], amounts[1::2], strict=True):
            first = [self.strip(x, axis, before, False)] if before else []
            last = [self.strip(x, axis, after, True)] if after else []
            x = ops.concat([*first, x, *last], axis) if before or after else x
        return x


def _stretched(values: Tensor, x: Tensor, axis: int, size: int) -> Tensor:
    return ops.broadcast_to(values, (*x.shape[:axis], size, *x.shape[axis + 1 :]))


@dataclass(eq=False)
class ConstantPad(Border):
    value: Annotated[float, About("What the border holds.", example=1.0)]

    def strip(self, x: Tensor, axis: int, size: int, at_end: bool) -> Tensor:
        return _stretched(ops.constant(self.value, x.dtype), x, axis, size)


class ReplicationPad(Border):
    def strip(self, x: Tensor, axis: int, size: int, at_end: bool) -> Tensor:
        edge = x.shape[axis] - 1 if at_end else 0
        return _stretched(narrow(x, axis, edge, edge + 1), x, axis, size)


class ReflectionPad(Border):
    def strip(self, x: Tensor, axis: int, size: int, at_end: bool) -> Tensor:
        if size >= x.shape[axis]:
            raise ShapeError(f"sides longer than its padding of {size}", [x.shape], key="padding")
        start = x.shape[axis] - 1 - size if at_end else 1
        return take(narrow(x, axis, start, start + size), size - 1 - ops.arange(size), axis)


class ConstantPad1d(ConstantPad, family="Resizing"):
    """Adds a fixed value at a signal's ends."""

    dimensions = 1


class ConstantPad2d(ConstantPad, family="Resizing"):
    """Adds a border of a fixed value around an image."""

    dimensions = 2


class ConstantPad3d(ConstantPad, family="Resizing"):
    """Adds a border of a fixed value around a volume."""

    dimensions = 3


class ReflectionPad1d(ReflectionPad, family="Resizing"):
    """Lengthens a signal by mirroring its ends."""

    dimensions = 1


class ReflectionPad2d(ReflectionPad, family="Resizing"):
    """Adds a border that mirrors the image."""

    dimensions = 2


class ReplicationPad1d(ReplicationPad, family="Resizing"):
    """Lengthens a signal by repeating its first and last values."""

    dimensions = 1


class ReplicationPad2d(ReplicationPad, family="Resizing"):
    """Adds a border that repeats the image's edge."""

    dimensions = 2
