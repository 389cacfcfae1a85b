"""Holds what the layers over channels and spatial axes share."""

from typing import ClassVar, Literal

from engine.core.tensor import Tensor
from engine.kernels.dtypes import Shape
from engine.layers.standard import StandardLayer, require_rank
from engine.ops.windows import Window, Windows

Sizes = int | tuple[int, ...]
Padding = Sizes | Literal["same", "valid"]
AXES = {1: "channels × length", 2: "channels × height × width", 3: "channels × depth × height × width"}


class Spatial(StandardLayer):
    dimensions: ClassVar[int]

    def build(self, shape: Shape) -> None:
        require_rank(shape, (self.dimensions + 1,), f"an input of {AXES[self.dimensions]}")

    def per_axis(self, sizes: Padding) -> tuple[int, ...]:
        return (
            sizes if isinstance(sizes, tuple) else (0 if isinstance(sizes, str) else sizes,) * self.dimensions
        )

    def windows(
        self, lengths: Shape, size: Sizes, stride: Sizes, dilation: Sizes, padding: Padding
    ) -> Windows:
        """Returns a window for each axis. `same` keeps ceil(length / stride) positions, odd padding last."""
        windows = []
        for length, *settings in zip(
            lengths, *map(self.per_axis, (size, stride, dilation, padding, padding)), strict=True
        ):
            window = Window(*settings)
            if padding == "same":
                total = max(0, (length - 1) // window.stride * window.stride + window.span - length)
                window = window._replace(before=total // 2, after=total - total // 2)
            windows.append(window)
        return tuple(windows)


def along_channels(values: Tensor, like: Tensor) -> Tensor:
    """Returns one value for each channel, shaped to broadcast against a batch."""
    return values.reshape((-1,) + (1,) * (like.ndim - 2))
