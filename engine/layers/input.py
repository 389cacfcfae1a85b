"""Defines the layers that take no input."""

from dataclasses import dataclass
from typing import Annotated, Literal

from engine.core.tensor import Tensor
from engine.core.variable import Variable, filled, normal
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers import parameter
from engine.layers.standard import StandardLayer


@dataclass(eq=False)
class Input(StandardLayer, family="Input"):
    """Marks where your data enters the network."""

    shape: Annotated[
        tuple[int, ...] | None,
        About(
            "One sample's shape, such as channels, height, width. Leave it out to take the data's.", minimum=1
        ),
    ] = None
    dtype: Annotated[Literal["float32", "int64"], About("Numbers are float32; token ids are int64.")] = (
        "float32"
    )

    min_inputs = 0
    max_inputs = 0

    def keeps_positions(self, shape: Shape) -> bool:
        return True

    def forward(self, x: Tensor) -> Tensor:
        return x


@dataclass(eq=False)
class Parameter(StandardLayer, family="Input"):
    """Gives a learnt tensor that is the same for every sample, such as a class token.

    It is saved as `weight`, and starts normal with a deviation of 0.02.
    """

    shape: Annotated[tuple[int, ...], About("Its shape.", minimum=1, example=(1, 64))]

    min_inputs = 0
    max_inputs = 0

    def declare(self) -> None:
        self.weight = parameter.Parameter(initializer=normal(0.02))

    def build(self) -> None:
        self.weight.initialize(self.shape)

    def forward(self) -> Tensor:
        return self.weight.reshape((1, *self.shape))


@dataclass(eq=False)
class Constant(StandardLayer, family="Input"):
    """Gives a tensor that is the same for every sample and is never trained, such as a mean to subtract.

    It is saved as `value`, so a checkpoint may give it any values.
    """

    shape: Annotated[tuple[int, ...], About("Its shape.", minimum=1, example=(1, 64))]
    fill: Annotated[float, About("Every value, until a checkpoint gives others.")] = 0.0

    min_inputs = 0
    max_inputs = 0

    def declare(self) -> None:
        self.value = Variable(None, initializer=filled(self.fill))
        self.register_persistent("value")

    def build(self) -> None:
        self.value.initialize(self.shape)

    def forward(self) -> Tensor:
        return self.value.reshape((1, *self.shape))
