"""Pooling layers."""

from dataclasses import dataclass
from typing import Annotated, Literal

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.spatial import per_axis, require_spatial, windows_over
from engine.layers.standard import StandardLayer
from engine.ops.pooling import max_pool
from engine.ops.windows import Window

Pair = int | tuple[int, int]


@dataclass(eq=False)
class MaxPool2d(StandardLayer, family="Pooling"):
    """Shrinks a picture by keeping the greatest value in each window."""

    kernel_size: Annotated[Pair, About("The size of the window.", minimum=1, example=2)]
    stride: Annotated[
        Pair | None, About("How far the window moves. By default, its own size.", minimum=1)
    ] = None
    padding: Annotated[
        Pair | Literal["same", "valid"], About("How far the window may overhang each side.", minimum=0)
    ] = 0
    dilation: Annotated[Pair, About("The distance between the window's taps.", minimum=1)] = 1
    ceil_mode: Annotated[bool, About("Keep a last window that does not fit wholly.")] = False

    def declare(self) -> None:
        amounts = per_axis(0 if isinstance(self.padding, str) else self.padding, 2)
        if any(
            2 * amount > size for amount, size in zip(amounts, per_axis(self.kernel_size, 2), strict=True)
        ):
            message = f"`padding` ({self.padding}) may be at most half of `kernel_size` ({self.kernel_size})."
            raise ConfigError(message, key="padding")

    def build(self, shape: Shape) -> None:
        require_spatial(shape, 2)

    def forward(self, x: Tensor) -> Tensor:
        lengths = x.shape[2:]
        windows = windows_over(
            lengths, self.kernel_size, self.stride or self.kernel_size, self.dilation, self.padding
        )
        return max_pool(x, tuple(map(_rounded_up, windows, lengths)) if self.ceil_mode else windows)


def _rounded_up(window: Window, length: int) -> Window:
    """Pads the end for one more window, unless that one would start in the padding."""
    longer = window._replace(after=window.after + window.stride - 1)
    return longer if (longer.count(length) - 1) * window.stride < length + window.before else window


@dataclass(eq=False)
class GlobalAvgPool(StandardLayer, family="Pooling"):
    """Averages each channel over all its positions, leaving one value a channel."""

    def build(self, shape: Shape) -> None:
        if len(shape) < 2:
            raise ShapeError("channels and at least one spatial axis", [shape], "This input is flat already.")

    def forward(self, x: Tensor) -> Tensor:
        return ops.mean(x, range(2, x.ndim))
