"""Plain arithmetic on each value."""

from dataclasses import dataclass
from typing import Annotated, Literal

from engine import ops
from engine.core.tensor import Tensor
from engine.fields import About
from engine.layers.standard import PerPosition


@dataclass(eq=False)
class Abs(PerPosition, family="Arithmetic"):
    """Drops each value's sign."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.abs(x)


@dataclass(eq=False)
class Scale(PerPosition, family="Arithmetic"):
    """Multiplies each value by a fixed number."""

    factor: Annotated[float, About("The number.", example=2.0)]

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


@dataclass(eq=False)
class Cast(PerPosition, family="Arithmetic"):
    """Changes the type of each value. A float becomes an integer by losing its fraction."""

    dtype: Annotated[
        Literal["float32", "float64", "int32", "int64"], About("The new type.", example="float32")
    ]

    def forward(self, x: Tensor) -> Tensor:
        return x.astype(self.dtype)
