"""Collects the kernels that ops lower to, before any planning."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from engine.kernels.buffer import Buffer, Order, View, row_major
from engine.kernels.dtypes import Array, DType, Shape
from engine.kernels.expr import Expr, load, scatter
from engine.kernels.index import Index, Pieces, Time, grid, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.kernels.plan import Target


class Program:
    """In a program, every element of a buffer has its final value before anything reads it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.kernels: list[Kernel] = []
        self.results: dict[Buffer, Buffer] = {}  # an external buffer, and the value that it ends with
        self.feeds: set[Buffer] = set()  # external buffers that hold other values in each run
        self.constants: dict[Buffer, Array] = {}
        self.scalars: dict[Buffer, Expr] = {}  # the values of buffers that hold one known number
        self.label = ""
        self.time: Time | None = None
        self.shared: dict[object, Buffer] = {}  # helper values that several ops need, such as a padded input
        self.calls: dict[Buffer, Kernel] = {}  # the library's call behind a value, which its gradient follows

        # Maps of one shape have the same loops, so fusing them has nothing to substitute.
        self.shared_grid = functools.cache(grid)

    def buffer(self, shape: Shape, dtype: DType, order: Order | None = None) -> Buffer:
        return Buffer(shape, dtype, order, self.label)

    def constant(self, array: Array) -> Buffer:
        buffer = Buffer(array.shape, array.dtype, row_major(array.ndim), self.label, external=True)
        self.constants[buffer] = array
        return buffer

    def scalar(self, value: Expr) -> Buffer:
        self.scalars[buffer := self.compute((), value)] = value
        return buffer

    def write(self, *stores: tuple[Buffer, Sequence[Index], Expr]) -> None:
        """Adds one kernel."""
        made = tuple(Store(View(buffer, tuple(index)), value) for buffer, index, value in stores)
        if trip_count(made[0].view.loops):
            self.kernels.append(Kernel(made, self.label, self.time))

    def add_rows(
        self, table: Buffer, within: Sequence[Index], rows: Expr, value: Expr, picks: Sequence[Index]
    ) -> None:
        """Adds `value` to the row of `table` that `rows` gives, for each value of `picks`."""
        store = Store(View(table, (Index(), *within), 0), scatter(value, rows, table.shape[0], picks))
        self.kernels.append(Kernel((store,), self.label, self.time))

    @contextmanager
    def loop(self, times: int, kind: type[Time] = Time) -> Iterator[Index]:
        """Runs the kernels that are added within so many times, as one body. Yields the count so far."""
        assert self.time is None, "loops do not nest"
        self.time = kind(times)
        yield self.time.index if times > 1 else Index()  # An axis of one element has no index.
        self.time = None

    def pieces(self, count: int) -> AbstractContextManager[Index]:
        """Opens a loop whose turns may run at once."""
        return self.loop(count, Pieces) if count > 1 else nullcontext(Index())

    def compute(self, index: Sequence[Index], value: Expr, order: Order | None = None) -> Buffer:
        """Returns a new buffer of values, with one axis for each index of a `grid`."""
        buffer = self.buffer(tuple(trip_count(axis.loops) for axis in index), value.dtype, order)
        self.write((buffer, index, value))
        return buffer

    def finish(self, external: Buffer, value: Buffer) -> None:
        """Makes an external buffer end the run with `value`."""
        if value.external:
            # Its own result may overwrite it first.
            index = grid(value.shape)
            value = self.compute(index, load(value, index))
        if value.order is None:
            value.order = external.order
        self.results[external] = value
