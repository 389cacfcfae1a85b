"""Dropout layers."""

from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.fields import About
from engine.layers.standard import StandardLayer


@dataclass(eq=False)
class Dropout(StandardLayer, family="Regularization"):
    """Zeroes random values while training, against overfitting.

    The others are scaled by 1 / (1 - p), so prediction needs no correction.
    """

    p: Annotated[float, About("The chance that a value is zeroed.", minimum=0, maximum=1)] = 0.5

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        return ops.where(ops.random_uniform(x.shape) < self.p, 0, x * scale)
