"""Defines reductions, and broadcasting, which is a sum's gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.op import Op, Spec
from engine.core.shape import Reshape
from engine.core.tensor import Node, Tensor
from engine.errors import DTypeError, ShapeError, show_shape
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import BOOL, INT32, INT64, Shape
from engine.kernels.expr import Expr
from engine.kernels.index import Index, grid, ravel
from engine.plan import Program

Axes = int | Sequence[int] | None


def load_broadcast(buffer: Buffer, index: Sequence[Index]) -> Expr:
    trailing = index[len(index) - len(buffer.shape) :]
    return expr.load(
        buffer, [i if size > 1 else Index() for i, size in zip(trailing, buffer.shape, strict=True)]
    )


def greatest_and_where(value: Expr, indices: Sequence[Index], sizes: Sequence[int]) -> tuple[Expr, Expr]:
    """Returns the greatest value, and the row-major position where it first occurs. A NaN is greatest."""
    greatest = expr.reduce("greatest", value, indices)
    is_greatest = value.equals(greatest) | value.is_nan()
    places = expr.select(
        is_greatest, expr.position(ravel(indices, sizes)), expr.const(math.prod(sizes), INT32)
    )
    return greatest, expr.reduce("least", places, indices)


@dataclass(frozen=True)
class Reduction(Op):
    """Reduces some axes, which stay with size 1."""

    axes: tuple[int, ...]

    def combine(self, value: Expr, indices: Sequence[Index], sizes: Sequence[int]) -> Expr:
        raise NotImplementedError

    def infer(self, x: Spec) -> Spec:
        if x.dtype == BOOL:
            raise DTypeError(f"{self.name} cannot take bool values. Use `astype`.")
        return Spec(tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape)), x.dtype)

    def lower(self, program: Program, x: Buffer) -> Buffer:
        index = grid(x.shape)
        value = self.combine(
            expr.load(x, index), [index[a] for a in self.axes], [x.shape[a] for a in self.axes]
        )
        return program.compute([Index() if axis in self.axes else i for axis, i in enumerate(index)], value)


class Sum(Reduction):
    def combine(self, value: Expr, indices: Sequence[Index], sizes: Sequence[int]) -> Expr:
        return expr.reduce("sum", value, indices)

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return broadcast_to(grad, node.inputs[0].shape)


class Max(Reduction):
    def combine(self, value: Expr, indices: Sequence[Index], sizes: Sequence[int]) -> Expr:
        return expr.reduce("greatest", value, indices)

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        """Returns the gradient, which tied maxima share evenly."""
        winners = 1 - (node.inputs[0] < node.output()).astype(grad.dtype)
        return winners * (grad / sum(winners, self.axes, keepdims=True))


class ArgMax(Reduction):
    def infer(self, x: Spec) -> Spec:
        return Spec(super().infer(x).shape, INT64)

    def combine(self, value: Expr, indices: Sequence[Index], sizes: Sequence[int]) -> Expr:
        return greatest_and_where(value, indices, sizes)[1].cast(INT64)


@dataclass(frozen=True)
class BroadcastTo(Op):
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        pairs = zip(reversed(x.shape), reversed(self.shape), strict=False)
        if len(x.shape) > len(self.shape) or any(size not in (1, wanted) for size, wanted in pairs):
            raise ShapeError(f"a shape that broadcasts to {show_shape(self.shape)}", [x.shape])
        return Spec(self.shape, x.dtype)

    def lower(self, program: Program, x: Buffer) -> Buffer:
        index = grid(self.shape)
        return program.compute(index, load_broadcast(x, index))

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return sum_to(grad, node.inputs[0].shape)


def axes_of(x: Tensor, axis: Axes) -> tuple[int, ...]:
    rank = x.ndim
    given = range(rank) if axis is None else [axis] if isinstance(axis, int) else axis
    if any(not -rank <= one < rank for one in given):
        raise ShapeError(f"an input that has axis {axis}", [x.shape])
    return tuple(sorted({one % rank for one in given}))


def _reduce(kind: type[Reduction], x: Tensor, axis: Axes, keepdims: bool, name: str | None) -> Tensor:
    axes = axes_of(x, axis)
    if keepdims:
        return apply(kind(axes), x, name=name)
    kept = tuple(size for one, size in enumerate(x.shape) if one not in axes)
    return apply(Reshape(kept), apply(kind(axes), x), name=name)


def sum(x: Tensor, axis: Axes = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    return _reduce(Sum, x, axis, keepdims, name)


def max(x: Tensor, axis: Axes = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    return _reduce(Max, x, axis, keepdims, name)


def argmax(x: Tensor, axis: int, keepdims: bool = False, name: str | None = None) -> Tensor:
    return _reduce(ArgMax, x, axis, keepdims, name)


def mean(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sum(x, axis, keepdims) * (1 / math.prod(x.shape[one] for one in axes_of(x, axis)))


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == tuple(shape) else apply(BroadcastTo(tuple(shape)), x)


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undoes a broadcast from `shape`."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    if axes := [axis for axis, size in enumerate(padded) if size != x.shape[axis]]:
        x = sum(x, axes, keepdims=True)
    return x if x.shape == shape else x.reshape(shape)
