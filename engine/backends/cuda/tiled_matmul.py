"""Writes any contraction as a batch of matrix products over tiles in shared memory."""

from contextlib import ExitStack
from dataclasses import dataclass

from engine.backends.cuda.writer import THREADS, TYPES, Writer, formula
from engine.kernels.expr import Expr
from engine.kernels.index import Loop, trip_count
from engine.kernels.kernel import Kernel

BLOCK_SIDE = 16  # a block is BLOCK_SIDE × BLOCK_SIDE threads
# Of both operands together. A thread asks for all of them before it waits for any.
MAX_LOADS_PER_THREAD = 16


@dataclass
class _Side:
    """Holds one operand, and the output loops that only it varies with."""

    name: str
    operand: Expr
    loops: list[Loop]

    def __post_init__(self) -> None:
        self.size = trip_count(self.loops)
        self.per_thread = 1 if self.size <= BLOCK_SIDE else 2 if self.size <= 2 * BLOCK_SIDE else 4

    @property
    def tile(self) -> int:
        return self.per_thread * BLOCK_SIDE

    @property
    def tiles(self) -> int:
        return -(-self.size // self.tile)

    @property
    def pitch(self) -> int:
        """Returns an odd row length, which keeps threads that write down a column on different banks."""
        return self.tile + 1


class TiledProduct:
    def __init__(self, kernel: Kernel, dot: Expr, threads_wanted: int) -> None:
        self.dot, self.type = dot, TYPES[dot.dtype]
        loops, inner = kernel.outermost_first(kernel.loops), kernel.stores[0].view.innermost
        # Neighbouring threads take neighbouring columns, so those hold the output's innermost loop.
        a, b = sorted(dot.args, key=lambda operand: inner in operand.loops)
        self.rows = _Side("rows", a, [loop for loop in loops if loop in a.loops - b.loops])
        self.columns = _Side("columns", b, [loop for loop in loops if loop in b.loops - a.loops])
        self.batch = [loop for loop in loops if loop not in self.rows.loops + self.columns.loops]
        self.terms = kernel.outermost_first(dot.detail)
        self.is_worth_tiling = (
            len(kernel.reductions) == 1 and min(self.rows.size, self.columns.size) >= BLOCK_SIDE // 2
        )
        # Smaller tiles reuse less, but leave no multiprocessor without a block.
        while self.blocks * THREADS < threads_wanted // 8 and self._larger.per_thread > 1:
            self._larger.per_thread //= 2

    @property
    def blocks(self) -> int:
        return trip_count(self.batch) * self.rows.tiles * self.columns.tiles

    @property
    def depth(self) -> int:
        """How many terms a block takes at a time. Small tiles go deeper, since waiting is all their time."""
        most = max(1, MAX_LOADS_PER_THREAD // (self.rows.per_thread + self.columns.per_thread))
        needed = -(-trip_count(self.terms) // BLOCK_SIDE)
        return BLOCK_SIDE * -(-needed // -(-needed // most))

    @property
    def _larger(self) -> _Side:
        return max(self.rows, self.columns, key=lambda side: side.per_thread)

    def write(self, writer: Writer) -> int:
        rows, columns, index = self.rows, self.columns, writer.index_type
        row_tile, column_tile = writer.share(
            self.dot.dtype, self.depth * rows.pitch, self.depth * columns.pitch
        )
        writer.line(f"{index} columns_start = ({index})(block % {columns.tiles}) * {columns.tile};")
        writer.line(f"{index} rows_start = ({index})(block / {columns.tiles} % {rows.tiles}) * {rows.tile};")
        writer.unravel(writer.let(index, f"block / {rows.tiles * columns.tiles}"), self.batch)
        writer.line(f"int x = threadIdx.x % {BLOCK_SIDE}, y = threadIdx.x / {BLOCK_SIDE};")
        writer.line(f"{self.type} sums[{rows.per_thread}][{columns.per_thread}] = {{}};")

        with writer.loop(trip_count(self.terms), step=self.depth) as first_term:
            stores = self._load(writer, rows, row_tile, first_term)
            stores += self._load(writer, columns, column_tile, first_term)
            writer.lines([*stores, "__syncthreads();"])
            with ExitStack() as stack:
                k, i, j = (
                    stack.enter_context(writer.loop(count, unroll=min(count, BLOCK_SIDE)))
                    for count in (self.depth, rows.per_thread, columns.per_thread)
                )
                factors = [
                    f"{row_tile}[{k} * {rows.pitch} + y + {i} * {BLOCK_SIDE}]",
                    f"{column_tile}[{k} * {columns.pitch} + x + {j} * {BLOCK_SIDE}]",
                    f"sums[{i}][{j}]",
                ]
                writer.line(f"sums[{i}][{j}] = {formula('fma', factors, self.dot.dtype)};")
            writer.line("__syncthreads();")

        with (
            writer.loop(rows.per_thread, unroll=rows.per_thread) as i,
            writer.loop(columns.per_thread, unroll=columns.per_thread) as j,
        ):
            row = writer.let(index, f"rows_start + y + {i} * {BLOCK_SIDE}")
            column = writer.let(index, f"columns_start + x + {j} * {BLOCK_SIDE}")
            with writer.block(f"if ({row} < {rows.size} && {column} < {columns.size})"):
                writer.unravel(row, rows.loops)
                writer.unravel(column, columns.loops)
                writer.known[self.dot] = f"sums[{i}][{j}]"
                writer.lines(writer.stores())
        return self.blocks

    def _load(self, writer: Writer, side: _Side, tile: str, first_term: str) -> list[str]:
        """Loads a thread's part of a tile, and returns the statements that store it.

        Neighbouring threads read neighbouring elements, whichever way the operand lies.
        """
        along, across = ("y", "x") if side.operand.view.innermost in self.terms else ("x", "y")
        elements = f"{side.name}_elements"
        writer.line(f"{self.type} {elements}[{self.depth // BLOCK_SIDE}][{side.per_thread}] = {{}};")
        with (
            writer.loop(self.depth // BLOCK_SIDE, unroll=self.depth // BLOCK_SIDE) as layer,
            writer.loop(side.per_thread, unroll=side.per_thread) as number,
        ):
            position = writer.let(writer.index_type, f"{side.name}_start + {along} + {number} * {BLOCK_SIDE}")
            term = writer.let(writer.index_type, f"{first_term} + {across} + {layer} * {BLOCK_SIDE}")
            with writer.block(f"if ({position} < {side.size} && {term} < {trip_count(self.terms)})"):
                writer.unravel(position, side.loops)
                writer.unravel(term, self.terms)
                writer.line(f"{elements}[{layer}][{number}] = {writer.value(side.operand)};")
        return [
            f"{tile}[({across} + {layer * BLOCK_SIDE}) * {side.pitch} + {along} + {number * BLOCK_SIDE}]"
            f" = {elements}[{layer}][{number}];"
            for layer in range(self.depth // BLOCK_SIDE)
            for number in range(side.per_thread)
        ]
