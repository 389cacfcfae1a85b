"""Writes a kernel as an LLVM function of `(buffers, first item, end item, time, panel)`."""

import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from engine.backends.cpu import functions
from engine.backends.cpu.arithmetic import compute
from engine.backends.cpu.ir import Function, Value, constant, constants, first_lanes
from engine.backends.cpu.prefetch import Prefetch, prefetches
from engine.backends.cpu.tiling import Point, Tiling, extents, within
from engine.kernels import expr
from engine.kernels.buffer import View
from engine.kernels.dtypes import INT32, INT64
from engine.kernels.expr import COMBINERS, Expr
from engine.kernels.index import Index, Loop, ravel, trip_count
from engine.kernels.kernel import Kernel

HEADER = (
    "define void @kernel(ptr %buffers, i64 %begin, i64 %end, i64 %time, ptr %panel)"
    ' nounwind "min-legal-vector-width"="512"'
)
MOST_UNROLLED = 4  # steps of a reduction


def kernel_source(kernel: Kernel, tiling: Tiling) -> str:
    writer = _KernelWriter(kernel.rewrite(functions.expand).rewrite(expr.fuse_multiply_add), tiling)
    return writer.write(kernel.buffers)


class _KernelWriter:
    """A tile is unrolled point by point. Points share each value that does not vary between them,
    which is all it takes to turn a contraction into a register-blocked one.
    """

    def __init__(self, kernel: Kernel, tiling: Tiling) -> None:
        self.kernel, self.tiling, self.function = kernel, tiling, Function()
        self.pointers: dict[object, str] = {}
        self.starts: dict[Loop, str] = (
            {kernel.time: "%time"} if kernel.time else {}
        )  # of the current tile, outermost first
        self.extents: dict[Loop, int] = {}
        self.known: ChainMap[object, Any] = ChainMap()

    def write(self, buffers: Sequence[object]) -> str:
        function = self.function
        for number, buffer in enumerate(buffers):
            self.pointers[buffer] = function.let(
                f"load ptr, ptr {function.offset('%buffers', INT64, number)}"
            )
        if self.tiling.packed is not None:
            self.in_panel = function.slot("i64")
            function.do(f"store i64 {-(2**62)}, ptr {self.in_panel}")
        with function.loop("%end", "%begin") as item:
            tiles = {}
            for loop in reversed(self.tiling.shared):
                tiles[loop] = function.let(f"urem i64 {item}, {self.tiling.tiles(loop)}")
                item = function.let(f"udiv i64 {item}, {self.tiling.tiles(loop)}")
            self._nest(self.tiling.order, tiles)
        return function.text(HEADER)

    # Loops

    def _nest(self, loops: Sequence[Loop], tiles: dict[Loop, str]) -> None:
        if not loops:
            self._tile()
            return
        if (packed := self.tiling.packed) is not None and loops[0] is next(
            loop for loop in self.tiling.order if loop not in packed.loops
        ):
            self._pack(packed)
        for _ in self._blocks(loops[0], self.tiling.blocks.get(loops[0], 1), tiles.get(loops[0])):
            self._nest(loops[1:], tiles)

    def _blocks(self, loop: Loop, block: int, tile: str | None = None) -> Iterator[None]:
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

    @contextmanager
    def _at(self, loop: Loop, start: str, extent: int) -> Iterator[None]:
        self.starts[loop], self.extents[loop] = start, extent
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents
        del self.starts[loop], self.extents[loop]

    def _tile(self) -> None:
        tiled = [
            loop for loop in self.tiling.order if self.extents[loop] > 1 and loop is not self.tiling.vector
        ]
        ranges = [range(self.extents[loop]) for loop in tiled]
        if self.tiling.vector in self.extents:
            tiled.append(self.tiling.vector)
            ranges.append(range(0, self.extents[self.tiling.vector], self.tiling.lanes))
        points = [dict(zip(tiled, offsets, strict=True)) for offsets in itertools.product(*ranges)]
        if self.kernel.scatters:
            for _ in self._steps(self.kernel.outermost_first(self.kernel.values[0].detail)):
                self._scatter(points)
            return
        for group in self.kernel.passes:
            self._reduce(group, points)
        for point in points:
            values = [self._value(store.value, point) for store in self.kernel.stores]
            for store, value in zip(self.kernel.stores, values, strict=True):
                self._store(store.view, value, point)

    # The panel

    def _pack(self, operand: Expr) -> None:
        """Copies the part that the loops further in use, unless the last item left it there."""
        function, vector, lanes = self.function, self.tiling.vector, self.tiling.lanes
        assert vector is not None
        wanted, held = self._start(operand.view.address), function.let(f"load i64, ptr {self.in_panel}")
        with function.when(function.let(f"icmp ne i64 {wanted}, {held}")):
            function.do(f"store i64 {wanted}, ptr {self.in_panel}")
            for _ in self._steps(self._reduced()):
                for point in ({vector: start} for start in range(0, self.extents[vector], lanes)):
                    source = self._pointer(operand.view, point)
                    value = function.load(source, operand.dtype, lanes, self._active(point))
                    function.store(value, self._in_panel(operand, point), lanes)

    def _reduced(self) -> list[Loop]:
        assert self.kernel.contraction is not None
        return self.kernel.outermost_first(self.kernel.contraction.detail)

    def _in_panel(self, operand: Expr, point: Point) -> str:
        vector, loops = self.tiling.vector, self._reduced()
        assert vector is not None
        address = (
            ravel([loop.index for loop in loops], [loop.size for loop in loops]) * self.tiling.blocks[vector]
        )
        return self.function.offset(
            self.function.offset("%panel", operand.dtype, self._start(address)), operand.dtype, point[vector]
        )

    # Reductions

    def _reduce(self, group: list[Expr], points: list[Point]) -> None:
        loops, vector = set(group[0].detail), self.tiling.vector
        body = expr.walk(arg for node in group for arg in node.args)
        sums: dict[object, tuple[Expr, Point, str, Value]] = {}
        for point, node in itertools.product(points, group):
            if (key := self._key(node, point)) not in sums:
                lanes = self.tiling.lanes if vector in node.loops | loops else 1
                start = self.function.splat(constant(expr.identity_of(node).detail, node.dtype), lanes)
                sums[key] = node, point, self.function.slot(start.type), start
                self.function.do(f"store {start}, ptr {sums[key][2]}")
        for point, node in itertools.product(points, body):
            if node.loops.isdisjoint(loops):
                self._value(node, point)

        order = sorted(self.kernel.outermost_first(group[0].detail), key=lambda loop: loop is vector)
        wanted = [*prefetches(self.kernel, self.tiling, points, order[-1])] if group[0].op == "dot" else []
        for _ in self._steps(order):
            self._prefetch(wanted, order[-1])
            self._accumulate(list(sums.values()), across_lanes=vector in loops)
        for key, (node, _, slot, start) in sums.items():
            total = start._replace(name=self.function.let(f"load {start.type}, ptr {slot}"))
            self.known[key] = self._fold(node, total) if vector in loops else total

    def _steps(self, loops: Sequence[Loop]) -> Iterator[None]:
        """Yields inside the code for a step of these reduced loops."""
        if not loops:
            yield
        elif trip_count(loops) <= MOST_UNROLLED and self.tiling.vector not in loops:
            for start in range(loops[0].size):
                with self._at(loops[0], str(start), 1):
                    yield from self._steps(loops[1:])
        else:
            for _ in self._blocks(loops[0], self.tiling.lanes if loops[0] is self.tiling.vector else 1):
                yield from self._steps(loops[1:])

    def _prefetch(self, wanted: Sequence[Prefetch], inner: Loop) -> None:
        function = self.function
        for view, table in wanted:
            pointer = self._pointer(view, {})
            if table:
                entry = function.load(
                    function.offset(function.table(table), INT32, self.starts[inner]), INT32
                )
                pointer = function.offset(pointer, view.buffer.dtype, entry)
            function.prefetch(pointer)

    def _accumulate(self, sums: list[tuple[Expr, Point, str, Value]], across_lanes: bool) -> None:
        function = self.function
        for node, point, slot, start in sums:
            terms = [self._value(arg, point, start.lanes) for arg in node.args]
            total = start._replace(name=function.let(f"load {start.type}, ptr {slot}"))
            op = "fma" if node.op == "dot" else COMBINERS[node.op]
            updated = compute(function, op, [*terms, total], node.dtype)
            if across_lanes and (active := self._active(point)) < start.lanes:
                updated = compute(
                    function, "select", [first_lanes(active, start.lanes), updated, total], node.dtype
                )
            function.do(f"store {updated}, ptr {slot}")

    def _scatter(self, points: list[Point]) -> None:
        """Its terms are added in turn, since two of them may pick one row."""
        view, (term, row) = self.kernel.stores[0].view, self.kernel.values[0].args
        lanes = self.tiling.lanes
        for point in points:
            picked = self._value(row.cast(INT64) * view.lookup_stride, point)
            pointer = self.function.offset(self._pointer(view, point), term.dtype, picked)
            active = self._active(point) if self.tiling.vector else 1
            old = self.function.load(pointer, term.dtype, lanes, active)
            self.function.store(
                compute(self.function, "add", [old, self._value(term, point)], term.dtype), pointer, active
            )

    def _fold(self, node: Expr, total: Value) -> Value:
        half = total.lanes // 2
        while half:
            swapped = self.function.shuffle(total, total, [lane ^ half for lane in range(total.lanes)])
            total = compute(self.function, COMBINERS[node.op], [total, swapped], node.dtype)
            half //= 2
        return Value(self.function.let(f"extractelement {total}, i32 0"), node.dtype)

    # Values

    def _key(self, node: Expr, point: Point) -> object:
        return node, tuple(offset for loop, offset in point.items() if loop in node.loops)

    def _value(self, node: Expr, point: Point, lanes: int = 1) -> Value:
        """A scalar where it does not vary along the vector loop, unless `lanes` asks for more."""
        key = self._key(node, point)
        if key not in self.known:
            self.known[key] = self._compute(node, point)
        value: Value = self.known[key]
        if value.lanes < lanes:
            if (key, lanes) not in self.known:
                self.known[key, lanes] = self.function.splat(value, lanes)
            value = self.known[key, lanes]
        return value

    def _compute(self, node: Expr, point: Point) -> Value:
        if node.op == "const":
            return constant(node.detail, node.dtype)
        if node.op == "index":
            first = self.function.let(f"add i64 {self._start(node.detail)}, {within(node.detail, point)}")
            value = Value(first, INT64)
            if node.dtype != INT64:
                value = compute(self.function, "cast", [value], node.dtype)
            step = self._step(node.detail)
            return (
                compute(self.function, "add", [value, self._ramp(step, node)], node.dtype) if step else value
            )
        if node.op == "load":
            return self._load(node, point)
        lanes = self.tiling.lanes if self.tiling.vector in node.loops else 1
        return compute(
            self.function, node.op, [self._value(arg, point, lanes) for arg in node.args], node.dtype
        )

    def _load(self, node: Expr, point: Point) -> Value:
        function, view, lanes = self.function, node.view, self.tiling.lanes
        if node is self.tiling.packed:
            return function.load(self._in_panel(node, point), node.dtype, lanes, lanes)
        step, turned = self._step(view.address), self.tiling.turned
        if step not in (0, 1) and turned and view.address.step(turned) == 1 and not node.args:
            return self._load_turned(node, turned, point)
        pointer = self._pointer(view, point)
        offsets = constants([lane * step for lane in range(lanes)], INT64) if step not in (0, 1) else None
        if node.args:
            picked = self._value(node.args[0].cast(INT64) * view.lookup_stride, point)
            if picked.lanes == 1:
                pointer = function.offset(pointer, node.dtype, picked)
            else:
                ramp = constants([lane * step for lane in range(lanes)], INT64)
                offsets = compute(function, "add", [picked, ramp], INT64)
        if offsets is not None:
            pointers = function.offset(pointer, node.dtype, offsets)
            return function.load(pointers, node.dtype, lanes, self._active(point), scattered=True)
        return (
            function.load(pointer, node.dtype, lanes, self._active(point))
            if step
            else function.load(pointer, node.dtype)
        )

    def _load_turned(self, node: Expr, turned: Loop, point: Point) -> Value:
        vector, lanes = self.tiling.vector, self.tiling.lanes
        assert vector is not None
        if (node, turned) not in self.known:
            rows = [
                self.function.load(
                    self._pointer(node.view, {vector: row}), node.dtype, lanes, self.extents[turned]
                )
                for row in range(self.extents[vector])
            ]
            self.known[node, turned] = self.function.transpose(rows + rows[:1] * (lanes - len(rows)))
        column: Value = self.known[node, turned][point.get(turned, 0)]
        return column

    def _store(self, view: View, value: Value, point: Point) -> None:
        pointer, step, lanes = self._pointer(view, point), self._step(view.address), self.tiling.lanes
        if step == 0:
            self.function.store(value, pointer)
            return
        if step != 1:
            pointer = self.function.offset(
                pointer, value.dtype, constants([n * step for n in range(lanes)], INT64)
            )
        self.function.store(
            self.function.splat(value, lanes), pointer, self._active(point), scattered=step != 1
        )

    # Addresses

    def _step(self, index: Index) -> int:
        return index.step(self.tiling.vector) if self.tiling.vector else 0

    def _ramp(self, step: int, node: Expr) -> Value:
        return constants([lane * step for lane in range(self.tiling.lanes)], node.dtype)

    def _active(self, point: Point) -> int:
        vector = self.tiling.vector
        assert vector is not None
        return min(self.tiling.lanes, self.extents[vector] - point.get(vector, 0))

    def _start(self, index: Index) -> str:
        """Its value at the tile's start, summed from the outer loops in so that their part can be hoisted."""
        total = "0"
        for loop, start in self.starts.items():
            if step := index.step(loop):
                total = self.function.let(
                    f"add nsw i64 {total}, {self.function.let(f'mul nsw i64 {start}, {step}')}"
                )
        return total

    def _pointer(self, view: View, point: Point) -> str:
        key, dtype = (view.buffer, view.address.terms), view.buffer.dtype
        if key not in self.known:
            self.known[key] = self.function.offset(
                self.pointers[view.buffer], dtype, self._start(view.address)
            )
        return self.function.offset(self.known[key], dtype, within(view.address, point))
