"""Defines the parameter, a trainable tensor that a layer owns."""

import math

import numpy as np
import numpy.typing as npt

from engine.core.variable import Initializer, Variable, filled, uniform
from engine.kernels.dtypes import FLOAT32, Shape


class Parameter(Variable):
    """A parameter with no `value` has no shape until `initialize` gives it one.

    A `name` replaces its path.
    """

    def __init__(
        self,
        value: npt.ArrayLike | None = None,
        *,
        name: str | None = None,
        initializer: Initializer | None = None,
        dtype: npt.DTypeLike = FLOAT32,
    ) -> None:
        super().__init__(None, dtype, initializer=initializer, name=name, trainable=True)
        if value is not None:
            self.initialize(np.shape(value), filled(np.array(value)))

    def reset(self, random: np.random.Generator) -> None:
        self.set_value((self.initializer or by_fan_in(self.shape))(self.shape, random))


def by_fan_in(weight_shape: Shape) -> uniform:
    """Returns PyTorch's default initializer for dense and convolution weights and their biases."""
    return uniform(1 / math.sqrt(math.prod(weight_shape[1:])))
