"""Counter-based randomness: every backend, and a resumed run, draws the same numbers."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.graph import get_default_graph
from engine.core.op import Op, Spec
from engine.core.tensor import Tensor
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import FLOAT32, INT32, Shape
from engine.kernels.expr import Expr
from engine.kernels.index import grid, ravel
from engine.plan import Program


def _mix(bits: Expr) -> Expr:
    """A bijection on 32 bits in which each input bit flips each output bit half the time."""
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return bits ^ (bits >> 16)


@dataclass(frozen=True)
class RandomUniform(Op):
    """In [0, 1): a hash of the seed, the step, `stream` and the element's row-major position."""

    shape: Shape
    stream: int

    def infer(self, seed: Spec, step: Spec) -> Spec:
        return Spec(self.shape, FLOAT32)

    def lower(self, program: Program, seed: Buffer, step: Buffer) -> Buffer:
        key = expr.const(self.stream, INT32)
        for word in (expr.load(seed, ()), expr.load(seed, ()) >> 32, expr.load(step, ())):
            key = _mix(key ^ word.cast(INT32))
        key = expr.load(program.compute((), key), ())
        index = grid(self.shape)
        # The key enters twice, or each draw would be the same numbers in another order.
        bits = _mix(_mix(expr.position(ravel(index, self.shape)) ^ key) + key)
        return program.compute(index, (bits >> 8).cast(FLOAT32) * 2.0**-24)


def random_uniform(shape: Sequence[int], name: str | None = None) -> Tensor:
    graph = get_default_graph()
    stream = zlib.crc32(graph.unique_name(name or "RandomUniform").encode())
    drawn = apply(RandomUniform(tuple(shape), stream), graph.seed, graph.step, name=name)
    if graph.executing_eagerly():
        graph.step.set_value(graph.step.numpy() + 1)
    return drawn
