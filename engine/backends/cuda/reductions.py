"""Writes a kernel with reductions. A team of a block's threads reduces each row, and writes its columns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from engine.backends.cuda.writer import THREADS, TYPES, Known, Writer, formula, literal
from engine.kernels import expr
from engine.kernels.expr import COMBINERS, REDUCTIONS, Expr
from engine.kernels.index import Loop, trip_count
from engine.kernels.kernel import Kernel, Store

WARP = 32
MIN_TERMS_PER_THREAD = 4
MAX_TERMS_IN_REGISTERS = 8  # of one thread, which then reads its part of a row only once
SECTOR = 8  # floats; neighbouring threads should read at least so many neighbours


class _Team(NamedTuple):
    """A team is the threads of a block that share one row. Their numbers are `apart`."""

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


def _team_for(kernel: Kernel, length: int, threads_wanted: int) -> _Team:
    """Returns a team whose neighbouring threads take neighbouring terms or rows, whichever memory has."""
    size = _power_of_two_within(
        min(threads_wanted // trip_count(kernel.rows), length // MIN_TERMS_PER_THREAD, THREADS)
    )
    if kernel.is_across_rows:
        size = min(size, THREADS // SECTOR)
        return _Team(size, THREADS // size)
    size = max(size, _power_of_two_within(min(length // 2, WARP)))
    while kernel.columns and size < THREADS and size * MAX_TERMS_IN_REGISTERS < length:
        size *= 2
    return _Team(size, 1)


def _power_of_two_within(limit: int) -> int:
    return 1 << max(1, limit).bit_length() - 1


class Reduction:
    def __init__(self, writer: Writer, threads_wanted: int) -> None:
        self._writer, self._kernel = writer, (kernel := writer.kernel)
        terms, columns = (
            max(trip_count(node.detail) for node in kernel.reductions),
            trip_count(kernel.columns),
        )
        self._team = team = _team_for(kernel, max(terms, columns), threads_wanted)
        # Where a few partial sums serve many columns, several teams each add them up, and take a chunk.
        self._chunk_length = min(columns, MIN_TERMS_PER_THREAD * max(terms, team.size))
        self._chunk = Loop(-(-columns // self._chunk_length))
        self._registers: list[tuple[str, Known]] = []

    def write(self) -> int:
        writer, kernel, team = self._writer, self._kernel, self._team
        outputs, per_block = [self._chunk, *kernel.outermost_first(kernel.rows)], THREADS // team.size
        is_inside = writer.take_output(outputs, per_block, team.slot)
        if kernel.reduces_columns and trip_count(kernel.columns) <= team.size * MAX_TERMS_IN_REGISTERS:
            self._hold_columns()
        of_rows = [store for store in kernel.stores if set(kernel.columns).isdisjoint(store.view.loops)]
        waiting = [store for store in kernel.stores if store not in of_rows]
        for group in kernel.passes:
            ready = list(filter(self._is_known, waiting)) if self._are_columns(group[0].detail) else []
            self._reduce(group, ready, is_inside)
            waiting = [store for store in waiting if store not in ready]
        for is_term in self._sweep(kernel.columns) if waiting else ():
            self._store(waiting, f"{is_inside} && {is_term}")
        if of_rows:
            with writer.block(f"if ({is_inside} && {team.member} == 0 && {writer.known[self._chunk]} == 0)"):
                writer.lines(writer.stores(of_rows))
        return -(-trip_count(outputs) // per_block)

    def _are_columns(self, loops: Sequence[Loop]) -> bool:
        return set(loops) == set(self._kernel.columns)

    def _is_known(self, store: Store) -> bool:
        return all(node in self._writer.known for node in expr.walk([store.value]) if node.op in REDUCTIONS)

    def _hold_columns(self) -> None:
        """Unrolls the passes over the columns, so that what one has loaded or computed serves the next."""
        writer, team, count = self._writer, self._team, trip_count(self._kernel.columns)
        for first in range(0, count, team.size):
            known: Known = {}
            with writer.scope(known):
                column = writer.let(writer.index_type, f"{first} + {team.member}")
                is_term = f"{column} < {count}" if first + team.size > count else "true"
                clamped = writer.let(writer.index_type, f"{is_term} ? {column} : {count - 1}")
                writer.unravel(clamped, self._kernel.outermost_first(self._kernel.columns))
            self._registers.append((is_term, known))

    def _sweep(self, loops: Sequence[Loop]) -> Iterator[str]:
        """Runs the caller's lines for this thread's part of the loops. Yields whether a term is real."""
        writer, team, is_columns = self._writer, self._team, self._are_columns(loops)
        loops = self._kernel.outermost_first(loops)
        if is_columns and self._registers:
            for is_term, known in self._registers:
                with writer.scope(known):
                    yield is_term
            return
        with ExitStack() as stack:
            if is_columns and self._chunk.size > 1:
                offset = stack.enter_context(
                    writer.loop(self._chunk_length, team.member, team.size, unroll=4)
                )
                term = writer.let(
                    writer.index_type, f"{writer.known[self._chunk]} * {self._chunk_length} + {offset}"
                )
                if trip_count(loops) % self._chunk_length:
                    writer.line(f"if ({term} >= {trip_count(loops)}) break;")
                writer.unravel(term, loops)
            elif team.size > 1:
                term = stack.enter_context(writer.loop(trip_count(loops), team.member, team.size, unroll=4))
                writer.unravel(term, loops)
            else:
                for loop in loops:
                    counter = stack.enter_context(writer.loop(loop.size))
                    writer.known[loop] = counter
            yield "true"

    def _store(self, stores: Sequence[Store], condition: str) -> None:
        statements = self._writer.stores(stores)
        with self._writer.block(f"if ({condition})"):
            self._writer.lines(statements)

    def _reduce(self, group: list[Expr], stores: Sequence[Store], is_inside: str) -> None:
        """Writes one pass over the terms, which also stores the columns that need no later reduction."""
        writer = self._writer
        totals = {
            node: writer.let(TYPES[node.dtype], literal(expr.identity_of(node).detail, node.dtype))
            for node in group
        }
        for is_term in self._sweep(group[0].detail):
            for node, total in totals.items():
                op = "fma" if node.op == "dot" else COMBINERS[node.op]
                combined = formula(op, [*map(writer.value, node.args), total], node.dtype)
                writer.line(f"if ({is_term}) {total} = {combined};")
            if stores:
                self._store(stores, f"{is_inside} && {is_term}")
        for node, total in totals.items():
            self._fold(node, total)
            writer.known[node] = total

    def _fold(self, node: Expr, total: str) -> None:
        """Leaves the team's result with each member: by shuffles in a warp, then through shared memory."""
        writer, type_, distances = self._writer, TYPES[node.dtype], self._team.distances

        def combine(other: str) -> None:
            combined = formula(COMBINERS[node.op], [total, writer.let(type_, other)], node.dtype)
            writer.line(f"{total} = {combined};")

        for distance in (distance for distance in distances if distance < WARP):
            combine(f"__shfl_xor_sync(0xffffffffu, {total}, {distance})")
        if far := [distance for distance in distances if distance >= WARP]:
            (totals,) = writer.share(node.dtype, THREADS)
            writer.lines([f"{totals}[threadIdx.x] = {total};", "__syncthreads();"])
            first = writer.let("unsigned", f"threadIdx.x & ~{sum(far)}u")
            writer.line(f"{total} = {totals}[{first}];")
            for warp in range(1, 1 << len(far)):
                combine(f"{totals}[{first} + {warp * far[0]}]")
            writer.line("__syncthreads();")
