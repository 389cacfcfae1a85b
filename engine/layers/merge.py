"""Layers that combine several inputs."""

import functools
import operator
from dataclasses import dataclass

from engine.core.tensor import Tensor
from engine.errors import ShapeError
from engine.kernels.dtypes import Shape
from engine.layers.standard import StandardLayer
from engine.ops.elementwise import broadcast_shapes


@dataclass(eq=False)
class Add(StandardLayer, family="Merge"):
    """Adds its inputs, as in a residual connection.

    They need equally many axes, and a size of 1 is repeated to fit the others.
    """

    min_inputs = 2
    max_inputs = None

    def build(self, *shapes: Shape) -> None:
        if len({len(shape) for shape in shapes}) > 1:
            raise ShapeError("inputs with equally many axes", shapes)
        broadcast_shapes(shapes)

    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.add, inputs)
