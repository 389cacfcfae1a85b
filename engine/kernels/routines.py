"""The calls that a GPU library can make in a kernel's place, described as the library wants them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.kernels.buffer import View
from engine.kernels.dtypes import FLOAT32, Shape
from engine.kernels.expr import Expr
from engine.kernels.index import Loop, trip_count
from engine.kernels.kernel import Kernel

Role = Literal["image", "weight", "output"]
ROLES: tuple[Role, ...] = ("image", "weight", "output")


@dataclass(frozen=True)
class ConvolutionCall:
    """Finds one of a convolution's three tensors, or its gradient, from the other two.

    All three are dense and channels-last. The kernel loads the two that it is given in the order of ROLES.
    """

    finds: Role
    image: Shape
    weight: Shape
    output: Shape
    padding: Shape
    stride: Shape
    dilation: Shape

    @property
    def given(self) -> list[Role]:
        return [role for role in ROLES if role != self.finds]

    @property
    def groups(self) -> int:
        return self.image[1] // self.weight[1]

    def shape_of(self, role: Role) -> Shape:
        return {"image": self.image, "weight": self.weight, "output": self.output}[role]


class Matrix(NamedTuple):
    """Column-major, as it is stored: `rows` and `columns` are those before any transposing."""

    view: View
    rows: int
    columns: int
    leading: int
    batch_step: int
    transposed: bool


class Product(NamedTuple):
    """`result = relu(left · right + bias)`, with a bias for each row, for each of `batches`."""

    left: Matrix
    right: Matrix
    result: Matrix
    batches: int
    bias: View | None
    relu: bool


class Axes:
    """A contraction's loops by the part that they play in a batch of matrix products, outermost first."""

    def __init__(self, kernel: Kernel, dot: Expr) -> None:
        loops = kernel.outermost_first(kernel.loops)
        own = [loop for loop in loops if sum(loop in arg.loops for arg in dot.args) == 1]
        # Column-major rows are the output's innermost axis.
        self.right, self.left = sorted(dot.args, key=lambda arg: bool(own) and own[-1] in arg.loops)
        self.rows = [loop for loop in own if loop in self.left.loops]
        self.columns = [loop for loop in own if loop in self.right.loops]
        self.batch = [loop for loop in loops if loop in self.left.loops & self.right.loops]
        larger = max(dot.args, key=lambda arg: trip_count(arg.loops)).view.address
        self.terms: list[Loop] = sorted(dot.detail, key=lambda loop: -larger.step(loop))
        self.is_product = (
            bool(self.rows and self.columns)
            and dot.loops == set(loops)
            and all(arg.loops >= set(self.terms) and not arg.args for arg in dot.args)
        )

    def matrix(self, view: View, down: Sequence[Loop], across: Sequence[Loop]) -> Matrix | None:
        """None if no leading dimension and batch step describe the view."""
        steps = [_common_step(view, loops) for loops in (down, across, self.batch)]
        rows, columns = trip_count(down), trip_count(across)
        match steps:
            case [1, int(leading), int(batch_step)] if leading >= rows:
                return Matrix(view, rows, columns, leading, batch_step, False)
            case [int(leading), 1, int(batch_step)] if leading >= columns:
                return Matrix(view, columns, rows, leading, batch_step, True)
        return None

    def result(self, view: View) -> Matrix | None:
        matrix = self.matrix(view, self.rows, self.columns)
        return matrix if matrix and not matrix.transposed else None

    def epilogue(self, value: Expr) -> tuple[View | None, bool] | None:
        """The bias, and whether there is a ReLU, if `value` is the product with no more than those."""
        relu = _is_relu(value)
        value = value.args[2] if relu else value
        if value.op == "dot":
            return None, relu
        for product, bias in itertools.permutations(value.args) if value.op == "add" else ():
            if product.op == "dot" and bias.op == "load" and not bias.args and not self.batch:
                varies_with = {loop for loop, _ in bias.view.address.terms}
                if varies_with == set(self.rows) and _common_step(bias.view, self.rows) == 1:
                    return bias.view, relu
        return None


def as_product(kernel: Kernel) -> Product | None:
    """The one library call that does all that the kernel does, if there is one."""
    dot, (store, *others) = kernel.contraction, kernel.stores
    if dot is None or dot.dtype != FLOAT32 or others or not (axes := Axes(kernel, dot)).is_product:
        return None
    left = axes.matrix(axes.left.view, axes.rows, axes.terms)
    right = axes.matrix(axes.right.view, axes.terms, axes.columns)
    result, epilogue = axes.result(store.view), axes.epilogue(store.value)
    if left and right and result and epilogue:
        return Product(left, right, result, trip_count(axes.batch), *epilogue)
    return None


def _common_step(view: View, loops: Sequence[Loop]) -> int | None:
    """The step of the one loop that they amount to."""
    step = view.address.step
    if any(step(outer) != step(inner) * inner.size for outer, inner in itertools.pairwise(loops)):
        return None
    return 0 if not loops else step(loops[-1]) if step(loops[-1]) > 0 else None


def _is_relu(value: Expr) -> bool:
    if value.op != "select":
        return False
    condition, zero, x = value.args
    return zero.op == "const" and zero.detail == 0 and condition.op == "lt" and condition.args == (x, zero)
