"""Convolution layers."""

from dataclasses import dataclass
from typing import Annotated, Literal

from engine.core.tensor import Tensor
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.parameter import Parameter, by_fan_in
from engine.layers.spatial import per_axis, require_spatial, windows_over
from engine.layers.standard import StandardLayer
from engine.ops.convolution import convolution, outputs_last

Pair = int | tuple[int, int]


@dataclass(eq=False)
class Conv2d(StandardLayer, family="Convolution"):
    """Slides learnt filters over a picture to find local patterns.

    (C, H, W) gives (out_channels, H', W'), and `weight` is (out_channels, C / groups, *kernel_size).
    """

    out_channels: Annotated[int, About("How many filters it learns.", minimum=1, example=32)]
    kernel_size: Annotated[Pair, About("The size of a filter.", minimum=1, example=3)]
    stride: Annotated[Pair, About("How far the filter moves at each step.", minimum=1)] = 1
    padding: Annotated[
        Pair | Literal["same", "valid"], About('Zeros added on each side. "same" keeps the size.', minimum=0)
    ] = 0
    dilation: Annotated[Pair, About("The distance between a filter's taps.", minimum=1)] = 1
    groups: Annotated[int, About("Split the channels into this many separate convolutions.", minimum=1)] = 1
    bias: Annotated[bool, About("Add a learnt offset to each output channel.")] = True

    def declare(self) -> None:
        if self.out_channels % self.groups:
            message = f"`groups` ({self.groups}) must divide `out_channels` ({self.out_channels})."
            raise ConfigError(message, key="groups")
        self.weight = Parameter()
        self.declare_bias()

    def build(self, shape: Shape) -> None:
        require_spatial(shape, 2)
        if shape[0] % self.groups:
            raise ShapeError(f"a channel count that its {self.groups} groups divide", [shape])
        weight_shape = (self.out_channels, shape[0] // self.groups, *per_axis(self.kernel_size, 2))
        self.weight.initialize(weight_shape, by_fan_in(weight_shape), outputs_last(len(weight_shape)))
        if bias := self.optional("bias"):
            bias.initialize((self.out_channels,), by_fan_in(weight_shape))

    def forward(self, x: Tensor) -> Tensor:
        windows = windows_over(x.shape[2:], self.kernel_size, self.stride, self.dilation, self.padding)
        y = convolution(x, self.weight, windows, self.groups)
        bias = self.optional("bias")
        return y if bias is None else y + bias.reshape((-1, 1, 1))
