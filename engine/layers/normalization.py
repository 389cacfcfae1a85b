"""Defines the normalisation layers."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from engine import ops
from engine.core.graph import get_default_graph
from engine.core.tensor import Tensor
from engine.core.variable import Variable, filled
from engine.errors import ShapeError, show_shape
from engine.fields import About
from engine.kernels.dtypes import INT64, Shape
from engine.layers.parameter import Parameter
from engine.layers.spatial import Sizes, Spatial, along_channels
from engine.layers.standard import StandardLayer, require_rank
from engine.ops.normalization import standardize
from engine.ops.pooling import sum_pool
from engine.ops.windows import Window

_MIN_SQUARED_LENGTH = 1e-24

Epsilon = Annotated[float, About("Added to the variance, to keep clear of zero.", minimum=0)]
Affine = Annotated[bool, About("Learn a scale and an offset for each channel.")]
Tracks = Annotated[bool, About("Keep running statistics to use in prediction.")]
Elementwise = Annotated[bool, About("Learn a scale for each value.")]
Trailing = Annotated[
    Sizes | None, About("The sizes of the last axes that it acts on. By default, the last one.", minimum=1)
]


class PerChannel(StandardLayer):
    affine: bool

    def declare(self) -> None:
        if self.affine:
            self.weight, self.bias = Parameter(initializer=filled(1)), Parameter(initializer=filled(0))

    def build_channels(self, shape: Shape) -> None:
        for name in ("weight", "bias", "running_mean", "running_var"):
            if variable := self.optional(name):
                variable.initialize(shape[:1])

    def scale_and_shift(self, y: Tensor) -> Tensor:
        if not self.affine:
            return y * 1  # a node all the same, to carry any control dependencies
        return y * along_channels(self.weight, y) + along_channels(self.bias, y)


@dataclass(eq=False)
class Tracking(PerChannel, Spatial):
    eps: Epsilon = 1e-5
    momentum: Annotated[
        float | None,
        About(
            "The weight of each batch in the running statistics. Null weighs all equally.",
            minimum=0,
            maximum=1,
        ),
    ] = 0.1
    affine: Affine = True
    track_running_stats: Tracks = True

    def declare(self) -> None:
        super().declare()
        if self.track_running_stats:
            self.running_mean, self.running_var = Variable(None), Variable(None, initializer=filled(1))
            self.num_batches_tracked = Variable((), INT64)
            for name in ("running_mean", "running_var", "num_batches_tracked"):
                self.register_persistent(name)

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.build_channels(shape)

    def normalize(self, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        """Normalises a batch. With only one value to go by, it uses the running statistics and keeps them."""
        count = math.prod(x.shape[axis] for axis in axes)
        updates: list[Tensor] = []
        if self.track_running_stats and (not self.training or count == 1):
            return self.by_running_statistics(x)
        y, mean, variance = standardize(x, axes, self.eps)
        if self.track_running_stats:
            share, updates = self.next_share()
            for running, latest in (
                (self.running_mean, mean),
                (self.running_var, variance * (count / (count - 1))),
            ):
                latest = (latest if 0 in axes else ops.mean(latest, 0)).reshape((-1,))
                updates.append(ops.assign(running, running * (1 - share) + latest * share))
        with get_default_graph().control_dependencies(updates):
            return self.scale_and_shift(y)

    def by_running_statistics(self, x: Tensor) -> Tensor:
        """Folds the deviation and the weight into one gain. A mean folded into the bias could cancel."""
        gain = (self.weight if self.affine else 1) / ops.sqrt(self.running_var + self.eps)
        y = (x - along_channels(self.running_mean, x)) * along_channels(gain, x)
        return y + along_channels(self.bias, x) if self.affine else y

    def next_share(self) -> tuple[Tensor | float, list[Tensor]]:
        """Returns this batch's weight in the running statistics, and the assignments that it depends on."""
        batches = ops.assign(self.num_batches_tracked, self.num_batches_tracked + 1)
        return 1 / batches.astype(self.running_mean.dtype) if self.momentum is None else self.momentum, [
            batches
        ]


class BatchNorm(Tracking):
    def values_per_statistic(self, rows: int) -> int | None:
        uses_batch = self.training or not self.track_running_stats
        return rows * math.prod(self.input_shape()[1:]) if uses_batch else None

    def forward(self, x: Tensor) -> Tensor:
        return self.normalize(x, (0, *range(2, x.ndim)))


class BatchNorm1d(BatchNorm, family="Normalization"):
    """Keeps each feature at a steady mean and spread, which speeds training up.

    A batch with one value for each channel uses the running statistics, and leaves them alone.
    """

    dimensions = 1

    def build(self, shape: Shape) -> None:
        require_rank(shape, (1, 2), "a flat input, or one of channels × length")
        self.build_channels(shape)


class BatchNorm2d(BatchNorm, family="Normalization"):
    """Keeps each channel of an image at a steady mean and spread, which speeds training up."""

    dimensions = 2


class BatchNorm3d(BatchNorm, family="Normalization"):
    """Keeps each channel of a volume at a steady mean and spread."""

    dimensions = 3


@dataclass(eq=False)
class InstanceNorm2d(Tracking, family="Normalization"):
    """Standardises each channel of each image on its own."""

    momentum: Annotated[
        float, About("The weight of each batch in the running statistics.", minimum=0, maximum=1)
    ] = 0.1
    affine: Affine = False
    track_running_stats: Tracks = False

    dimensions = 2

    def next_share(self) -> tuple[Tensor | float, list[Tensor]]:
        return self.momentum, []  # PyTorch counts no batches here

    def forward(self, x: Tensor) -> Tensor:
        if math.prod(x.shape[2:]) == 1:
            raise ShapeError("more than one position to take statistics of", [x.shape])
        return self.normalize(x, (2, 3))


@dataclass(eq=False)
class GroupNorm(PerChannel, family="Normalization"):
    """Standardises groups of channels within each sample, so it works at any batch size."""

    num_groups: Annotated[int, About("How many groups the channels fall into.", minimum=1, example=8)]
    eps: Epsilon = 1e-5
    affine: Affine = True

    def build(self, shape: Shape) -> None:
        if not shape or shape[0] % self.num_groups:
            raise ShapeError(
                f"a channel count that its {self.num_groups} groups divide", [shape], key="num_groups"
            )
        self.build_channels(shape)

    def forward(self, x: Tensor) -> Tensor:
        grouped = x.reshape((x.shape[0], self.num_groups, -1, *x.shape[2:]))
        return self.scale_and_shift(
            standardize(grouped, range(2, grouped.ndim), self.eps)[0].reshape(x.shape)
        )


class OverLastAxes(StandardLayer):
    normalized_shape: Sizes | None

    def sizes(self, shape: Shape) -> Shape:
        given = self.normalized_shape
        return shape[-1:] if given is None else given if isinstance(given, tuple) else (given,)

    def axes(self, x: Tensor) -> range:
        return range(x.ndim - len(self.sizes(x.shape)), x.ndim)

    def keeps_positions(self, shape: Shape) -> bool:
        return len(self.sizes(shape)) < len(shape)

    def build(self, shape: Shape) -> None:
        sizes = self.sizes(shape)
        if not sizes or shape[-len(sizes) :] != sizes:
            expected = (
                f"an input that ends in {show_shape(sizes)}" if sizes else "at least one axis to act on"
            )
            raise ShapeError(expected, [shape], key="normalized_shape")
        for name, start in (("weight", 1), ("bias", 0)):
            if variable := self.optional(name):
                variable.initialize(sizes, filled(start))

    def scale_and_shift(self, y: Tensor) -> Tensor:
        weight, bias = self.optional("weight"), self.optional("bias")
        y = y if weight is None else y * weight
        return y if bias is None else y + bias


@dataclass(eq=False)
class LayerNorm(OverLastAxes, family="Normalization"):
    """Standardises the features of each sample, or of each position in a sequence."""

    normalized_shape: Trailing = None
    eps: Epsilon = 1e-5
    elementwise_affine: Elementwise = True
    bias: Annotated[bool, About("Learn an offset with each scale.")] = True

    def declare(self) -> None:
        if self.elementwise_affine:
            self.weight = Parameter()
            self.declare_bias()

    def forward(self, x: Tensor) -> Tensor:
        return self.scale_and_shift(standardize(x, self.axes(x), self.eps)[0])


@dataclass(eq=False)
class RMSNorm(OverLastAxes, family="Normalization"):
    """Divides the features by their root mean square. It is a lighter LayerNorm."""

    normalized_shape: Trailing = None
    eps: Annotated[
        float | None, About("Added to the mean square. By default, float32's precision.", minimum=0)
    ] = None
    elementwise_affine: Elementwise = True

    def declare(self) -> None:
        if self.elementwise_affine:
            self.weight = Parameter()

    def forward(self, x: Tensor) -> Tensor:
        eps = float(np.finfo(np.float32).eps) if self.eps is None else self.eps
        return self.scale_and_shift(x * (1 / ops.sqrt(ops.mean(x * x, self.axes(x), keepdims=True) + eps)))


@dataclass(eq=False)
class LocalResponseNorm(StandardLayer, family="Normalization"):
    """Damps each value by those of its neighbouring channels, as AlexNet does.

    It gives x / (k + alpha · m) ^ beta, where m is the mean square over `size` channels.
    """

    size: Annotated[int, About("How many channels it looks at.", minimum=1, maximum=255, example=5)]
    alpha: Annotated[float, About("What their mean square is multiplied by.")] = 1e-4
    beta: Annotated[float, About("The power of the divisor.")] = 0.75
    k: Annotated[float, About("Added to the divisor before the power.")] = 1.0

    def build(self, shape: Shape) -> None:
        if len(shape) < 2:
            raise ShapeError("channels and at least one spatial axis", [shape])

    def forward(self, x: Tensor) -> Tensor:
        squares = (x * x).reshape((x.shape[0], 1, x.shape[1], -1))
        neighbours = Window(self.size, before=self.size // 2, after=(self.size - 1) // 2)
        sums = sum_pool(squares, (neighbours, Window(1))).reshape(x.shape)
        return x * (sums * (self.alpha / self.size) + self.k) ** -self.beta


def unit_length(x: Tensor) -> Tensor:
    """Returns the vectors along the last axis at a length of 1. One of zeros stays, as in PyTorch."""
    squares = ops.sum(x * x, x.ndim - 1, keepdims=True)
    return x / ops.sqrt(ops.where(squares > _MIN_SQUARED_LENGTH, squares, _MIN_SQUARED_LENGTH))


@dataclass(eq=False)
class Normalize(StandardLayer, family="Normalization"):
    """Scales each vector, along the last axis, to a length of 1."""

    def build(self, shape: Shape) -> None:
        if not shape:
            raise ShapeError("an input with at least one axis", [shape])

    def keeps_positions(self, shape: Shape) -> bool:
        return len(shape) > 1

    def forward(self, x: Tensor) -> Tensor:
        return unit_length(x)
