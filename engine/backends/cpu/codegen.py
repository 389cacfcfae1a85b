"""Writes a kernel as an LLVM function of `(buffers, first item, end item, time, panel)`."""

import itertools
from collections.abc import Sequence

from engine.backends.cpu import transcendentals
from engine.backends.cpu.arithmetic import compute
from engine.backends.cpu.ir import Function, Value, constant, constants, first_lanes
from engine.backends.cpu.nest import LoopNest
from engine.backends.cpu.panel import Panel
from engine.backends.cpu.prefetch import Prefetch, prefetches
from engine.backends.cpu.tiling import Point, Tiling, within
from engine.kernels import expr
from engine.kernels.buffer import View
from engine.kernels.dtypes import INT32, INT64
from engine.kernels.expr import COMBINERS, Expr
from engine.kernels.index import Loop
from engine.kernels.kernel import Kernel

HEADER = (
    "define void @kernel(ptr %buffers, i64 %begin, i64 %end, i64 %time, ptr %panel)"
    ' nounwind "min-legal-vector-width"="512"'
)


def kernel_source(kernel: Kernel, tiling: Tiling) -> str:
    return _KernelWriter(kernel, tiling).write()


class _KernelWriter:
    """Writes one kernel.

    A tile is unrolled point by point. Points share each value that does not vary between them, which is all
    it takes to turn a contraction into a register-blocked one.
    """

    def __init__(self, kernel: Kernel, tiling: Tiling) -> None:
        self.kernel = kernel.rewrite(transcendentals.expand).rewrite(expr.fuse_multiply_add)
        self.tiling, self.function = tiling, Function()
        self.nest, self.panel = LoopNest(self.function, kernel, tiling), None
        if tiling.packed is not None and kernel.contraction is not None and tiling.vector is not None:
            reduced = kernel.outermost_first(kernel.contraction.detail)
            self.panel = Panel(self.nest, tiling.packed, reduced, tiling.vector)

    def write(self) -> str:
        function = self.function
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
        if self.panel and loops[0] is self.panel.first_row:
            self.panel.fill()
        for _ in self.nest.blocks(loops[0], self.tiling.blocks.get(loops[0], 1), tiles.get(loops[0])):
            self._nest(loops[1:], tiles)

    def _tile(self) -> None:
        tiled = [
            loop
            for loop in self.tiling.order
            if self.nest.extents[loop] > 1 and loop is not self.tiling.vector
        ]
        ranges = [range(self.nest.extents[loop]) for loop in tiled]
        if self.tiling.vector in self.nest.extents:
            tiled.append(self.tiling.vector)
            ranges.append(range(0, self.nest.extents[self.tiling.vector], self.tiling.lanes))
        points = [dict(zip(tiled, offsets, strict=True)) for offsets in itertools.product(*ranges)]
        if self.kernel.scatters:
            for _ in self.nest.steps(self.kernel.outermost_first(self.kernel.values[0].detail)):
                self._scatter(points)
            return
        for group in self.kernel.passes:
            self._reduce(group, points)
        for point in points:
            values = [self._value(store.value, point) for store in self.kernel.stores]
            for store, value in zip(self.kernel.stores, values, strict=True):
                self._store(store.view, value, point)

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
        for _ in self.nest.steps(order):
            self._prefetch(wanted, order[-1])
            self._accumulate(list(sums.values()), across_lanes=vector in loops)
        for key, (node, _, slot, start) in sums.items():
            total = start._replace(name=self.function.let(f"load {start.type}, ptr {slot}"))
            self.nest.known[key] = self._fold(node, total) if vector in loops else total

    def _prefetch(self, wanted: Sequence[Prefetch], inner: Loop) -> None:
        function = self.function
        for view, table in wanted:
            pointer = self.nest.pointer(view, {})
            if table:
                entry = function.load(
                    function.offset(function.table(table), INT32, self.nest.starts[inner]), INT32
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
            if across_lanes and (active := self.nest.active(point)) < start.lanes:
                updated = compute(
                    function, "select", [first_lanes(active, start.lanes), updated, total], node.dtype
                )
            function.do(f"store {updated}, ptr {slot}")

    def _scatter(self, points: list[Point]) -> None:
        """Emits a scatter, whose terms are added in turn since two of them may pick one row."""
        view, (term, row) = self.kernel.stores[0].view, self.kernel.values[0].args
        lanes = self.tiling.lanes
        for point in points:
            picked = self._value(row.cast(INT64) * view.lookup_stride, point)
            pointer = self.function.offset(self.nest.pointer(view, point), term.dtype, picked)
            active = self.nest.active(point) if self.tiling.vector else 1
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
        """Returns a node's value: a scalar if it is the same in all lanes, unless `lanes` asks for more."""
        key = self._key(node, point)
        if key not in self.nest.known:
            self.nest.known[key] = self._compute(node, point)
        value: Value = self.nest.known[key]
        if value.lanes < lanes:
            if (key, lanes) not in self.nest.known:
                self.nest.known[key, lanes] = self.function.splat(value, lanes)
            value = self.nest.known[key, lanes]
        return value

    def _compute(self, node: Expr, point: Point) -> Value:
        if node.op == "const":
            return constant(node.detail, node.dtype)
        if node.op == "index":
            first = self.function.let(f"add i64 {self.nest.start(node.detail)}, {within(node.detail, point)}")
            value = Value(first, INT64)
            if node.dtype != INT64:
                value = compute(self.function, "cast", [value], node.dtype)
            step = self.nest.step(node.detail)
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
        if self.panel and node is self.panel.operand:
            return function.load(self.panel.pointer(point[self.panel.vector]), node.dtype, lanes, lanes)
        step, turned = self.nest.step(view.address), self.tiling.turned
        if step not in (0, 1) and turned and view.address.step(turned) == 1 and not node.args:
            return self._load_turned(node, turned, point)
        pointer = self.nest.pointer(view, point)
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
            return function.load(pointers, node.dtype, lanes, self.nest.active(point), scattered=True)
        return (
            function.load(pointer, node.dtype, lanes, self.nest.active(point))
            if step
            else function.load(pointer, node.dtype)
        )

    def _load_turned(self, node: Expr, turned: Loop, point: Point) -> Value:
        vector, lanes = self.tiling.vector, self.tiling.lanes
        assert vector is not None
        if (node, turned) not in self.nest.known:
            rows = [
                self.function.load(
                    self.nest.pointer(node.view, {vector: row}), node.dtype, lanes, self.nest.extents[turned]
                )
                for row in range(self.nest.extents[vector])
            ]
            self.nest.known[node, turned] = self.function.transpose(rows + rows[:1] * (lanes - len(rows)))
        column: Value = self.nest.known[node, turned][point.get(turned, 0)]
        return column

    def _store(self, view: View, value: Value, point: Point) -> None:
        pointer, step, lanes = self.nest.pointer(view, point), self.nest.step(view.address), self.tiling.lanes
        if step == 0:
            self.function.store(value, pointer)
            return
        if step != 1:
            pointer = self.function.offset(
                pointer, value.dtype, constants([n * step for n in range(lanes)], INT64)
            )
        self.function.store(
            self.function.splat(value, lanes), pointer, self.nest.active(point), scattered=step != 1
        )

    def _ramp(self, step: int, node: Expr) -> Value:
        return constants([lane * step for lane in range(self.tiling.lanes)], node.dtype)
