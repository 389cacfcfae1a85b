"""Reshapes large contractions into calls of a matrix library, with generated kernels before and after."""

from collections.abc import Sequence
from dataclasses import replace

from engine.kernels import expr
from engine.kernels.buffer import Buffer, View, scratch_view
from engine.kernels.dtypes import BFLOAT16, FLOAT32, Precision
from engine.kernels.expr import Expr
from engine.kernels.index import Loop, grid, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.kernels.plan import Libraries
from engine.kernels.routines import Axes


def hand_over_products(kernels: Sequence[Kernel], libraries: Libraries) -> list[Kernel]:
    handover = _Handover(libraries)
    for kernel in kernels:
        handover.add(kernel)
    return handover.kernels


class _Handover:
    def __init__(self, libraries: Libraries) -> None:
        self.kernels: list[Kernel] = []
        self._libraries = libraries
        self._narrowed: dict[Buffer, Buffer] = {}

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
        return (
            axes.is_product
            and dot.dtype == FLOAT32
            and self._libraries.takes(kernel.label, kernel.work // trip_count(axes.batch))
            # Windows that overlap would have to be written out one by one.
            and all(trip_count(arg.loops) <= arg.view.buffer.size for arg in dot.args)
        )

    def _longest_epilogue(self, kernel: Kernel, dot: Expr, axes: Axes) -> Expr:
        """The most that the library can do, such that the kernel needs nothing from before it."""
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
            value = expr.narrow(operand) if precision == "bf16" else operand
            view = scratch_view([*axes.batch, *outer, *inner], value.dtype, kernel.label)
            self.kernels.append(kernel.with_stores([Store(view, value)]))
        elif precision == "bf16":
            view = replace(view, buffer=self._narrow(kernel, view.buffer))
        return expr.load_view(view)

    def _narrow(self, kernel: Kernel, buffer: Buffer) -> Buffer:
        """One copy serves the forward pass and both gradients."""
        if buffer not in self._narrowed:
            copy = self._narrowed[buffer] = Buffer(buffer.shape, BFLOAT16, buffer.order, buffer.name)
            index = grid(buffer.shape)
            self.kernels.append(
                kernel.with_stores([Store(View(copy, index), expr.narrow(expr.load(buffer, index)))])
            )
        return self._narrowed[buffer]
