"""Pooling in any number of dimensions."""

import math
from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.op import Op, Spec
from engine.core.tensor import Node, Tensor
from engine.kernels import expr
from engine.kernels.buffer import Buffer, channels_last
from engine.kernels.dtypes import INT32, Shape, is_float
from engine.kernels.index import grid, ravel
from engine.ops.reduce import greatest_and_where
from engine.ops.windows import Spread, Windows, output_sizes, padded, padded_for
from engine.plan import Program


@dataclass(frozen=True)
class MaxPool(Op):
    """Its second output says which tap won. Of equal values the first does, as in PyTorch."""

    windows: Windows

    def infer(self, x: Spec) -> list[Spec]:
        if not is_float(x.dtype):
            raise TypeError(f"Pooling cannot take {x.dtype} values. Use `astype`.")
        shape = x.shape[:2] + output_sizes(x.shape, self.windows)
        return [Spec(shape, x.dtype), Spec(shape, INT32)]

    def lower(self, program: Program, x: Buffer) -> list[Buffer]:
        shape = x.shape[:2] + output_sizes(x.shape, self.windows)
        kernel = [window.size for window in self.windows]
        index, taps = grid(shape), grid(kernel)
        reached = [window.reach(*pair) for window, *pair in zip(self.windows, index[2:], taps, strict=True)]
        value = expr.load(padded_for(program, x, self.windows, -math.inf), (*index[:2], *reached))
        values = greatest_and_where(value, taps, kernel)
        results = [program.buffer(shape, value.dtype, channels_last(len(shape))) for value in values]
        program.write(*((result, index, value) for result, value in zip(results, values, strict=True)))
        return results

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return apply(MaxPoolGradient(self.windows, node.inputs[0].shape), grad, node.output(1))


@dataclass(frozen=True)
class MaxPoolGradient(Op):
    windows: Windows
    shape: Shape

    def infer(self, grad: Spec, winners: Spec) -> Spec:
        return Spec(self.shape, grad.dtype)

    def lower(self, program: Program, grad: Buffer, winners: Buffer) -> Buffer:
        spread = Spread(self.windows, self.shape[2:], grad.shape[2:])
        grad, winners = padded(program, grad, spread.padding), padded(program, winners, spread.padding)
        result = program.buffer(self.shape, grad.dtype, channels_last(len(self.shape)))
        plane, kernel = grid(self.shape[:2]), [window.size for window in self.windows]
        for positions, places, taps, summed in spread:
            value = expr.const(0, grad.dtype)
            if summed is not None:
                won = expr.load(winners, (*plane, *places)).equals(expr.position(ravel(taps, kernel)))
                value = expr.reduce("sum", expr.select(won, expr.load(grad, (*plane, *places)), 0), summed)
            program.write((result, (*plane, *positions), value))
        return result


def max_pool(x: Tensor, windows: Windows) -> Tensor:
    return apply(MaxPool(windows), x)
