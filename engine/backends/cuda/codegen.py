"""Writes a kernel as CUDA C, with its sizes built in. No atomics are used, so runs repeat exactly."""

from contextlib import ExitStack
from dataclasses import dataclass

from engine.backends.cuda.writer import TYPES, Writer, formula, literal
from engine.kernels import expr
from engine.kernels.expr import COMBINERS, Expr
from engine.kernels.index import Loop, trip_count
from engine.kernels.kernel import Kernel

THREADS = 256
WARP = 32
SIDE = 16  # a contraction's block is SIDE × SIDE threads, and takes SIDE terms at a time
FEW_OUTPUTS = 2048  # too few to fill a GPU with a thread for each


@dataclass(frozen=True)
class Launch:
    source: str  # defines `kernel`, whose arguments are the kernel's buffers and, in a loop, the time
    blocks: int
    threads: int = THREADS


def kernel_launch(kernel: Kernel) -> Launch:
    arguments = kernel.buffers  # before the rewrite, which can reorder them
    kernel = kernel.rewrite(expr.fuse_multiply_add)
    writer = Writer(kernel, arguments)
    if kernel.contraction is not None and (product := _Product(kernel, kernel.contraction)).is_worth_tiling:
        blocks = product.write(writer)
    else:
        blocks = _write_map_reduce(writer, kernel)
    return Launch(writer.text(THREADS), blocks)


def _write_map_reduce(writer: Writer, kernel: Kernel) -> int:
    """A thread for each output, or a warp where that reads memory better."""
    outputs = trip_count(kernel.loops)
    team = WARP if _wants_warps(kernel) else 1
    position = writer.let(
        writer.index_type, f"({writer.index_type})blockIdx.x * {THREADS // team} + threadIdx.x / {team}"
    )
    writer.line(f"if ({position} >= {outputs}) return;")
    writer.unravel(position, kernel.outermost_first(kernel.loops))
    if kernel.scatters:
        # One thread adds all the terms of a column in turn, since two of them may pick one row.
        loops = kernel.outermost_first(kernel.values[0].detail)
        with writer.loop(trip_count(loops)) as term:
            writer.unravel(term, loops)
            writer.add_scattered()
        return -(-outputs // THREADS)
    for group in kernel.passes:
        _write_pass(writer, kernel, group, team)
    if team > 1:
        writer.line(f"if (threadIdx.x % {team} != 0) return;")
    writer.store_all()
    return -(-outputs * team // THREADS)


def _wants_warps(kernel: Kernel) -> bool:
    if (
        kernel.scatters
        or not kernel.reductions
        or min(trip_count(node.detail) for node in kernel.reductions) < WARP
    ):
        return False
    largest = max((node.view for node in kernel.loads), key=lambda view: trip_count(view.loops), default=None)
    return trip_count(kernel.loops) < FEW_OUTPUTS or (
        largest is not None and largest.innermost not in kernel.loops
    )


def _write_pass(writer: Writer, kernel: Kernel, group: list[Expr], team: int) -> None:
    loops = kernel.outermost_first(group[0].detail)
    totals = {
        node: writer.let(TYPES[node.dtype], literal(expr.identity_of(node).detail, node.dtype))
        for node in group
    }
    with ExitStack() as stack:
        if team > 1:
            writer.unravel(
                stack.enter_context(writer.loop(trip_count(loops), f"threadIdx.x % {team}", team)), loops
            )
        else:
            for loop in loops:
                counter = stack.enter_context(writer.loop(loop.size))
                writer.known[loop] = counter
        for node, total in totals.items():
            op = "fma" if node.op == "dot" else COMBINERS[node.op]
            writer.line(f"{total} = {formula(op, [*map(writer.value, node.args), total], node.dtype)};")
    for node, total in totals.items():
        for distance in (16, 8, 4, 2, 1) if team > 1 else ():
            other = writer.let(TYPES[node.dtype], f"__shfl_xor_sync(0xffffffffu, {total}, {distance})")
            writer.line(f"{total} = {formula(COMBINERS[node.op], [total, other], node.dtype)};")
        writer.known[node] = total


@dataclass
class _Side:
    """One operand of a matrix product, and the output loops that only it varies with."""

    name: str
    operand: Expr
    loops: list[Loop]

    @property
    def size(self) -> int:
        return trip_count(self.loops)

    @property
    def per_thread(self) -> int:
        return 1 if self.size <= SIDE else 2 if self.size <= 2 * SIDE else 4

    @property
    def tile(self) -> int:
        return self.per_thread * SIDE

    @property
    def tiles(self) -> int:
        return -(-self.size // self.tile)


class _Product:
    """Any contraction as a batch of matrix products over shared-memory tiles."""

    def __init__(self, kernel: Kernel, dot: Expr) -> None:
        self.dot, self.type = dot, TYPES[dot.dtype]
        loops, inner = kernel.outermost_first(kernel.loops), kernel.stores[0].view.innermost
        # Neighbouring threads take neighbouring columns, so those hold the output's innermost loop.
        a, b = sorted(dot.args, key=lambda operand: inner in operand.loops)
        self.rows = _Side("rows", a, [loop for loop in loops if loop in a.loops - b.loops])
        self.columns = _Side("columns", b, [loop for loop in loops if loop in b.loops - a.loops])
        self.batch = [loop for loop in loops if loop not in self.rows.loops + self.columns.loops]
        self.terms = kernel.outermost_first(dot.detail)
        self.is_worth_tiling = (
            len(kernel.reductions) == 1 and min(self.rows.size, self.columns.size) >= SIDE // 2
        )

    def write(self, writer: Writer) -> int:
        rows, columns, index = self.rows, self.columns, writer.index_type
        for side in (rows, columns):
            # The odd length keeps threads that write down a column on different banks.
            writer.line(f"__shared__ {self.type} {side.name}[{SIDE}][{side.tile + 1}];")
        writer.line(f"{index} columns_start = ({index})(blockIdx.x % {columns.tiles}) * {columns.tile};")
        writer.line(
            f"{index} rows_start = ({index})(blockIdx.x / {columns.tiles} % {rows.tiles}) * {rows.tile};"
        )
        writer.unravel(writer.let(index, f"blockIdx.x / {rows.tiles * columns.tiles}"), self.batch)
        writer.line(f"int x = threadIdx.x % {SIDE}, y = threadIdx.x / {SIDE};")
        writer.line(f"{self.type} sums[{rows.per_thread}][{columns.per_thread}] = {{}};")

        with writer.loop(trip_count(self.terms), step=SIDE) as first_term:
            self._fill(writer, rows, first_term)
            self._fill(writer, columns, first_term)
            writer.line("__syncthreads();")
            with ExitStack() as stack:
                k, i, j = (
                    stack.enter_context(writer.loop(count, unrolled=True))
                    for count in (SIDE, rows.per_thread, columns.per_thread)
                )
                factors = [
                    f"rows[{k}][y + {i} * {SIDE}]",
                    f"columns[{k}][x + {j} * {SIDE}]",
                    f"sums[{i}][{j}]",
                ]
                writer.line(f"sums[{i}][{j}] = {formula('fma', factors, self.dot.dtype)};")
            writer.line("__syncthreads();")

        with (
            writer.loop(rows.per_thread, unrolled=True) as i,
            writer.loop(columns.per_thread, unrolled=True) as j,
        ):
            row = writer.let(index, f"rows_start + y + {i} * {SIDE}")
            column = writer.let(index, f"columns_start + x + {j} * {SIDE}")
            with writer.block(f"if ({row} < {rows.size} && {column} < {columns.size})"):
                writer.unravel(row, rows.loops)
                writer.unravel(column, columns.loops)
                writer.known[self.dot] = f"sums[{i}][{j}]"
                writer.store_all()
        return trip_count(self.batch) * rows.tiles * columns.tiles

    def _fill(self, writer: Writer, side: _Side, first_term: str) -> None:
        """Neighbouring threads read neighbouring elements, whichever way the operand lies."""
        along, across = ("y", "x") if side.operand.view.innermost in self.terms else ("x", "y")
        with writer.loop(side.tile, along, SIDE) as place:
            position = writer.let(writer.index_type, f"{side.name}_start + {place}")
            term = writer.let(writer.index_type, f"{first_term} + {across}")
            element = writer.let(self.type, "0")
            with writer.block(f"if ({position} < {side.size} && {term} < {trip_count(self.terms)})"):
                writer.unravel(position, side.loops)
                writer.unravel(term, self.terms)
                writer.line(f"{element} = {writer.value(side.operand)};")
            writer.line(f"{side.name}[{across}][{place}] = {element};")
