"""Layers that rearrange a sample."""

from dataclasses import dataclass

from engine.core.tensor import Tensor
from engine.layers.standard import StandardLayer


@dataclass(eq=False)
class Flatten(StandardLayer, family="Shape"):
    """Lays all of a sample's values out in one row."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape((x.shape[0], -1))
