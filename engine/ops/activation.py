"""Defines the curves that activations are made of."""

import math
from collections.abc import Sequence

from engine.core.dispatch import apply
from engine.core.elementwise import Elementwise, exp, where
from engine.core.tensor import Tensor
from engine.kernels import expr
from engine.kernels.expr import Expr
from engine.ops.pooling import where_winners_are_positive


class Relu(Elementwise):
    def formula(self, x: Expr) -> Expr:
        return expr.select(x < 0, 0, x)  # this way round, a NaN passes

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return where_winners_are_positive(grad, output) or where(output > 0, grad, 0)


class Abs(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("abs", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return where(inputs[0] > 0, grad, where(inputs[0] < 0, -grad, 0))


class Sigmoid(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return 1 / (1 + expr.apply("exp", 0 - x))

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * output * (1 - output)


class Tanh(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("tanh", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * (1 - output * output)


class Erf(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("erf", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * exp(-(inputs[0] * inputs[0])) * (2 / math.sqrt(math.pi))


class Softplus(Elementwise):
    """Computes log(1 + eˣ), in a form that neither overflows nor rounds a small result to zero."""

    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        small = expr.apply("exp", 0 - expr.apply("abs", x))
        series = small * (1 + small * (small * (1 / 3) - 0.5))
        return expr.select(x < 0, 0, x) + expr.select(
            small < 1e-2 ** (x.dtype.itemsize / 4), series, expr.apply("log", 1 + small)
        )

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * sigmoid(inputs[0])


def relu(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Relu(), x, name=name)


def abs(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Abs(), x, name=name)


def sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Sigmoid(), x, name=name)


def tanh(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Tanh(), x, name=name)


def erf(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Erf(), x, name=name)


def softplus(x: Tensor, name: str | None = None) -> Tensor:
    return apply(Softplus(), x, name=name)


def clip(x: Tensor, low: float, high: float) -> Tensor:
    """Keeps values between two bounds. No gradient flows at the bounds themselves."""
    return where(x <= low, low, where(x >= high, high, x))
