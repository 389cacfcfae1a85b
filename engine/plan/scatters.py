"""Turns a scatter into a sort of its terms by row, and sums over the runs of equal rows.

A GPU can then spread the terms over its threads with no atomics, however many of them pick one row. Each
row's sum is taken in an order that depends on the data alone.
"""

from collections.abc import Iterator, Sequence

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View, row_major
from engine.kernels.dtypes import INT32, INT64, DType, Shape
from engine.kernels.expr import Expr
from engine.kernels.index import Index, over, ravel_loops, trip_count
from engine.kernels.kernel import Kernel, Store

FIRST_RUN = 256  # keys that are ranked by comparing each with all
MERGED_RUNS = 16  # sorted runs that one launch merges
CHUNK = 32  # terms that one thread adds up


def sort_scatters(kernels: Sequence[Kernel]) -> list[Kernel]:
    return [
        part for each in kernels for part in (_SortedScatter(each).kernels() if each.scatters else [each])
    ]


class _SortedScatter:
    """Sorts a scatter's terms by keys of their row and then their position, so no two keys are equal."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._table = kernel, kernel.stores[0].view
        self._term, self._row = kernel.values[0].args
        picks = kernel.outermost_first(kernel.values[0].detail)
        self._pick = ravel_loops(picks)
        self._within = kernel.outermost_first(kernel.loops)
        self._count = trip_count(picks)
        self._bits = (self._count - 1).bit_length()
        self._padded = 1 << self._bits

    def kernels(self) -> Iterator[Kernel]:
        keys, run = self._buffer((self._padded,), INT64), 1
        yield from self._keys(keys)
        while run < self._padded:
            runs = min(MERGED_RUNS if run > 1 else FIRST_RUN, self._padded // run)
            merged = self._buffer(keys.shape, INT64)
            yield self._merge(keys, merged, run, runs)
            keys, run = merged, run * runs
        yield from self._sums(keys)

    def _keys(self, keys: Buffer) -> Iterator[Kernel]:
        """Yields the kernels that write the keys. Padding has a row past the last, so it sorts to the end."""

        def write(position: Index, row: Expr) -> Kernel:
            key = (row << self._bits) | expr.position(position, INT64)
            return self._kernel.with_stores([Store(View(keys, (position,)), key)])

        yield write(self._pick, self._row.cast(INT64))
        if self._padded > self._count:
            past = expr.const(self._table.buffer.shape[0], INT64)
            yield write(over(self._padded - self._count) + self._count, past)

    def _merge(self, keys: Buffer, merged: Buffer, run: int, runs: int) -> Kernel:
        """Merges sorted runs. A key goes after the smaller ones of all runs, counted by binary search."""
        start, other = over(self._padded // (run * runs)) * (run * runs), over(runs)
        key = expr.load(keys, [start + over(run * runs)])
        smaller = expr.const(0, INT32)
        for step in [*(run >> shift for shift in range(1, run.bit_length())), 1]:
            found = Expr("load", (smaller,), INT64, View(keys, (start + other * run + (step - 1),), 0))
            smaller = expr.select(found < key, smaller + step, smaller)
        rank = expr.reduce("sum", smaller, [other])
        return self._kernel.with_stores([Store(View(merged, (start,), 0), expr.place(key, rank))])

    def _sums(self, keys: Buffer) -> Iterator[Kernel]:
        """Yields the sums.

        A chunk stores the runs inside it, and passes its first and last to the next level.
        """
        within = tuple(loop.index for loop in self._within)
        terms = self._buffer((self._count, *(loop.size for loop in self._within)), self._term.dtype)
        yield self._kernel.with_stores([Store(View(terms, (self._pick, *within)), self._term)])
        count, span = self._padded, 2  # Each pair of terms stands for the two ends of `span` sorted keys.
        while count:
            length = min(CHUNK, count)
            chunk, covered = over(count // length), length * span // 2
            ends = [n // 2 * span + n % 2 * (span - 1) for n in range(length)]
            found = [expr.load(keys, [chunk * covered + end]) for end in ends]
            if count == self._padded:
                values = [expr.look_up(terms, within, 0, key & self._padded - 1) for key in found]
            else:
                values = [expr.load(terms, (chunk * length + n, *within)) for n in range(length)]
            count, span = 2 * (count // length) if count > length else 0, covered
            terms = self._buffer((count, *terms.shape[1:]), terms.dtype)
            carried = [View(terms, (chunk * 2 + end, *within)) for end in range(2 if count else 0)]
            yield self._level([key >> self._bits for key in found], values, carried)

    def _level(self, rows: list[Expr], values: list[Expr], carried: list[View]) -> Kernel:
        stores, total, first_total = [], values[0], values[0]
        for number, (row, value) in enumerate(zip(rows, values, strict=True)):
            if number:
                total = expr.select(row.equals(rows[number - 1]), total + value, value)
                first_total = expr.select(row.equals(rows[0]), total, first_total)
            where = expr.select(row < self._table.buffer.shape[0], row, -1)
            if carried:
                where = expr.select(row.equals(rows[0]), -1, where)
            if number + 1 < len(rows):
                where = expr.select(row.equals(rows[number + 1]), -1, where)
            elif carried:
                break
            stores.append(Store(self._table, expr.place(total, where)))
        totals = [first_total, expr.select(rows[-1].equals(rows[0]), 0, total)]
        return self._kernel.with_stores([*map(Store, carried, totals), *stores])

    def _buffer(self, shape: Shape, dtype: DType) -> Buffer:
        return Buffer(shape, dtype, row_major(len(shape)), self._kernel.label)
