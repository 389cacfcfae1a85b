"""Normalisation layers."""

import math
from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.graph import get_default_graph
from engine.core.tensor import Tensor
from engine.core.variable import Variable, filled
from engine.fields import About
from engine.kernels.dtypes import INT64, Shape
from engine.layers.parameter import Parameter
from engine.layers.spatial import require_spatial
from engine.layers.standard import StandardLayer, require_rank
from engine.ops.normalization import standardize


@dataclass(eq=False)
class BatchNorm(StandardLayer):
    """A batch with one value per channel uses the running statistics, and leaves them alone."""

    eps: Annotated[float, About("Added to the variance, to keep clear of zero.", minimum=0)] = 1e-5
    momentum: Annotated[
        float | None,
        About(
            "The weight of each batch in the running statistics. Null weighs all equally.",
            minimum=0,
            maximum=1,
        ),
    ] = 0.1
    affine: Annotated[bool, About("Learn a scale and an offset for each channel.")] = True
    track_running_stats: Annotated[bool, About("Keep running statistics to use in prediction.")] = True

    def declare(self) -> None:
        if self.affine:
            self.weight, self.bias = Parameter(initializer=filled(1)), Parameter(initializer=filled(0))
        if self.track_running_stats:
            self.running_mean, self.running_var = Variable(None), Variable(None, initializer=filled(1))
            self.num_batches_tracked = Variable((), INT64)
            for name in ("running_mean", "running_var", "num_batches_tracked"):
                self.register_persistent(name)

    def build(self, shape: Shape) -> None:
        for name in ("weight", "bias", "running_mean", "running_var"):
            if variable := self.optional(name):
                variable.initialize(shape[:1])

    def values_per_statistic(self, rows: int) -> int | None:
        uses_batch = self.training or not self.track_running_stats
        return rows * math.prod(self.input_shape()[1:]) if uses_batch else None

    def forward(self, x: Tensor) -> Tensor:
        per_channel = (-1,) + (1,) * (x.ndim - 2)
        count = x.shape[0] * math.prod(x.shape[2:])
        updates = []
        if self.track_running_stats and (not self.training or count == 1):
            scale = 1 / ops.sqrt(self.running_var + self.eps)
            y = (x - self.running_mean.reshape(per_channel)) * scale.reshape(per_channel)
        else:
            y, mean, variance = standardize(x, (0, *range(2, x.ndim)), self.eps)
            if self.track_running_stats:
                updates = self._track(mean, variance * (count / (count - 1)))
        with get_default_graph().control_dependencies(updates):
            if not self.affine:
                return y * 1  # a node to carry the dependencies
            return y * self.weight.reshape(per_channel) + self.bias.reshape(per_channel)

    def _track(self, mean: Tensor, variance: Tensor) -> list[Tensor]:
        batches = ops.assign(self.num_batches_tracked, self.num_batches_tracked + 1)
        share = 1 / batches.astype(mean.dtype) if self.momentum is None else self.momentum
        return [
            ops.assign(running, running * (1 - share) + latest.reshape((-1,)) * share)
            for running, latest in ((self.running_mean, mean), (self.running_var, variance))
        ] + [batches]


@dataclass(eq=False)
class BatchNorm1d(BatchNorm, family="Normalization"):
    """Keeps each feature at a steady mean and spread, which speeds training up."""

    def build(self, shape: Shape) -> None:
        require_rank(shape, (1, 2), "a flat input, or one of channels × length")
        super().build(shape)


@dataclass(eq=False)
class BatchNorm2d(BatchNorm, family="Normalization"):
    """Keeps each channel of a picture at a steady mean and spread, which speeds training up."""

    def build(self, shape: Shape) -> None:
        require_spatial(shape, 2)
        super().build(shape)
