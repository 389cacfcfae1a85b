"""What the layers that slide a window share."""

from typing import Literal

from engine.kernels.dtypes import Shape
from engine.layers.standard import require_rank
from engine.ops.windows import Window, Windows

Sizes = int | tuple[int, ...]
Padding = Sizes | Literal["same", "valid"]
AXES = {1: "channels × length", 2: "channels × height × width", 3: "channels × depth × height × width"}


def require_spatial(shape: Shape, dimensions: int) -> None:
    require_rank(shape, (dimensions + 1,), f"an input of {AXES[dimensions]}")


def per_axis(sizes: Sizes, dimensions: int) -> tuple[int, ...]:
    return (sizes,) * dimensions if isinstance(sizes, int) else sizes


def windows_over(lengths: Shape, size: Sizes, stride: Sizes, dilation: Sizes, padding: Padding) -> Windows:
    """`same` keeps ceil(length / stride) positions, with any odd padding at the end."""
    settings = [per_axis(setting, len(lengths)) for setting in (size, stride, dilation)]
    amounts = per_axis(0 if isinstance(padding, str) else padding, len(lengths))
    windows = []
    for length, amount, *setting in zip(lengths, amounts, *settings, strict=True):
        window = Window(*setting)._replace(before=amount, after=amount)
        if padding == "same":
            total = max(0, (length - 1) // window.stride * window.stride + window.span - length)
            window = window._replace(before=total // 2, after=total - total // 2)
        windows.append(window)
    return tuple(windows)
