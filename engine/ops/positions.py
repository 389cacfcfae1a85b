"""Defines the ops that read and write at positions along one axis, which differ by element.

A position out of range is clamped, so callers check theirs.
"""

import math
from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.op import Op, Spec
from engine.core.shape import Reshape
from engine.core.tensor import Node, Tensor
from engine.errors import DTypeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer, row_major
from engine.kernels.dtypes import BOOL, INT32, INT64, Shape
from engine.kernels.index import Index, grid, over, ravel
from engine.plan import Program


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@dataclass(frozen=True)
class TakeAlong(Op):
    """Picks values along an axis. They and the positions have the same sizes on every other axis."""

    axis: int

    def infer(self, x: Spec, positions: Spec) -> Spec:
        return Spec(positions.shape, x.dtype)

    def lower(self, program: Program, x: Buffer, positions: Buffer) -> Buffer:
        index = grid(positions.shape)
        others = index[: self.axis] + index[self.axis + 1 :]
        return program.compute(index, expr.look_up(x, others, self.axis, expr.load(positions, index)))

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return apply(AddAlong(self.axis, node.inputs[0].shape[self.axis]), grad, node.inputs[1])


@dataclass(frozen=True)
class AddAlong(Op):
    """Adds each value into zeros, at its position along an axis of `size`."""

    axis: int
    size: int

    def infer(self, values: Spec, positions: Spec) -> Spec:
        return Spec(resized(values.shape, self.axis, self.size), values.dtype)

    def lower(self, program: Program, values: Buffer, positions: Buffer) -> Buffer:
        shape, index = resized(values.shape, self.axis, self.size), grid(values.shape)
        flat = program.compute([over(math.prod(shape))], expr.const(0, values.dtype), row_major(1))
        first = expr.position(ravel([*index[: self.axis], Index(), *index[self.axis + 1 :]], shape), INT64)
        along = expr.clamped(expr.load(positions, index), self.size).cast(INT64)
        place = first + along * math.prod(shape[self.axis + 1 :])
        program.add_rows(flat, (), place, expr.load(values, index), index)
        return Reshape(shape).lower(program, flat)

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return apply(TakeAlong(self.axis), grad, node.inputs[1])


@dataclass(frozen=True)
class Ranks(Op):
    """Gives the position that each value would have after a stable sort. A NaN is greatest."""

    axis: int
    descending: bool

    def infer(self, x: Spec) -> Spec:
        if x.dtype == BOOL:
            raise DTypeError("Bool values cannot be sorted. Use `astype`.")
        return Spec(x.shape, INT64)

    def lower(self, program: Program, x: Buffer) -> Buffer:
        index, rival = grid(x.shape), over(x.shape[self.axis])
        own, other = expr.load(x, index), expr.load(x, [*index[: self.axis], rival, *index[self.axis + 1 :]])
        low, high = (own, other) if self.descending else (other, own)
        wins = (low < high) | (high.is_nan() & low.equals(low))
        ties = own.equals(other) | (own.is_nan() & other.is_nan())
        comes_first = wins | (ties & (expr.position(rival) < expr.position(index[self.axis])))
        return program.compute(index, expr.reduce("sum", comes_first.cast(INT32), [rival]).cast(INT64))
