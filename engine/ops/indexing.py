"""Picking rows by number."""

from dataclasses import dataclass

from engine.core.dispatch import apply
from engine.core.op import Op, Spec
from engine.core.tensor import Tensor
from engine.errors import ShapeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import INT64
from engine.kernels.index import grid, over
from engine.plan import Program


@dataclass(frozen=True)
class Range(Op):
    size: int

    def infer(self) -> Spec:
        return Spec((self.size,), INT64)

    def lower(self, program: Program) -> Buffer:
        index = over(self.size)
        return program.compute([index], expr.position(index, INT64))


class Gather(Op):
    """`table[rows]`. A row number out of range is clamped, so callers check theirs."""

    def infer(self, table: Spec, rows: Spec) -> Spec:
        if rows.dtype.kind != "i":
            raise TypeError(f"Rows are picked by int32 or int64 numbers, not {rows.dtype}. Use `astype`.")
        if not table.shape:
            raise ShapeError("a table with rows", [table.shape])
        return Spec(rows.shape + table.shape[1:], table.dtype)

    def lower(self, program: Program, table: Buffer, rows: Buffer) -> Buffer:
        picks, within = grid(rows.shape), grid(table.shape[1:])
        return program.compute(picks + within, expr.look_up(table, within, 0, expr.load(rows, picks)))


def arange(size: int) -> Tensor:
    return apply(Range(size))


def gather(table: Tensor, rows: Tensor, name: str | None = None) -> Tensor:
    return apply(Gather(), table, rows, name=name)
