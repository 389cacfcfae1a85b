"""Defines the ops that only move elements. Most end up as the strides of a neighbouring kernel."""

import itertools
import math
import operator
from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.op import Op, Spec
from engine.core.tensor import Node, Tensor
from engine.errors import ShapeError, show_shape
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Shape
from engine.kernels.index import Index, grid, over
from engine.plan import Program


@dataclass(frozen=True)
class Reshape(Op):
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        if math.prod(x.shape) != math.prod(self.shape) or min(self.shape, default=1) < 1:
            raise ShapeError(f"as many values as {show_shape(self.shape)} has", [x.shape])
        return Spec(self.shape, x.dtype)

    def lower(self, program: Program, x: Buffer) -> Buffer:
        cuts = sorted({1, *_strides_and_size(x.shape), *_strides_and_size(self.shape)})
        if any(outer % inner for inner, outer in itertools.pairwise(cuts)):
            # No set of loops indexes both shapes, but one does for each of them and the flat shape.
            return self.lower(program, Reshape((x.size,)).lower(program, x))
        digits = {inner: over(outer // inner) for inner, outer in reversed(list(itertools.pairwise(cuts)))}
        result = program.buffer(self.shape, x.dtype)
        program.write((result, _spell(self.shape, digits), expr.load(x, _spell(x.shape, digits))))
        return result

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return grad.reshape(node.inputs[0].shape)


def _strides_and_size(shape: Shape) -> list[int]:
    """Returns row-major strides, innermost first, then the element count."""
    return list(itertools.accumulate(reversed(shape), operator.mul, initial=1))


def _spell(shape: Shape, digits: dict[int, Index]) -> list[Index]:
    """Returns the index into `shape` of the flat position whose digits have these place values."""
    return [
        sum((digit * (place // low) for place, digit in digits.items() if low <= place < high), Index())
        for low, high in itertools.pairwise(_strides_and_size(shape))
    ][::-1]


@dataclass(frozen=True)
class Transpose(Op):
    axes: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        if sorted(self.axes) != list(range(len(x.shape))):
            raise ShapeError(f"an input whose axes {list(self.axes)} names once each", [x.shape])
        return Spec(tuple(x.shape[axis] for axis in self.axes), x.dtype)

    def lower(self, program: Program, x: Buffer) -> Buffer:
        index = grid(x.shape)
        return program.compute([index[axis] for axis in self.axes], expr.load(x, index))

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return grad.transpose([self.axes.index(axis) for axis in range(len(self.axes))])


def reshape(x: Tensor, shape: Shape) -> Tensor:
    return apply(Reshape(shape), x)


def transpose(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return apply(Transpose(axes), x)
