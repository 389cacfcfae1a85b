"""Defines the ops that compute each element from the same element of inputs that broadcast."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from engine.core.dispatch import apply, as_tensors
from engine.core.op import Op, Spec
from engine.core.reduce import load_broadcast, sum_to
from engine.core.tensor import Node, Operand, Tensor
from engine.errors import DTypeError, ShapeError
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import BOOL, DType, Shape, is_float
from engine.kernels.expr import Expr
from engine.plan import Program


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    if len(distinct := set(shapes) - {()}) == 1:
        return distinct.pop()
    sizes = []
    for column in itertools.zip_longest(*(reversed(shape) for shape in shapes), fillvalue=1):
        if len(set(column) - {1}) > 1:
            raise ShapeError("shapes that are equal, or 1 where they differ", shapes)
        sizes.append(max(column))
    return tuple(reversed(sizes))


def common_dtype(op: Op, *specs: Spec) -> DType:
    if len({spec.dtype for spec in specs}) > 1:
        came = " and ".join(str(spec.dtype) for spec in specs)
        raise DTypeError(f"{op.name} needs inputs of one dtype, but got {came}. Use `astype`.")
    return specs[0].dtype


class Elementwise(Op):
    """An elementwise op gives its `formula` over scalars, and its `partial` derivatives over tensors."""

    kinds: ClassVar[str] = "fiu"  # the dtype kinds that it takes
    formula: Callable[..., Expr]

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor | None:
        """Returns the gradient of one input, before its broadcast is undone."""
        raise NotImplementedError

    def result_dtype(self, *specs: Spec) -> DType:
        dtype = common_dtype(self, *specs)
        if dtype.kind not in self.kinds:
            raise DTypeError(f"{self.name} cannot take {dtype} values. Use `astype`.")
        return dtype

    def infer(self, *specs: Spec) -> Spec:
        return Spec(broadcast_shapes([spec.shape for spec in specs]), self.result_dtype(*specs))

    def lower(self, program: Program, *inputs: Buffer) -> Buffer:
        index = program.shared_grid(broadcast_shapes([buffer.shape for buffer in inputs]))
        operands = [program.scalars.get(buffer) or load_broadcast(buffer, index) for buffer in inputs]
        return program.compute(index, self.formula(*operands))

    def gradient(self, node: Node, which: int, grad: Tensor) -> Tensor | None:
        partial = self.partial(which, grad, node.inputs, node.output())
        return None if partial is None else sum_to(partial, node.inputs[which].shape)


class Add(Elementwise):
    def formula(self, a: Expr, b: Expr) -> Expr:
        return a + b

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad


class Sub(Elementwise):
    def formula(self, a: Expr, b: Expr) -> Expr:
        return a - b

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return -grad if which else grad


class Mul(Elementwise):
    def formula(self, a: Expr, b: Expr) -> Expr:
        return a * b

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * inputs[1 - which]


class RealDiv(Elementwise):
    kinds = "f"

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a / b

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return -(grad * output) / inputs[1] if which else grad / inputs[1]


class Exp(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("exp", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * output


class Log(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("log", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad / inputs[0]


class Sqrt(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("sqrt", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * 0.5 / output


class Pow(Elementwise):
    kinds = "f"

    def formula(self, base: Expr, exponent: Expr) -> Expr:
        magnitude = expr.apply("abs", base)
        size = expr.select(magnitude.equals(1), 1, expr.apply("exp", exponent * expr.apply("log", magnitude)))
        is_even, is_whole = (expr.apply("floor", each).equals(each) for each in (exponent * 0.5, exponent))
        signed = expr.select(is_even, size, expr.select(is_whole, 0 - size, math.nan))
        return expr.select(exponent.equals(0), 1, expr.select(base < 0, signed, size))

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        base, exponent = inputs
        if which:
            return grad * where(equal(base, 0), 0, output * log(base))
        return grad * where(equal(exponent, 0), 0, exponent * base ** (exponent - 1))


class Comparison(Elementwise):
    def result_dtype(self, *specs: Spec) -> DType:
        super().result_dtype(*specs)
        return BOOL


class Less(Comparison):
    def formula(self, a: Expr, b: Expr) -> Expr:
        return a < b


class LessEqual(Comparison):
    def formula(self, a: Expr, b: Expr) -> Expr:
        return expr.apply("le", a, b)


class Equal(Comparison):
    def formula(self, a: Expr, b: Expr) -> Expr:
        return a.equals(b)


class Select(Elementwise):
    def result_dtype(self, *specs: Spec) -> DType:
        if specs[0].dtype != BOOL:
            raise DTypeError(f"A condition must be bool, not {specs[0].dtype}.")
        return common_dtype(self, *specs[1:])

    def formula(self, condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
        return expr.select(condition, chosen, otherwise)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return where(inputs[0], grad, 0) if which == 1 else where(inputs[0], 0, grad)


@dataclass(frozen=True)
class Cast(Elementwise):
    dtype: DType

    def result_dtype(self, *specs: Spec) -> DType:
        return self.dtype

    def formula(self, x: Expr) -> Expr:
        return x.cast(self.dtype)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor | None:
        return grad.astype(inputs[0].dtype) if is_float(inputs[0].dtype) else None


class StopGradient(Elementwise):
    def formula(self, x: Expr) -> Expr:
        return x

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> None:
        return None


def add(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    return apply(Add(), *as_tensors(a, b), name=name)


def subtract(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    return apply(Sub(), *as_tensors(a, b), name=name)


def multiply(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    return apply(Mul(), *as_tensors(a, b), name=name)


def divide(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    return apply(RealDiv(), *as_tensors(a, b), name=name)


def power(base: Operand, exponent: Operand) -> Tensor:
    return apply(Pow(), *as_tensors(base, exponent))


def less(a: Operand, b: Operand) -> Tensor:
    return apply(Less(), *as_tensors(a, b))


def less_equal(a: Operand, b: Operand) -> Tensor:
    return apply(LessEqual(), *as_tensors(a, b))


def cast(x: Tensor, dtype: DType) -> Tensor:
    return apply(Cast(dtype), x)


def equal(a: Operand, b: Operand, name: str | None = None) -> Tensor:
    return apply(Equal(), *as_tensors(a, b), name=name)


def where(condition: Tensor, chosen: Operand, otherwise: Operand, name: str | None = None) -> Tensor:
    return apply(Select(), condition, *as_tensors(chosen, otherwise), name=name)


def exp(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Exp(), x, name=name)


def log(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Log(), x, name=name)


def sqrt(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Sqrt(), x, name=name)


def stop_gradient(x: Tensor, name: str | None = None) -> Tensor:
    return apply(StopGradient(), x, name=name)
