"""Writes a kernel as CUDA C, with its sizes built in. No atomics are used, so runs repeat exactly."""

from contextlib import ExitStack
from typing import NamedTuple

from engine.backends.cuda.tiles import TiledProduct
from engine.backends.cuda.writer import THREADS, TYPES, Function, Writer, formula, literal
from engine.kernels import expr
from engine.kernels.expr import COMBINERS, Expr
from engine.kernels.index import trip_count
from engine.kernels.kernel import Kernel

THREADS_WANTED = 2**18  # about as many as a large GPU holds at once
WARP = 32
ELEMENTS_PER_THREAD = 4  # of a large map, so that each thread has several loads in flight
LEAST_TERMS_PER_THREAD = 4
SECTOR = 8  # floats; neighbouring threads should read at least so many neighbours


def kernel_function(kernel: Kernel, threads_wanted: int = THREADS_WANTED) -> Function:
    arguments = kernel.buffers  # before the rewrite, which can reorder them
    kernel = kernel.rewrite(expr.fuse_multiply_add)
    writer = Writer(kernel, arguments)
    product = kernel.contraction and TiledProduct(kernel, kernel.contraction, threads_wanted)
    if product and product.is_worth_tiling:
        blocks = product.write(writer)
    elif kernel.scatters:
        blocks = _write_scatter(writer, kernel, threads_wanted)
    elif kernel.reductions:
        blocks = _write_reduction(writer, kernel, _team_for(kernel, threads_wanted))
    else:
        is_large = trip_count(kernel.loops) >= threads_wanted * ELEMENTS_PER_THREAD
        blocks = _write_map(writer, kernel, ELEMENTS_PER_THREAD if is_large else 1)
    return writer.function(blocks)


def _write_map(writer: Writer, kernel: Kernel, each: int) -> int:
    """All loads come before any store, since the compiler cannot tell that an update in place is safe."""
    outputs, guarded = trip_count(kernel.loops), []
    for number in range(each):
        with writer.scope():
            is_inside = _take_output(writer, kernel, THREADS * each, f"threadIdx.x + {number * THREADS}")
            guarded.append((is_inside, writer.stores()))
    for is_inside, stores in guarded:
        with writer.block(f"if ({is_inside})"):
            writer.lines(stores)
    return -(-outputs // (THREADS * each))


def _take_output(writer: Writer, kernel: Kernel, per_block: int, slot: str) -> str:
    """Gives the condition to store. A thread past the end repeats the last output, to meet the barriers."""
    outputs, index = trip_count(kernel.loops), writer.index_type
    position = writer.let(index, f"({index})block * {per_block} + {slot}")
    is_inside = f"{position} < {outputs}" if outputs % per_block else "true"
    clamped = writer.let(index, f"{is_inside} ? {position} : {outputs - 1}")
    writer.unravel(clamped, kernel.outermost_first(kernel.loops))
    return is_inside


def _write_scatter(writer: Writer, kernel: Kernel, threads_wanted: int) -> int:
    """Two terms may pick one row, so each thread owns a column of some rows and adds their terms in turn."""
    view, (term, row), index = kernel.stores[0].view, kernel.values[0].args, writer.index_type
    columns = trip_count(kernel.loops)
    owners = _power_of_two_within(min(view.buffer.shape[0], threads_wanted // 4 // columns))
    thread = writer.let(index, f"({index})block * {THREADS} + threadIdx.x")
    writer.line(f"if ({thread} >= {columns * owners}) return;")
    writer.unravel(writer.let(index, f"{thread} % {columns}"), kernel.outermost_first(kernel.loops))
    loops = kernel.outermost_first(kernel.values[0].detail)
    with writer.loop(trip_count(loops), unroll=4) as position:
        writer.unravel(position, loops)
        picked = writer.value(row)
        with writer.block(f"if (({picked} & {owners - 1}) == {thread} / {columns})"):
            writer.line(f"{writer.element(view, picked)} += {writer.value(term)};")
    return -(-columns * owners // THREADS)


class _Team(NamedTuple):
    """The threads of a block that share one output. Their numbers are `apart`."""

    size: int
    apart: int

    @property
    def member(self) -> str:
        return f"threadIdx.x / {self.apart} % {self.size}"

    @property
    def slot(self) -> str:
        return f"threadIdx.x / {self.size}" if self.apart == 1 else f"threadIdx.x % {self.apart}"

    @property
    def distances(self) -> list[int]:
        return [self.apart << bit for bit in range(self.size.bit_length() - 1)]


def _team_for(kernel: Kernel, threads_wanted: int) -> _Team:
    """Neighbouring threads take neighbouring terms or neighbouring outputs, whichever memory has."""
    outputs, terms = trip_count(kernel.loops), max(trip_count(node.detail) for node in kernel.reductions)
    size = _power_of_two_within(min(threads_wanted // outputs, terms // LEAST_TERMS_PER_THREAD, THREADS))
    largest = max((node.view for node in kernel.loads), key=lambda view: trip_count(view.loops), default=None)
    if largest is not None and largest.innermost in kernel.loops:
        size = min(size, THREADS // SECTOR)
        return _Team(size, THREADS // size)
    return _Team(max(size, _power_of_two_within(min(terms // 2, WARP))), 1)


def _power_of_two_within(limit: int) -> int:
    return 1 << max(1, limit).bit_length() - 1


def _write_reduction(writer: Writer, kernel: Kernel, team: _Team) -> int:
    per_block = THREADS // team.size
    is_inside = _take_output(writer, kernel, per_block, team.slot)
    for group in kernel.passes:
        for node, total in _accumulate(writer, kernel, group, team).items():
            _fold(writer, node, total, team)
            writer.known[node] = total
    with writer.block(f"if ({is_inside} && {team.member} == 0)"):
        writer.lines(writer.stores())
    return -(-trip_count(kernel.loops) // per_block)


def _accumulate(writer: Writer, kernel: Kernel, group: list[Expr], team: _Team) -> dict[Expr, str]:
    loops = kernel.outermost_first(group[0].detail)
    totals = {
        node: writer.let(TYPES[node.dtype], literal(expr.identity_of(node).detail, node.dtype))
        for node in group
    }
    with ExitStack() as stack:
        if team.size > 1:
            term = stack.enter_context(writer.loop(trip_count(loops), team.member, team.size, unroll=4))
            writer.unravel(term, loops)
        else:
            for loop in loops:
                counter = stack.enter_context(writer.loop(loop.size))
                writer.known[loop] = counter
        for node, total in totals.items():
            op = "fma" if node.op == "dot" else COMBINERS[node.op]
            writer.line(f"{total} = {formula(op, [*map(writer.value, node.args), total], node.dtype)};")
    return totals


def _fold(writer: Writer, node: Expr, total: str, team: _Team) -> None:
    """Leaves the team's result with each member: by shuffles within a warp, then through shared memory."""
    type_ = TYPES[node.dtype]

    def combine(other: str) -> None:
        writer.line(
            f"{total} = {formula(COMBINERS[node.op], [total, writer.let(type_, other)], node.dtype)};"
        )

    for distance in (distance for distance in team.distances if distance < WARP):
        combine(f"__shfl_xor_sync(0xffffffffu, {total}, {distance})")
    if far := [distance for distance in team.distances if distance >= WARP]:
        (totals,) = writer.share(node.dtype, THREADS)
        writer.lines([f"{totals}[threadIdx.x] = {total};", "__syncthreads();"])
        first = writer.let("unsigned", f"threadIdx.x & ~{sum(far)}u")
        writer.line(f"{total} = {totals}[{first}];")
        for warp in range(1, 1 << len(far)):
            combine(f"{totals}[{first} + {warp * far[0]}]")
        writer.line("__syncthreads();")
