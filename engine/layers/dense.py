"""Defines the fully connected layer."""

from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.layer import MaskUse
from engine.layers.parameter import Parameter, by_fan_in
from engine.layers.standard import PerPosition

OUTPUTS_LAST = (1, 0)  # the forward pass then reads whole vectors of a weight


@dataclass(eq=False)
class Linear(PerPosition, family="Dense"):
    """Connects every input value to every output value.

    `y = x · weightᵀ + bias` over the last axis: (..., in) gives (..., out_features).
    """

    out_features: Annotated[int, About("How many values it gives.", minimum=1, example=128)]
    bias: Annotated[bool, About("Add a learnt offset to each output.")] = True

    from_data = (("out_features", "outputs"),)

    def declare(self) -> None:
        self.weight = Parameter()
        self.declare_bias()

    def build(self, shape: Shape) -> None:
        if not shape:
            raise ShapeError("at least one axis of features", [shape], "Insert a Flatten before it.")
        initializer = by_fan_in((self.out_features, shape[-1]))
        self.weight.initialize((self.out_features, shape[-1]), initializer, OUTPUTS_LAST)
        if bias := self.optional("bias"):
            bias.initialize((self.out_features,), initializer)

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "carries" if inputs[0].ndim > 2 else "drops"  # With no features, the last axis is the length.

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.optional("bias"))
