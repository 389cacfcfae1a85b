"""Defines the layers that enlarge their input without learning anything."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.spatial import AXES, Sizes, Spatial
from engine.layers.standard import StandardLayer, require_rank
from engine.ops.tables import resample

RANKS = {"nearest": (2, 3, 4), "linear": (2,), "bilinear": (3,)}


@dataclass(eq=False)
class Upsample(StandardLayer, family="Resizing"):
    """Resizes an image or a signal, to a size or by a factor."""

    size: Annotated[Sizes | None, About("The size that it gives.", minimum=1)] = None
    scale_factor: Annotated[
        float | tuple[float, ...] | None,
        About("How many times larger it makes each axis.", above=0, example=2),
    ] = None
    mode: Annotated[
        Literal["nearest", "linear", "bilinear"],
        About("Repeat values, or blend neighbours along a signal or over an image."),
    ] = "nearest"
    align_corners: Annotated[bool | None, About("When blending, keep the corner values in the corners.")] = (
        None
    )

    def declare(self) -> None:
        if self.size is None and self.scale_factor is None:
            raise ConfigError(
                "Upsample needs a `scale_factor` or a `size`.", code="missing_key", key="scale_factor"
            )
        if self.size is not None and self.scale_factor is not None:
            raise ConfigError("Give `size` or `scale_factor`, not both.", key="scale_factor")
        if self.mode == "nearest" and self.align_corners is not None:
            raise ConfigError("`align_corners` is for the modes that blend.", key="align_corners")

    def build(self, shape: Shape) -> None:
        ranks = RANKS[self.mode]
        require_rank(shape, ranks, "an input of " + " or ".join(AXES[rank - 1] for rank in ranks[:2]))

    def forward(self, x: Tensor) -> Tensor:
        setting = self.scale_factor if self.size is None else self.size
        amounts = setting if isinstance(setting, tuple) else (setting or 1,) * (x.ndim - 2)
        if len(amounts) != x.ndim - 2:
            raise ShapeError(f"channels and {len(amounts)} spatial axes", [x.shape])
        for axis, amount in enumerate(amounts, 2):
            old = x.shape[axis]
            new, factor = (
                (math.floor(old * amount), amount) if self.size is None else (int(amount), amount / old)
            )
            if new < 1:
                raise ShapeError(
                    "an input that its factor leaves something of", [x.shape], key="scale_factor"
                )
            if self.mode == "nearest" and new == old * int(factor) and factor == int(factor):
                x = _repeat(x, axis, int(factor))
            elif new != old:
                mode = "nearest" if self.mode == "nearest" else "corners" if self.align_corners else "linear"
                x = resample(x, axis, new, mode, 1 / factor)
        return x


def _repeat(x: Tensor, axis: int, times: int) -> Tensor:
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    spread = ops.broadcast_to(x.reshape((*before, 1, *after)), (*before, times, *after))
    return spread.reshape((*before[:-1], before[-1] * times, *after))


@dataclass(eq=False)
class ZeroPad(Spatial):
    padding: Annotated[
        Sizes,
        About(
            "Zeros before and after, from the last axis back: left, right, top, bottom.",
            minimum=0,
            per_axis=2,
            example=1,
        ),
    ]

    def forward(self, x: Tensor) -> Tensor:
        amounts = self.padding if isinstance(self.padding, tuple) else (self.padding,) * 2 * self.dimensions
        return ops.pad(x, [(0, 0), (0, 0), *reversed(list(zip(amounts[::2], amounts[1::2], strict=True)))])


class ZeroPad1d(ZeroPad, family="Resizing"):
    """Adds zeros at a signal's ends. Padding only the start makes a convolution causal."""

    dimensions = 1


class ZeroPad2d(ZeroPad, family="Resizing"):
    """Adds a border of zeros around an image."""

    dimensions = 2


class ZeroPad3d(ZeroPad, family="Resizing"):
    """Adds a border of zeros around a volume."""

    dimensions = 3
