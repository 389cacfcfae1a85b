"""Reshapes large contractions into calls of a matrix library, with generated kernels before and after."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View, scratch_view
from engine.kernels.dtypes import BFLOAT16, FLOAT32, Precision
from engine.kernels.expr import Expr
from engine.kernels.index import Loop, grid, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.kernels.library_calls import Axes
from engine.kernels.plan import Libraries

MIN_BATCHED_SIDE = 8


def hand_over_products(kernels: Sequence[Kernel], libraries: Libraries) -> list[Kernel]:
    handover = _LibraryLowering(libraries)
    for kernel in kernels:
        handover.add(kernel)
    return handover.kernels


class _LibraryLowering:
    def __init__(self, libraries: Libraries) -> None:
        self.kernels: list[Kernel] = []
        self._libraries = libraries
        self._narrowed: dict[Buffer, Buffer] = {}
        self._packed: dict[Hashable, Buffer] = {}

    def add(self, kernel: Kernel) -> None:
        dot = kernel.contraction
        if dot is None or not self._is_worth_a_call(kernel, dot, axes := Axes(kernel, dot)):
            self.kernels.append(kernel)
            return
        precision = self._libraries.precision
        if kernel.time and precision == "bf16":
            precision = "tf32"  # Rounding would cost a launch in each step of the loop.
        left = self._operand(kernel, axes, axes.left, (axes.rows, axes.terms), precision)
        right = self._operand(kernel, axes, axes.right, (axes.terms, axes.columns), precision)
        kernel = self._with_addend_first(kernel, dot, axes) if kernel.time else kernel
        value = self._longest_epilogue(kernel, dot, axes)
        store = next((s for s in kernel.stores if s.value is value and axes.result(s.view)), None)
        store = store or Store(
            scratch_view([*axes.batch, *axes.columns, *axes.rows], FLOAT32, kernel.label), value
        )
        call = kernel.with_stores([store]).replace({dot: Expr("dot", (left, right), FLOAT32, dot.detail)})
        self.kernels.append(replace(call, library=precision))
        if rest := [other for other in kernel.stores if other is not store]:
            self.kernels.append(kernel.with_stores(rest).replace({value: expr.load_view(store.view)}))

    def _is_worth_a_call(self, kernel: Kernel, dot: Expr, axes: Axes) -> bool:
        """Returns whether a product repays a call.

        A batch counts whole, unless too thin for a tensor core.
        """
        is_thin = min(map(trip_count, (axes.rows, axes.columns, axes.terms))) < MIN_BATCHED_SIDE
        work = kernel.work // trip_count(axes.batch) if is_thin else kernel.work
        return (
            axes.is_product
            and dot.dtype == FLOAT32
            and self._libraries.takes(kernel.label, work)
            # Windows that overlap would have to be written out one by one.
            and all(trip_count(arg.loops) <= arg.view.buffer.size for arg in dot.args)
        )

    def _with_addend_first(self, kernel: Kernel, dot: Expr, axes: Axes) -> Kernel:
        """Computes a product's addend first.

        In a loop that shares the launch before, and the library adds it.
        """
        value = kernel.values[-1]
        if value.op != "add" or dot not in value.args or axes.epilogue(value):
            return kernel
        term = value.args[value.args[0] is dot]
        if dot in expr.walk([term]):
            return kernel
        view = scratch_view([*axes.batch, *axes.columns, *axes.rows], FLOAT32, kernel.label)
        self.kernels.append(kernel.with_stores([Store(view, term)]))
        return kernel.replace({value: dot + expr.load_view(view)})

    def _longest_epilogue(self, kernel: Kernel, dot: Expr, axes: Axes) -> Expr:
        """Returns the most that the library can do, such that the kernel needs nothing from before it."""
        for node in reversed(kernel.nodes) if kernel.label not in self._libraries.without_epilogue else ():
            if axes.epilogue(node):
                rest = expr.rewrite(kernel.values, given={node: expr.position(grid([2])[0], FLOAT32)})
                if dot not in expr.walk(rest):
                    return node
        return dot

    def _operand(
        self,
        kernel: Kernel,
        axes: Axes,
        operand: Expr,
        sides: tuple[list[Loop], list[Loop]],
        precision: Precision,
    ) -> Expr:
        view = operand.view
        if axes.matrix(view, *sides) is None:
            outer, inner = sorted(sides, key=lambda loops: view.innermost in loops)
            view = self._pack(kernel, operand, [*axes.batch, *outer, *inner], precision)
        elif precision == "bf16":
            view = replace(view, buffer=self._narrow(kernel, view.buffer))
        return expr.load_view(view)

    def _pack(self, kernel: Kernel, operand: Expr, loops: list[Loop], precision: Precision) -> View:
        """Copies an operand into dense matrices. One copy of attention's heads serves both ways."""
        value = expr.narrow(operand) if precision == "bf16" else operand
        view, address = scratch_view(loops, value.dtype, kernel.label), operand.view.address
        steps = tuple((loop.size, address.step(loop)) for loop in loops)
        key = (operand.view.buffer, address.offset, steps, kernel.time and kernel)
        if key not in self._packed:
            self._packed[key] = view.buffer
            self.kernels.append(kernel.with_stores([Store(view, value)]))
        return replace(view, buffer=self._packed[key])

    def _narrow(self, kernel: Kernel, buffer: Buffer) -> Buffer:
        """Returns a buffer's bfloat16 copy. One copy serves the forward pass and both gradients."""
        if buffer not in self._narrowed:
            copy = self._narrowed[buffer] = Buffer(buffer.shape, BFLOAT16, buffer.order, buffer.name)
            index = grid(buffer.shape)
            self.kernels.append(
                kernel.with_stores([Store(View(copy, index), expr.narrow(expr.load(buffer, index)))])
            )
        return self._narrowed[buffer]
