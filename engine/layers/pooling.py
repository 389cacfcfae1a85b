"""Defines the pooling layers."""

import math
from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.spatial import Padding, Sizes, Spatial
from engine.layers.standard import StandardLayer
from engine.ops.pooling import max_pool, sum_pool
from engine.ops.tables import resample
from engine.ops.windows import Window, Windows

CeilMode = Annotated[bool, About("Keep a last window that does not fit wholly.")]


@dataclass(eq=False)
class Pool(Spatial):
    kernel_size: Annotated[Sizes, About("The size of the window.", minimum=1, per_axis=1, example=2)]
    stride: Annotated[
        Sizes | None, About("How far the window moves. By default, its own size.", minimum=1, per_axis=1)
    ] = None
    padding: Annotated[
        Padding, About("How far the window may overhang each side.", minimum=0, per_axis=1)
    ] = 0

    def declare(self) -> None:
        pairs = zip(self.per_axis(self.padding), self.per_axis(self.kernel_size), strict=True)
        if any(2 * amount > size for amount, size in pairs):
            message = f"`padding` ({self.padding}) may be at most half of `kernel_size` ({self.kernel_size})."
            raise ConfigError(message, key="padding")

    def windows_over(self, x: Tensor, dilation: Sizes = 1, ceil_mode: bool = False) -> Windows:
        windows = self.windows(
            x.shape[2:], self.kernel_size, self.stride or self.kernel_size, dilation, self.padding
        )
        return tuple(map(_rounded_up, windows, x.shape[2:])) if ceil_mode else windows


def _rounded_up(window: Window, length: int) -> Window:
    """Pads the end for one more window, unless that one would start in the padding."""
    longer = window._replace(after=window.after + window.stride - 1)
    return longer if (longer.count(length) - 1) * window.stride < length + window.before else window


@dataclass(eq=False)
class MaxPool(Pool):
    dilation: Annotated[Sizes, About("The distance between the window's taps.", minimum=1, per_axis=1)] = 1
    ceil_mode: CeilMode = False

    def forward(self, x: Tensor) -> Tensor:
        windows = self.windows_over(x, self.dilation, self.ceil_mode)
        if any(-w.before % w.dilation >= length for w, length in zip(windows, x.shape[2:], strict=True)):
            advice = "Its taps fall on the padding alone. Use a smaller dilation."
            raise ShapeError("an input that its window does not step over", [x.shape], advice, key="dilation")
        return max_pool(x, windows)


class MaxPool1d(MaxPool, family="Pooling"):
    """Shortens a signal by keeping the greatest value in each window."""

    dimensions = 1


class MaxPool2d(MaxPool, family="Pooling"):
    """Shrinks an image by keeping the greatest value in each window."""

    dimensions = 2


class MaxPool3d(MaxPool, family="Pooling"):
    """Shrinks a volume by keeping the greatest value in each window."""

    dimensions = 3


@dataclass(eq=False)
class AvgPool(Pool):
    ceil_mode: CeilMode = False
    count_include_pad: Annotated[bool, About("Count the padding's zeros in the mean.")] = True

    def forward(self, x: Tensor) -> Tensor:
        windows = self.windows_over(x, ceil_mode=self.ceil_mode)
        sums = sum_pool(x, windows)
        if self.count_include_pad and not self.ceil_mode:
            return sums * (1 / math.prod(window.size for window in windows))
        lengths = x.shape[2:]
        if self.count_include_pad:
            # The padding counts, but not what a last window overhangs it by.
            plain = self.windows_over(x)
            lengths = tuple(w.before + length + w.after for w, length in zip(plain, lengths, strict=True))
            windows = tuple(
                w._replace(before=0, after=w.after - p.after) for w, p in zip(windows, plain, strict=True)
            )
        return sums / sum_pool(ops.zeros((1, 1, *lengths), x.dtype) + 1, windows)


class AvgPool1d(AvgPool, family="Pooling"):
    """Shortens a signal by averaging each window."""

    dimensions = 1


class AvgPool2d(AvgPool, family="Pooling"):
    """Shrinks an image by averaging each window."""

    dimensions = 2


class AvgPool3d(AvgPool, family="Pooling"):
    """Shrinks a volume by averaging each window."""

    dimensions = 3


@dataclass(eq=False)
class AdaptiveAvgPool(Spatial):
    output_size: Annotated[Sizes, About("The size that it gives.", minimum=1, per_axis=1, example=1)]

    def forward(self, x: Tensor) -> Tensor:
        pairs = list(zip(x.shape[2:], self.per_axis(self.output_size), strict=True))
        if all(old % new == 0 for old, new in pairs):
            windows = tuple(Window(old // new, old // new) for old, new in pairs)
            return sum_pool(x, windows) * (1 / math.prod(window.size for window in windows))
        for axis, (_, new) in enumerate(pairs, 2):
            x = resample(x, axis, new, "average")
        return x


class AdaptiveAvgPool1d(AdaptiveAvgPool, family="Pooling"):
    """Averages a signal of any length down to a length that you choose."""

    dimensions = 1


class AdaptiveAvgPool2d(AdaptiveAvgPool, family="Pooling"):
    """Averages an image of any size down to a size that you choose."""

    dimensions = 2


@dataclass(eq=False)
class GlobalAvgPool(StandardLayer, family="Pooling"):
    """Averages each channel over all its positions, leaving one value a channel."""

    def build(self, shape: Shape) -> None:
        if len(shape) < 2:
            raise ShapeError("channels and at least one spatial axis", [shape], "This input is flat already.")

    def forward(self, x: Tensor) -> Tensor:
        return ops.mean(x, range(2, x.ndim))
