"""Defines the layers that do plain arithmetic on each value."""

from dataclasses import dataclass
from typing import Annotated, Literal

from engine import ops
from engine.core.dispatch import apply
from engine.core.tensor import Tensor
from engine.fields import About
from engine.layers.merge import Combination
from engine.layers.standard import PerPosition
from engine.ops import periodic


@dataclass(eq=False)
class Abs(PerPosition, family="Arithmetic"):
    """Drops each value's sign."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.abs(x)


@dataclass(eq=False)
class Exp(PerPosition, family="Arithmetic"):
    """Raises e to each value."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.exp(x)


@dataclass(eq=False)
class Log(PerPosition, family="Arithmetic"):
    """Takes the natural logarithm of each value."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.log(x)


@dataclass(eq=False)
class Sqrt(PerPosition, family="Arithmetic"):
    """Takes the square root of each value."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.sqrt(x)


@dataclass(eq=False)
class Erf(PerPosition, family="Arithmetic"):
    """Takes the error function of each value, an S-curve from -1 to 1."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.erf(x)


@dataclass(eq=False)
class Scale(PerPosition, family="Arithmetic"):
    """Multiplies each value by a fixed number."""

    factor: Annotated[float, About("The number.", example=2.0)]

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


@dataclass(eq=False)
class Shift(PerPosition, family="Arithmetic"):
    """Adds a fixed number to each value."""

    offset: Annotated[float, About("The number.", example=1.0)]

    def forward(self, x: Tensor) -> Tensor:
        return x + self.offset


@dataclass(eq=False)
class Power(PerPosition, family="Arithmetic"):
    """Raises each value to a fixed power."""

    exponent: Annotated[float, About("The power. -1 gives the reciprocal.", example=2.0)]

    def forward(self, x: Tensor) -> Tensor:
        # The usual powers are exact this way, and need no logarithm.
        if self.exponent in (2, 3):
            return x * x if self.exponent == 2 else x * x * x
        return 1 / x if self.exponent == -1 else x**self.exponent


@dataclass(eq=False)
class Clamp(PerPosition, family="Arithmetic"):
    """Keeps each value between two bounds."""

    min: Annotated[float | None, About("The least value that it gives. By default, there is none.")] = None
    max: Annotated[float | None, About("The greatest value that it gives. By default, there is none.")] = None

    def forward(self, x: Tensor) -> Tensor:
        x = x if self.min is None else ops.where(x < self.min, self.min, x)
        return x if self.max is None else ops.where(x > self.max, self.max, x)


@dataclass(eq=False)
class Cast(PerPosition, family="Arithmetic"):
    """Changes the type of each value. A float becomes an integer by losing its fraction."""

    dtype: Annotated[
        Literal["float32", "float64", "int32", "int64"], About("The new type.", example="float32")
    ]

    def forward(self, x: Tensor) -> Tensor:
        return x.astype(self.dtype)


@dataclass(eq=False)
class Sin(PerPosition, family="Arithmetic"):
    """Takes the sine of each value, which is an angle in radians."""

    def forward(self, x: Tensor) -> Tensor:
        return apply(periodic.Sin(), x)


@dataclass(eq=False)
class Cos(PerPosition, family="Arithmetic"):
    """Takes the cosine of each value, which is an angle in radians."""

    def forward(self, x: Tensor) -> Tensor:
        return apply(periodic.Cos(), x)


@dataclass(eq=False)
class Atan(PerPosition, family="Arithmetic"):
    """Gives the angle in radians whose tangent each value is."""

    def forward(self, x: Tensor) -> Tensor:
        return apply(periodic.Atan(), x)


@dataclass(eq=False)
class Floor(PerPosition, family="Arithmetic"):
    """Rounds each value down. No gradient passes."""

    def forward(self, x: Tensor) -> Tensor:
        return apply(periodic.Floor(), x)


@dataclass(eq=False)
class Round(PerPosition, family="Arithmetic"):
    """Rounds each value to the nearest whole number, and a half to the even one. No gradient passes."""

    def forward(self, x: Tensor) -> Tensor:
        return apply(periodic.Round(), x)


class Fmod(Combination, family="Arithmetic"):
    """Gives what is left of its first input after dividing by its second, with the sign of the first."""

    max_inputs = 2
    input_names = ("first", "second")

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return apply(periodic.Fmod(), first, second)


class Pow(Combination, family="Arithmetic"):
    """Raises its first input to its second, value by value. For one fixed exponent, there is Power."""

    max_inputs = 2
    input_names = ("base", "exponent")

    def forward(self, base: Tensor, exponent: Tensor) -> Tensor:
        return base**exponent
