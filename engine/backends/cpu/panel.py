"""Packs a thread's own copy of the part of an operand that its current tiles share."""

from engine.backends.cpu.nest import LoopNest
from engine.kernels.expr import Expr
from engine.kernels.index import Loop, ravel_loops

NO_OFFSET = -(2**62)  # no operand starts there


class Panel:
    def __init__(self, nest: LoopNest, operand: Expr, reduced: list[Loop], vector: Loop) -> None:
        self.nest, self.operand, self.reduced, self.vector = nest, operand, reduced, vector
        self.first_row = next(loop for loop in nest.tiling.order if loop not in operand.loops)
        """The panel is filled just outside this loop."""
        self._held = nest.function.slot("i64")
        nest.function.do(f"store i64 {NO_OFFSET}, ptr {self._held}")

    def fill(self) -> None:
        """Fills the panel, unless the last item left the same part in it."""
        nest, function, lanes, view = self.nest, self.nest.function, self.nest.tiling.lanes, self.operand.view
        wanted, held = nest.start(view.address), function.let(f"load i64, ptr {self._held}")
        with function.when(function.let(f"icmp ne i64 {wanted}, {held}")):
            function.do(f"store i64 {wanted}, ptr {self._held}")
            for _ in nest.steps(self.reduced):
                for column in range(0, nest.extents[self.vector], lanes):
                    point = {self.vector: column}
                    value = function.load(
                        nest.pointer(view, point), view.buffer.dtype, lanes, nest.active(point)
                    )
                    function.store(value, self.pointer(column), lanes)

    def pointer(self, column: int) -> str:
        """Returns the address of a column in the panel's row for the reduction's current step."""
        nest, dtype = self.nest, self.operand.dtype
        row = ravel_loops(self.reduced)
        start = nest.function.offset("%panel", dtype, nest.start(row * nest.tiling.blocks[self.vector]))
        return nest.function.offset(start, dtype, column)
