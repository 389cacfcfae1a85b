"""Activation layers."""

from dataclasses import dataclass

from engine import ops
from engine.core.tensor import Tensor
from engine.layers.standard import StandardLayer


@dataclass(eq=False)
class ReLU(StandardLayer, family="Activation"):
    """Turns negative values into zero. The usual activation."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.relu(x)
