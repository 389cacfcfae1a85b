"""Defines the ops for angles, rounding and remainders."""

from collections.abc import Sequence

from engine.core.dispatch import apply
from engine.core.elementwise import Elementwise
from engine.core.tensor import Tensor
from engine.kernels import expr
from engine.kernels.expr import Expr


class Sin(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("sin", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * apply(Cos(), inputs[0])


class Cos(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("cos", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return -grad * apply(Sin(), inputs[0])


class Atan(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("atan", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad / (inputs[0] * inputs[0] + 1)


class Floor(Elementwise):
    kinds = "f"

    def formula(self, x: Expr) -> Expr:
        return expr.apply("floor", x)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> None:
        return None


class Round(Floor):
    """Rounds to the nearest whole number. A half goes to the even neighbour."""

    def formula(self, x: Expr) -> Expr:
        return expr.apply("rint", x)


class Fmod(Elementwise):
    kinds = "f"

    def formula(self, a: Expr, b: Expr) -> Expr:
        return expr.apply("fmod", a, b)

    def partial(self, which: int, grad: Tensor, inputs: Sequence[Tensor], output: Tensor) -> Tensor:
        return grad * apply(Round(), (output - inputs[0]) / inputs[1]) if which else grad
