"""Defines the dropout layers."""

from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.spatial import Spatial
from engine.layers.standard import PerPosition
from engine.ops.random import random_by_row


def drop(x: Tensor, p: float, training: bool, choices: Shape | None = None, rows_axis: int = 0) -> Tensor:
    """Applies dropout in training. `choices` is the shape of the random draw, where that is broadcast."""
    if not training or p == 0:
        return x
    draws = random_by_row(choices or x.shape, axis=rows_axis)
    return ops.where(draws < p, 0, x * (1 / (1 - p) if p < 1 else 0.0))


@dataclass(eq=False)
class Dropout(PerPosition, family="Regularization"):
    """Zeroes random values while training, against overfitting.

    The others are scaled by 1 / (1 - p), so prediction needs no correction.
    """

    p: Annotated[float, About("The chance that a value is zeroed.", minimum=0, maximum=1)] = 0.5

    def forward(self, x: Tensor) -> Tensor:
        return drop(x, self.p, self.training)


@dataclass(eq=False)
class Dropout2d(Spatial, family="Regularization"):
    """Zeroes whole channels of an image while training."""

    p: Annotated[float, About("The chance that a channel is zeroed.", minimum=0, maximum=1)] = 0.5

    dimensions = 2

    def forward(self, x: Tensor) -> Tensor:
        return drop(x, self.p, self.training, (*x.shape[:2], 1, 1))
