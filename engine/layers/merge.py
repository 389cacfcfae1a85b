"""Defines the layers that combine several inputs."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from engine import ops
from engine.core.elementwise import broadcast_shapes
from engine.core.tensor import Tensor
from engine.errors import ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.shape import AlongAxis
from engine.layers.standard import PerPosition, StandardLayer, batch_axis

_RELATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": ops.equal,
}


def _require_equal_ranks(shapes: tuple[Shape, ...]) -> None:
    if len({len(shape) for shape in shapes}) > 1:
        raise ShapeError("inputs with equally many axes", shapes)


@dataclass(eq=False)
class Combination(PerPosition):
    min_inputs = 2
    max_inputs: ClassVar[int | None] = None

    def build(self, *shapes: Shape) -> None:
        _require_equal_ranks(shapes)
        broadcast_shapes(shapes)


class Add(Combination, family="Merge"):
    """Adds its inputs, as in a residual connection.

    They need equally many axes, and a size of 1 is repeated to fit the others. So too for Subtract,
    Multiply, Divide, Maximum, Minimum, Compare and Where.
    """

    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.add, inputs)


class Subtract(Combination, family="Merge"):
    """Takes its second input from its first."""

    max_inputs = 2
    input_names = ("first", "second")

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first - second


class Multiply(Combination, family="Merge"):
    """Multiplies its inputs value by value, as in a gate."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.mul, inputs)


class Divide(Combination, family="Merge"):
    """Divides its first input by its second, value by value."""

    max_inputs = 2
    input_names = ("first", "second")

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return first / second


def _either(a: Tensor, b: Tensor, a_wins: Tensor, b_wins: Tensor) -> Tensor:
    """Returns whichever value wins. A tie shares the gradient evenly, and a NaN passes."""
    return ops.where(a_wins, a, ops.where(b_wins, b, a * 0.5 + b * 0.5))


class Maximum(Combination, family="Merge"):
    """Keeps the greatest of its inputs, value by value."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(lambda a, b: _either(a, b, a > b, a < b), inputs)


class Minimum(Combination, family="Merge"):
    """Keeps the least of its inputs, value by value."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(lambda a, b: _either(a, b, a < b, a > b), inputs)


@dataclass(eq=False)
class Compare(Combination, family="Merge"):
    """Gives 1 where its first input stands in a relation to its second, and 0 elsewhere, as float32."""

    relation: Annotated[
        Literal["greater", "greater_equal", "less", "less_equal", "equal", "not_equal"],
        About("What the first input has to be, beside the second."),
    ] = "greater"

    max_inputs = 2
    input_names = ("first", "second")

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if self.relation == "not_equal":
            return 1 - ops.equal(first, second).astype("float32")
        return _RELATIONS[self.relation](first, second).astype("float32")


class Where(Combination, family="Merge"):
    """Takes its second input where its first is not 0, and its third elsewhere."""

    min_inputs = 3
    max_inputs = 3
    input_names = ("condition", "chosen", "otherwise")

    def forward(self, condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
        return ops.where(ops.equal(condition, 0), otherwise, chosen)


@dataclass(eq=False)
class MatMul(StandardLayer, family="Merge"):
    """Multiplies its two inputs' last two axes as matrices: (..., M, K) and (..., K, N) give (..., M, N)."""

    min_inputs = 2
    max_inputs = 2
    input_names = ("first", "second")

    def build(self, *shapes: Shape) -> None:
        _require_equal_ranks(shapes)
        if len(shapes[0]) < 2 or shapes[0][-1] != shapes[1][-2]:
            raise ShapeError("matrices of M×K and K×N", shapes)
        broadcast_shapes([shape[:-2] for shape in shapes])

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return ops.matmul(first, second)


@dataclass(eq=False)
class Concat(AlongAxis, family="Merge"):
    """Joins its inputs end to end along one axis."""

    axis: Annotated[
        int, About("The axis that grows: 0 for an image's channels, -1 for a sequence's features.")
    ] = 0

    min_inputs = 2
    max_inputs = None

    def build(self, *shapes: Shape) -> None:
        _require_equal_ranks(shapes)

    def forward(self, *inputs: Tensor) -> Tensor:
        return ops.concat(inputs, batch_axis(self.axis, inputs[0].shape[1:]))
