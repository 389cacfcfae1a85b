"""Defines the ops that pick rows by number."""

from dataclasses import dataclass

from engine.core.dispatch import apply, graph_of
from engine.core.op import Op, Spec
from engine.core.tensor import Node, Tensor
from engine.errors import DTypeError, ShapeError, check_row_numbers
from engine.kernels import expr
from engine.kernels.buffer import Buffer, row_major
from engine.kernels.dtypes import INT64, Shape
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
    """Computes `table[rows]`. A row number out of range is clamped, so callers check theirs."""

    def infer(self, table: Spec, rows: Spec) -> Spec:
        if rows.dtype.kind != "i":
            raise DTypeError(f"Rows are picked by int32 or int64 numbers, not {rows.dtype}. Use `astype`.")
        if not table.shape:
            raise ShapeError("a table with rows", [table.shape])
        return Spec(rows.shape + table.shape[1:], table.dtype)

    def lower(self, program: Program, table: Buffer, rows: Buffer) -> Buffer:
        picks, within = grid(rows.shape), grid(table.shape[1:])
        return program.compute(picks + within, expr.look_up(table, within, 0, expr.load(rows, picks)))

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor:
        return apply(Scatter(node.inputs[0].shape), grad, node.inputs[1])


@dataclass(frozen=True)
class Scatter(Op):
    """Adds rows into a table of zeros, always in the same order."""

    shape: Shape

    def infer(self, values: Spec, rows: Spec) -> Spec:
        return Spec(self.shape, values.dtype)

    def lower(self, program: Program, values: Buffer, rows: Buffer) -> Buffer:
        table = program.compute(grid(self.shape), expr.const(0, values.dtype), row_major(len(self.shape)))
        picks, within = grid(rows.shape), grid(self.shape[1:])
        program.add_rows(table, within, expr.load(rows, picks), expr.load(values, picks + within), picks)
        return table


def arange(size: int) -> Tensor:
    return apply(Range(size))


def gather(table: Tensor, rows: Tensor, name: str | None = None) -> Tensor:
    if graph_of(table, rows).executing_eagerly() and table.shape:
        check_row_numbers("The rows to gather", rows.numpy(), table.shape[0])
    return apply(Gather(), table, rows, name=name)


def take(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """Picks a list of positions along any axis."""
    order = [axis, *(other for other in range(x.ndim) if other != axis)]
    return gather(x.transpose(order), positions).transpose([order.index(other) for other in range(x.ndim)])
