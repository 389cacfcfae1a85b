"""Tracks the loops that are open at a place in a kernel's code, and the addresses that follow from them."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from engine.backends.cpu.ir import Function
from engine.backends.cpu.tiling import Point, Tiling, extents, within
from engine.kernels.buffer import View
from engine.kernels.dtypes import INT64
from engine.kernels.index import Index, Loop, trip_count
from engine.kernels.kernel import Kernel

MAX_UNROLLED = 4  # steps of a reduction


class LoopNest:
    def __init__(self, function: Function, kernel: Kernel, tiling: Tiling) -> None:
        self.function, self.tiling = function, tiling
        self.pointers = {
            buffer: function.let(f"load ptr, ptr {function.offset('%buffers', INT64, number)}")
            for number, buffer in enumerate(kernel.buffers)
        }
        factors = kernel.contraction.args if kernel.contraction is not None else ()
        self._operands = [node.view.address for node in factors if node.op == "load"]
        # Of the current tile, outermost first.
        self.starts: dict[Loop, str] = {kernel.time: "%time"} if kernel.time else {}
        self.extents: dict[Loop, int] = {}
        self.known: ChainMap[object, Any] = ChainMap()
        """This holds what has been computed within the open loops. It is forgotten as each closes."""

    def blocks(self, loop: Loop, block: int, tile: str | None = None) -> Iterator[None]:
        """Yields inside the code for whole tiles, then inside that for a short last one."""
        whole, sizes = loop.size // block, extents(loop, block)
        for extent, count in sizes:
            with ExitStack() as stack:
                number = tile or (
                    stack.enter_context(self.function.loop(count)) if extent == block else whole
                )
                if tile and len(sizes) > 1:
                    test = self.function.let(f"icmp {'ult' if extent == block else 'eq'} i64 {tile}, {whole}")
                    stack.enter_context(self.function.when(test))
                stack.enter_context(
                    self._at(loop, self.function.let(f"mul nsw i64 {number}, {block}"), extent)
                )
                yield

    def steps(self, loops: Sequence[Loop]) -> Iterator[None]:
        """Yields inside the code for a step of these reduced loops."""
        if not loops:
            yield
        elif (
            trip_count(loops) <= MAX_UNROLLED
            and self.tiling.vector not in loops
            and not self._slides(loops[0])
        ):
            for start in range(loops[0].size):
                with self._at(loops[0], str(start), 1):
                    yield from self.steps(loops[1:])
        else:
            for _ in self.blocks(loops[0], self.tiling.lanes if loops[0] is self.tiling.vector else 1):
                yield from self.steps(loops[1:])

    def _slides(self, taps: Loop) -> bool:
        """Returns whether a tile's next tap reads what the last did. Unrolled, those values would spill."""
        return any(
            0 < abs(address.step(taps)) < abs(step) * self.extents.get(loop, 1)
            and address.step(taps) % step == 0
            for address in self._operands
            for loop, step in address.terms
            if loop not in (taps, self.tiling.vector)
        )

    @contextmanager
    def _at(self, loop: Loop, start: str, extent: int) -> Iterator[None]:
        self.starts[loop], self.extents[loop] = start, extent
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents
        del self.starts[loop], self.extents[loop]

    def step(self, index: Index) -> int:
        return index.step(self.tiling.vector) if self.tiling.vector else 0

    def active(self, point: Point) -> int:
        vector = self.tiling.vector
        assert vector is not None
        return min(self.tiling.lanes, self.extents[vector] - point.get(vector, 0))

    def start(self, index: Index) -> str:
        """Returns an index at the tile's start, summed from the outer loops in, to hoist their part."""
        total = "0"
        for loop, start in self.starts.items():
            if step := index.step(loop):
                total = self.function.let(
                    f"add nsw i64 {total}, {self.function.let(f'mul nsw i64 {start}, {step}')}"
                )
        return total

    def pointer(self, view: View, point: Point) -> str:
        key, dtype = (view.buffer, view.address.terms), view.buffer.dtype
        if key not in self.known:
            self.known[key] = self.function.offset(
                self.pointers[view.buffer], dtype, self.start(view.address)
            )
        return self.function.offset(self.known[key], dtype, within(view.address, point))
