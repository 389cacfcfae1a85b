"""Describes the calls that a GPU library can make in a kernel's place, as the library wants them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.kernels.buffer import Order, View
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
    def given(self) -> list[str]:
        return [role for role in ROLES if role != self.finds]

    @property
    def found(self) -> list[str]:
        return [self.finds]

    @property
    def groups(self) -> int:
        return self.image[1] // self.weight[1]

    def shape_of(self, role: str) -> Shape:
        return {"image": self.image, "weight": self.weight, "output": self.output}[role]


@dataclass(frozen=True)
class AttentionCall:
    """Computes scaled dot-product attention in bfloat16, or its gradients, with no scores in memory.

    Its tensors are dense and row-major. `log_totals` are the logarithms of the softmax's sums, in float32.
    """

    rows: int
    heads: int
    queries: int
    keys: int
    features: int
    is_causal: bool
    has_bias: bool
    is_gradient: bool = False

    @property
    def scale(self) -> float:
        return 1 / math.sqrt(self.features)

    @property
    def given(self) -> list[str]:
        forward = ["query", "key", "value", *(["bias"] if self.has_bias else [])]
        return [*forward, "output", "log_totals", "output_grad"] if self.is_gradient else forward

    @property
    def found(self) -> list[str]:
        return ["query_grad", "key_grad", "value_grad"] if self.is_gradient else ["output", "log_totals"]

    def shape_of(self, role: str) -> Shape:
        if role == "bias":
            return (self.rows, 1, self.queries, self.keys)
        if role == "log_totals":
            return (self.rows, self.heads, self.queries, 1)
        positions = self.keys if role.startswith(("key", "value")) else self.queries
        return (self.rows, positions, self.heads, self.features)

    def heads_first(self, role: str) -> Order:
        """Returns the order of a tensor's axes that has its heads before its positions, and back."""
        return (0, 1, 2, 3) if role in ("bias", "log_totals") else (0, 2, 1, 3)


Call = ConvolutionCall | AttentionCall


def call_of(kernel: Kernel) -> tuple[Call, dict[str, View]] | None:
    """Returns the call of cuDNN that a kernel is, if it is one, with the view that plays each role."""
    if (value := kernel.values[0]).op != "call":
        return None
    views = [*(store.view for store in kernel.stores), *(arg.view for arg in value.args)]
    return value.detail, dict(zip([*value.detail.found, *value.detail.given], views, strict=True))


class Matrix(NamedTuple):
    """Describes a column-major matrix as it is stored: `rows` and `columns` are before any transposing."""

    view: View
    rows: int
    columns: int
    leading: int
    batch_step: int
    transposed: bool


class Epilogue(NamedTuple):
    """Describes `relu(product + bias + addend)`, with a bias for each row and an addend for each element."""

    bias: View | None = None
    addend: Matrix | None = None
    relu: bool = False


class Product(NamedTuple):
    """Describes `result = epilogue(left · right)`, for each of `batches`."""

    left: Matrix
    right: Matrix
    result: Matrix
    batches: int
    epilogue: Epilogue


class Axes:
    """Sorts a contraction's loops by their part in a batch of matrix products, outermost first."""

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
        """Returns a view as a matrix, or None if no leading dimension and batch step describe it."""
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

    def epilogue(self, value: Expr) -> Epilogue | None:
        """Returns what `value` does to the product, if a library can do all of that."""
        relu = _is_relu(value)
        value = value.args[2] if relu else value
        if value.op == "dot":
            return Epilogue(relu=relu)
        for product, term in itertools.permutations(value.args) if value.op == "add" else ():
            if product.op == "dot" and term.op == "load" and not term.args and not self.batch:
                varies_with = {loop for loop, _ in term.view.address.terms}
                if varies_with == set(self.rows) and _common_step(term.view, self.rows) == 1:
                    return Epilogue(bias=term.view, relu=relu)
                if addend := self.result(term.view):
                    return Epilogue(addend=addend, relu=relu)
        return None


def as_product(kernel: Kernel) -> Product | None:
    """Returns the one library call that does all that the kernel does, if there is one."""
    dot, (store, *others) = kernel.contraction, kernel.stores
    if dot is None or dot.dtype != FLOAT32 or others or not (axes := Axes(kernel, dot)).is_product:
        return None
    left = axes.matrix(axes.left.view, axes.rows, axes.terms)
    right = axes.matrix(axes.right.view, axes.terms, axes.columns)
    result, epilogue = axes.result(store.view), axes.epilogue(store.value)
    if left and right and result and epilogue:
        return Product(left, right, result, trip_count(axes.batch), epilogue)
    return None


def _common_step(view: View, loops: Sequence[Loop]) -> int | None:
    """Returns the step of the one loop that these loops amount to, if they do."""
    step = view.address.step
    if any(step(outer) != step(inner) * inner.size for outer, inner in itertools.pairwise(loops)):
        return None
    return 0 if not loops else step(loops[-1]) if step(loops[-1]) > 0 else None


def _is_relu(value: Expr) -> bool:
    if value.op != "select":
        return False
    condition, zero, x = value.args
    return zero.op == "const" and zero.detail == 0 and condition.op == "lt" and condition.args == (x, zero)
