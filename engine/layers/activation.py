"""Defines the activation layers."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from engine import ops
from engine.core.tensor import Tensor
from engine.core.variable import filled
from engine.errors import ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.parameter import Parameter
from engine.layers.spatial import along_channels
from engine.layers.standard import PerPosition, StandardLayer, batch_axis
from engine.ops.activation import clip


@dataclass(eq=False)
class Activation(PerPosition):
    is_bounded = True


class ReLU(Activation, family="Activation"):
    """Turns negative values into zero. It is the usual activation."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.relu(x)


class ReLU6(Activation, family="Activation"):
    """Works as a ReLU, but stops rising at 6."""

    def forward(self, x: Tensor) -> Tensor:
        return clip(x, 0, 6)


@dataclass(eq=False)
class LeakyReLU(Activation, family="Activation"):
    """Works as a ReLU, but lets a little of each negative value through."""

    negative_slope: Annotated[float, About("What negative values are multiplied by.")] = 0.01

    is_bounded = False

    def forward(self, x: Tensor) -> Tensor:
        return ops.where(x > 0, x, x * self.negative_slope)


@dataclass(eq=False)
class PReLU(Activation, family="Activation"):
    """Works as a LeakyReLU, but learns its slope."""

    num_parameters: Annotated[int, About("1, or the number of channels for a slope each.", minimum=1)] = 1
    init: Annotated[float, About("The slope that it starts with.")] = 0.25

    is_bounded = False

    def declare(self) -> None:
        self.weight = Parameter(initializer=filled(self.init))

    def build(self, shape: Shape) -> None:
        if self.num_parameters not in (1, *shape[:1]):
            raise ShapeError(
                f"{self.num_parameters} channels, one for each slope", [shape], key="num_parameters"
            )
        self.weight.initialize((self.num_parameters,))

    def forward(self, x: Tensor) -> Tensor:
        return ops.where(x > 0, x, x * along_channels(self.weight, x))


def elu(x: Tensor, alpha: float) -> Tensor:
    # The branch that is not taken must not overflow, or its gradient would be a NaN.
    return ops.where(x > 0, x, (ops.exp(ops.where(x > 0, 0, x)) - 1) * alpha)


@dataclass(eq=False)
class ELU(Activation, family="Activation"):
    """Works as a ReLU, but eases negative values toward -alpha."""

    alpha: Annotated[float, About("How far below zero it reaches.")] = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return elu(x, self.alpha)


class SELU(Activation, family="Activation"):
    """Scales an ELU so that it keeps the mean and spread of its input."""

    def forward(self, x: Tensor) -> Tensor:
        return elu(x, 1.6732632423543772) * 1.0507009873554805


@dataclass(eq=False)
class CELU(Activation, family="Activation"):
    """Works as an ELU whose slope has no jump at zero, whatever its alpha."""

    alpha: Annotated[float, About("How far below zero it reaches.", above=0)] = 1.0

    def forward(self, x: Tensor) -> Tensor:
        return elu(x * (1 / self.alpha), 1) * self.alpha


@dataclass(eq=False)
class Threshold(Activation, family="Activation"):
    """Replaces each value that is not above a threshold."""

    threshold: Annotated[float, About("Values above this pass.", example=1.0)]
    value: Annotated[float, About("What the others become.", example=0.0)]

    def forward(self, x: Tensor) -> Tensor:
        return ops.where(x <= self.threshold, self.value, x)


def gelu(x: Tensor) -> Tensor:
    return x * (ops.erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


@dataclass(eq=False)
class GELU(Activation, family="Activation"):
    """Multiplies x by the normal distribution's share below x. This smooth ReLU is usual in transformers."""

    approximate: Annotated[
        Literal["none", "tanh"], About("Use the tanh formula that some models were trained with.")
    ] = "none"

    def forward(self, x: Tensor) -> Tensor:
        if self.approximate == "none":
            return gelu(x)
        return x * (ops.tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) * 0.5 + 0.5)


class SiLU(Activation, family="Activation"):
    """Computes x · sigmoid(x), a smooth ReLU that is also called swish."""

    def forward(self, x: Tensor) -> Tensor:
        return x * ops.sigmoid(x)


class Mish(Activation, family="Activation"):
    """Computes x · tanh(softplus(x)), a smooth ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        return x * ops.tanh(ops.softplus(x))


class Hardsigmoid(Activation, family="Activation"):
    """Approximates a sigmoid cheaply, by a straight line from 0 at -3 to 1 at 3."""

    def forward(self, x: Tensor) -> Tensor:
        return (clip(x, -3, 3) + 3) * (1 / 6)


class Hardswish(Hardsigmoid, family="Activation"):
    """Computes x · hardsigmoid(x), a cheap SiLU."""

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


@dataclass(eq=False)
class Softplus(Activation, family="Activation"):
    """Computes log(1 + exp(beta · x)) / beta, a smooth ReLU that is always positive."""

    beta: Annotated[float, About("How sharp its bend is.", above=0)] = 1.0
    threshold: Annotated[float, About("Where beta · x passes this, it gives x itself.")] = 20.0

    def forward(self, x: Tensor) -> Tensor:
        scaled = x * self.beta
        return ops.where(scaled > self.threshold, x, ops.softplus(scaled) * (1 / self.beta))


class Sigmoid(Activation, family="Activation"):
    """Squeezes each value between 0 and 1."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class Tanh(Activation, family="Activation"):
    """Squeezes each value between -1 and 1."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


class Softsign(Activation, family="Activation"):
    """Computes x / (1 + |x|), which nears its bounds more slowly than a Tanh."""

    def forward(self, x: Tensor) -> Tensor:
        return x / (ops.abs(x) + 1)


@dataclass(eq=False)
class Softmax(StandardLayer, family="Activation"):
    """Turns scores into shares that add up to 1. A model's last layer needs none: the loss applies it."""

    axis: Annotated[int, About("The axis whose values compete.")] = -1

    is_bounded = True

    def keeps_positions(self, shape: Shape) -> bool:
        return batch_axis(self.axis, shape) != 1

    def forward(self, x: Tensor) -> Tensor:
        return ops.softmax(x, batch_axis(self.axis, x.shape[1:]))


class LogSoftmax(Softmax, family="Activation"):
    """Takes the logarithm of a softmax, computed safely."""

    def forward(self, x: Tensor) -> Tensor:
        return ops.log_softmax(x, batch_axis(self.axis, x.shape[1:]))


class Identity(Activation, family="Activation"):
    """Passes its input on unchanged."""

    is_bounded = False

    def forward(self, x: Tensor) -> Tensor:
        return x
