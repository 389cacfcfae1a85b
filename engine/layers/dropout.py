"""Defines the layers that add randomness while training."""

from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.spatial import Spatial
from engine.layers.standard import PerPosition
from engine.ops.random import random_by_row, random_normal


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


@dataclass(eq=False)
class GaussianNoise(PerPosition, family="Regularization"):
    """Adds normal noise while training.

    With a second input, each value's noise is also scaled by exp(log variance / 2), which samples the code of
    a variational autoencoder. Validation and prediction add none, and so give the mean.
    """

    std: Annotated[float, About("The noise's standard deviation.", minimum=0)] = 1.0

    max_inputs = 2
    input_names = ("mean", "log_variance")

    def build(self, *shapes: Shape) -> None:
        if shapes[0] != shapes[-1]:
            raise ShapeError("a mean and a log variance of one shape", shapes)

    def forward(self, mean: Tensor, log_variance: Tensor | None = None) -> Tensor:
        if not self.training or self.std == 0:
            return mean
        noise = (random_normal(mean.shape) * self.std).astype(mean.dtype)
        return mean + (noise if log_variance is None else noise * ops.exp(log_variance * 0.5))
