"""Defines the part of a task that says which number of a prediction an explanation is about."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from app.learning.samples import Samples
from app.learning.scaling import Floats
from engine.kernels.dtypes import Array

Inputs = Mapping[str, Array]

_STEP = 1e-3  # of an output, which has a deviation of about 1


class ExplainedOutput(NamedTuple):
    """Holds one sample, its encoded inputs, and which of the `output_names` is explained."""

    sample: Samples
    inputs: Inputs
    place: int


class Explainable(ABC):
    why_unexplained: ClassVar[str | None] = None
    """Says why the task's predictions get no explanation, if they get none."""
    why_no_heat_map: ClassVar[str | None] = None
    """Says why Grad-CAM does not apply, if it does not. `{column}` stands for the image's."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Returns the shape of one sample's output."""

    @property
    def output_names(self) -> Sequence[str]:
        """Returns the names of the outputs that can be explained."""
        return [f"output {place}" for place in range(self.shape[0])]

    def direction(self, place: int) -> Floats:
        """Returns the weights of one row of outputs that pick a logit or a value."""
        return np.eye(1, self.shape[0], place, np.float32)

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the explained number for variants of the sample, which have these outputs and inputs."""
        return np.asarray(outputs @ self.direction(focus.place)[0])

    def slope(self, focus: ExplainedOutput, outputs: Floats) -> Floats:
        """Returns the gradient of the explained number by the sample's own outputs."""
        direction = self.direction(focus.place).astype(np.float64)
        low, high = self.explained(focus, outputs + np.array([[-_STEP], [_STEP]]) * direction, focus.inputs)
        return np.asarray(direction * (high - low) / (2 * _STEP))

    def direct_fall(
        self, focus: ExplainedOutput, outputs: Floats, name: str, donors: Floats
    ) -> Floats | float:
        """Returns how far the number falls with the donors' values in an Input, if the outputs stay."""
        return 0.0

    def rebased(self, outputs: Floats, samples: Samples, donors: Samples, column: str) -> Floats:
        """Returns outputs that mean for `samples` what these do where `column` comes from `donors`."""
        return outputs
