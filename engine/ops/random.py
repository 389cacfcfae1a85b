"""Draws counter-based random numbers, so every backend, and a resumed run, draws the same ones."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from engine.core.dispatch import apply
from engine.core.elementwise import Elementwise, log, sqrt
from engine.core.graph import Share, get_default_graph
from engine.core.op import Op, Spec
from engine.core.tensor import Tensor
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import FLOAT32, INT32, DType, Shape
from engine.kernels.expr import Expr
from engine.kernels.index import grid, ravel
from engine.ops.periodic import Cos
from engine.plan import Program


def _mix(bits: Expr) -> Expr:
    """Mixes 32 bits one to one, so that each input bit flips each output bit half the time."""
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return bits ^ (bits >> 16)


def _key(program: Program, stream: int, seed: Buffer, step: Buffer) -> Buffer:
    key = expr.const(stream, INT32)
    for word in (expr.load(seed, ()), expr.load(seed, ()) >> 32, expr.load(step, ())):
        key = _mix(key ^ word.cast(INT32))
    return program.compute((), key)


class Draw(Elementwise):
    """Gives the number that a RandomUniform with this key has at a row-major position."""

    def result_dtype(self, *specs: Spec) -> DType:
        return FLOAT32

    def formula(self, position: Expr, key: Expr) -> Expr:
        # The key enters twice, or each draw would be the same numbers in another order.
        return (_mix(_mix(position ^ key) + key) >> 8).cast(FLOAT32) * 2.0**-24


@dataclass(frozen=True)
class RandomKey(Op):
    stream: int

    def infer(self, seed: Spec, step: Spec) -> Spec:
        return Spec((), INT32)

    def lower(self, program: Program, seed: Buffer, step: Buffer) -> Buffer:
        return _key(program, self.stream, seed, step)


@dataclass(frozen=True)
class RandomUniform(Op):
    """Draws from [0, 1) by a hash of the seed, the step, `stream` and the element's row-major position."""

    shape: Shape
    stream: int
    share: Share | None = None
    """With a share, the position is that in the whole batch, whose rows lie along `axis`."""
    axis: int = 0

    def infer(self, seed: Spec, step: Spec, *offset: Spec) -> Spec:
        return Spec(self.shape, FLOAT32)

    def lower(self, program: Program, seed: Buffer, step: Buffer, *offset: Buffer) -> Buffer:
        key, index = expr.load(_key(program, self.stream, seed, step), ()), grid(self.shape)
        place, whole = list(index), list(self.shape)
        if self.share:
            place[self.axis], whole[self.axis] = place[self.axis] + self.share.first, self.share.whole
        position = expr.position(ravel(tuple(place), tuple(whole)))
        for rows in offset:
            position = position + expr.load(rows, ()).cast(INT32) * math.prod(whole[self.axis + 1 :])
        return program.compute(index, Draw().formula(position, key))


def random_uniform(shape: Sequence[int], name: str | None = None) -> Tensor:
    return _from_next_stream(partial(RandomUniform, tuple(shape)), name or "RandomUniform")


def random_by_row(shape: Sequence[int], name: str = "RandomUniform", axis: int = 0) -> Tensor:
    """Draws as `random_uniform` does, for a shape that has the rows of a batch along `axis`."""
    op = partial(RandomUniform, tuple(shape), share=get_default_graph().share, axis=axis)
    return _from_next_stream(op, name, *share_offsets())


def random_normal(shape: Sequence[int], name: str = "RandomNormal") -> Tensor:
    """Draws standard normal numbers, by the Box-Muller transform. The first axis has the rows of a batch."""
    radius, turn = random_by_row(shape, f"{name}Radius"), random_by_row(shape, f"{name}Turn")
    return sqrt(log(1 - radius) * -2) * apply(Cos(), turn * math.tau)


def share_offsets() -> list[Tensor]:
    """Returns the count of rows in earlier micro-batches, if the graph is one of several."""
    offset = get_default_graph().share_offset
    return [] if offset is None else [offset]


def random_key() -> Tensor:
    """Returns a key for `Draw`, which then gives what `random_uniform` would have in its place."""
    return _from_next_stream(RandomKey, "RandomUniform")


def _from_next_stream(op: Callable[[int], Op], name: str, *offset: Tensor) -> Tensor:
    graph = get_default_graph()
    drawn = apply(
        op(zlib.crc32(graph.unique_name(name).encode())), graph.seed, graph.step, *offset, name=name
    )
    if graph.executing_eagerly():
        graph.step.set_value(graph.step.numpy() + 1)
    return drawn
