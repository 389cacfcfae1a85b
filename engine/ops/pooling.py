"""Defines pooling in any number of dimensions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from engine.core.dispatch import apply
from engine.core.elementwise import where
from engine.core.op import Op, Spec
from engine.core.reduce import greatest_and_where
from engine.core.tensor import Node, Tensor
from engine.errors import DTypeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer, channels_last
from engine.kernels.dtypes import INT32, Shape, is_float
from engine.kernels.expr import Expr
from engine.kernels.index import Index, grid, ravel
from engine.ops.windows import Spread, Windows, output_sizes, padded, padded_for
from engine.plan import Program


def _pooled(x: Spec, windows: Windows) -> Spec:
    if not is_float(x.dtype):
        raise DTypeError(f"Pooling cannot take {x.dtype} values. Use `astype`.")
    return Spec(x.shape[:2] + output_sizes(x.shape, windows), x.dtype)


def _pool(
    program: Program,
    x: Buffer,
    windows: Windows,
    fill: float,
    combine: Callable[[Expr, Sequence[Index]], Sequence[Expr]],
) -> list[Buffer]:
    """Lowers a pooling, in which `combine` reduces a window's values over its taps."""
    shape = x.shape[:2] + output_sizes(x.shape, windows)
    index, taps = grid(shape), grid(_kernel(windows))
    reached = [window.reach(*pair) for window, *pair in zip(windows, index[2:], taps, strict=True)]
    values = combine(expr.load(padded_for(program, x, windows, fill), (*index[:2], *reached)), taps)
    results = [program.buffer(shape, value.dtype, channels_last(len(shape))) for value in values]
    program.write(*((result, index, value) for result, value in zip(results, values, strict=True)))
    return results


def _kernel(windows: Windows) -> list[int]:
    return [window.size for window in windows]


@dataclass(frozen=True)
class MaxPool(Op):
    """Gives each window's maximum, and which tap won. Of equal values the first does, as in PyTorch."""

    windows: Windows

    @property
    def output_count(self) -> int:
        return 2

    def infer(self, x: Spec) -> list[Spec]:
        pooled = _pooled(x, self.windows)
        return [pooled, pooled._replace(dtype=INT32)]

    def lower(self, program: Program, x: Buffer) -> list[Buffer]:
        return _pool(
            program, x, self.windows, -math.inf, partial(greatest_and_where, sizes=_kernel(self.windows))
        )

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return apply(PoolGradient(self.windows, node.inputs[0].shape), grad, node.output(1))


@dataclass(frozen=True)
class SumPool(Op):
    windows: Windows

    def infer(self, x: Spec) -> Spec:
        return _pooled(x, self.windows)

    def lower(self, program: Program, x: Buffer) -> list[Buffer]:
        return _pool(program, x, self.windows, 0, lambda value, taps: [expr.reduce("sum", value, taps)])

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return apply(PoolGradient(self.windows, node.inputs[0].shape), grad)


@dataclass(frozen=True)
class PoolGradient(Op):
    """Sends each window's gradient to its winner or, where none are given, to all its taps."""

    windows: Windows
    shape: Shape

    def infer(self, grad: Spec, winners: Spec | None = None) -> Spec:
        return Spec(self.shape, grad.dtype)

    def lower(self, program: Program, grad: Buffer, winners: Buffer | None = None) -> Buffer:
        spread = Spread(self.windows, self.shape[2:], grad.shape[2:])
        grad, winners = (
            padded(program, grad, spread.padding),
            winners and padded(program, winners, spread.padding),
        )
        result = program.buffer(self.shape, grad.dtype, channels_last(len(self.shape)))
        plane = grid(self.shape[:2])
        for positions, places, taps, summed in spread:
            term = expr.const(0, grad.dtype) if summed is None else expr.load(grad, (*plane, *places))
            if summed is not None and winners is not None:
                tap = expr.position(ravel(taps, _kernel(self.windows)))
                term = expr.select(expr.load(winners, (*plane, *places)).equals(tap), term, 0)
            program.write((result, (*plane, *positions), expr.reduce("sum", term, summed or ())))
        return result


def where_winners_are_positive(grad: Tensor, x: Tensor) -> Tensor | None:
    """Returns `where(x > 0, grad, 0)` from the pooled values alone, if `grad` comes of max-pooling `x`."""
    if grad.node is None or not isinstance(grad.node.op, PoolGradient) or len(grad.node.inputs) < 2:
        return None
    pooled_grad, winners = grad.node.inputs
    if winners.node is None or not any(source is x for source in winners.node.inputs):
        return None
    return apply(grad.node.op, where(winners.node.output() > 0, pooled_grad, 0), winners)


def max_pool(x: Tensor, windows: Windows) -> Tensor:
    return apply(MaxPool(windows), x)


def sum_pool(x: Tensor, windows: Windows) -> Tensor:
    return apply(SumPool(windows), x)
