"""Defines the convolution layers."""

from dataclasses import dataclass
from typing import Annotated

from engine.core.tensor import Tensor
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.buffer import outputs_last
from engine.kernels.dtypes import Shape
from engine.layers.parameter import Parameter, by_fan_in
from engine.layers.spatial import Padding, Sizes, Spatial, along_channels
from engine.ops.convolution import convolution, transposed_convolution

Channels = Annotated[int, About("How many channels it gives.", minimum=1, example=32)]
KernelSize = Annotated[Sizes, About("The size of a filter.", minimum=1, per_axis=1, example=3)]
Dilation = Annotated[Sizes, About("The distance between a filter's taps.", minimum=1, per_axis=1)]
Groups = Annotated[int, About("Split the channels into this many separate convolutions.", minimum=1)]
Bias = Annotated[bool, About("Add a learnt offset to each output channel.")]


class Filters(Spatial):
    from_data = (("out_channels", "outputs"),)

    out_channels: int
    kernel_size: Sizes
    groups: int

    def channel_axes(self, in_channels: int) -> tuple[int, int]:
        """Returns the sizes of the weight's first two axes."""
        return self.out_channels, in_channels // self.groups

    def declare(self) -> None:
        if self.out_channels % self.groups:
            message = f"`groups` ({self.groups}) must divide `out_channels` ({self.out_channels})."
            raise ConfigError(message, key="groups")
        self.weight = Parameter()
        self.declare_bias()

    def build(self, shape: Shape) -> None:
        super().build(shape)
        if shape[0] % self.groups:
            raise ShapeError(f"a channel count that its {self.groups} groups divide", [shape], key="groups")
        weight_shape = (*self.channel_axes(shape[0]), *self.per_axis(self.kernel_size))
        self.weight.initialize(weight_shape, by_fan_in(weight_shape), outputs_last(len(weight_shape)))
        if bias := self.optional("bias"):
            bias.initialize((self.out_channels,), by_fan_in(weight_shape))

    def with_bias(self, y: Tensor) -> Tensor:
        bias = self.optional("bias")
        return y if bias is None else y + along_channels(bias, y)


@dataclass(eq=False)
class Conv(Filters):
    out_channels: Channels
    kernel_size: KernelSize
    stride: Annotated[Sizes, About("How far the filter moves at each step.", minimum=1, per_axis=1)] = 1
    padding: Annotated[
        Padding, About('Zeros added on each side. "same" keeps the size.', minimum=0, per_axis=1)
    ] = 0
    dilation: Dilation = 1
    groups: Groups = 1
    bias: Bias = True

    def forward(self, x: Tensor) -> Tensor:
        windows = self.windows(x.shape[2:], self.kernel_size, self.stride, self.dilation, self.padding)
        return self.with_bias(convolution(x, self.weight, windows, self.groups))


class Conv1d(Conv, family="Convolution"):
    """Slides learnt filters along a signal of channels × length."""

    dimensions = 1


class Conv2d(Conv, family="Convolution"):
    """Slides learnt filters over an image to find local patterns.

    (C, H, W) gives (out_channels, H', W'), and `weight` is (out_channels, C / groups, *kernel_size).
    """

    dimensions = 2


class Conv3d(Conv, family="Convolution"):
    """Slides learnt filters through a volume or a video."""

    dimensions = 3


@dataclass(eq=False)
class ConvTranspose(Filters):
    out_channels: Channels
    kernel_size: KernelSize
    stride: Annotated[Sizes, About("How many times larger the output is.", minimum=1, per_axis=1)] = 1
    padding: Annotated[
        Sizes, About("How much is cut from each side of the output.", minimum=0, per_axis=1)
    ] = 0
    output_padding: Annotated[
        Sizes, About("How much is added to the output's end.", minimum=0, per_axis=1)
    ] = 0
    groups: Groups = 1
    bias: Bias = True
    dilation: Dilation = 1

    def channel_axes(self, in_channels: int) -> tuple[int, int]:
        return in_channels, self.out_channels // self.groups

    def declare(self) -> None:
        settings = zip(*map(self.per_axis, (self.output_padding, self.stride, self.dilation)), strict=True)
        if any(extra >= max(stride, dilation) for extra, stride, dilation in settings):
            raise ConfigError(
                "`output_padding` must be less than `stride` or `dilation`.", key="output_padding"
            )
        super().declare()

    def forward(self, x: Tensor) -> Tensor:
        """Computes the gradient of the convolution that leads from the output's shape to the input's."""
        plain = self.windows(x.shape[2:], self.kernel_size, self.stride, self.dilation, self.padding)
        windows = tuple(
            w._replace(after=w.after - extra)
            for w, extra in zip(plain, self.per_axis(self.output_padding), strict=True)
        )
        sizes = tuple(
            (n - 1) * w.stride + w.span - w.before - w.after
            for w, n in zip(windows, x.shape[2:], strict=True)
        )
        if min(sizes) < 1:
            raise ShapeError("an input large enough to outlast its padding", [x.shape], key="padding")
        return self.with_bias(transposed_convolution(x, self.weight, windows, self.groups, sizes))


class ConvTranspose1d(ConvTranspose, family="Convolution"):
    """Lengthens a signal with learnt filters."""

    dimensions = 1


class ConvTranspose2d(ConvTranspose, family="Convolution"):
    """Enlarges an image with learnt filters.

    Each size n becomes (n - 1) · stride - 2 · padding + dilation · (kernel_size - 1) + output_padding + 1.
    """

    dimensions = 2


class ConvTranspose3d(ConvTranspose, family="Convolution"):
    """Enlarges a volume with learnt filters."""

    dimensions = 3
