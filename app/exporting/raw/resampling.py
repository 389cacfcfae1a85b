"""Writes Pillow's resizing, to the byte. ONNX's own `Resize` has other filters, edges and rounding.

A size is an int64 with no axes, known only when the file runs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.exporting.raw.graph import RawGraph, integer
from app.exporting.raw.sizes import divided_up, real, size_of, sizes, up_to, whole
from app.learning.features.images import Interpolation
from engine.formats.onnx_export.builder import Operand

_WEIGHT_UNIT = 1 << 22  # Pillow's weights are whole multiples of its inverse.
_MEAN_UNIT = 1 << 24


class Taps(NamedTuple):
    """Says which pixels along one axis make each new one."""

    places: str
    """Holds new pixels × taps."""
    weights: str
    """Holds new pixels × 1 × taps, in int32."""


def _box(g: RawGraph, x: str) -> str:
    return g.cast(g.op("And", g.op("Greater", x, -0.5), g.op("LessOrEqual", x, 0.5)), np.float64)


def _bilinear(g: RawGraph, x: str) -> str:
    return g.op("Max", g.op("Sub", 1, g.op("Abs", x)), 0)


def _bicubic(g: RawGraph, x: str) -> str:
    x = g.op("Min", g.op("Abs", x), 2)

    def cubic(first: Operand, *others: float) -> str:
        for coefficient in others:
            first = g.op("Add", g.op("Mul", first, x), coefficient)
        return g.name_of(first)

    return g.op("Where", g.op("Less", x, 1), cubic(1.5, -2.5, 0, 1), cubic(-0.5, 2.5, -4, 2))


def _lanczos(g: RawGraph, x: str) -> str:
    near = g.op("Mul", g.op("Max", g.op("Abs", x), 1e-100), np.pi)
    sincs = (g.op("Div", g.op("Sin", angle), angle) for angle in (near, g.op("Div", near, 3)))
    return g.op("Mul", *sincs)


_FILTERS: dict[Interpolation, tuple[Callable[[RawGraph, str], str], float]] = {
    "box": (_box, 0.5),
    "bilinear": (_bilinear, 1),
    "bicubic": (_bicubic, 2),
    "lanczos": (_lanczos, 3),
}
"""Holds each filter with its reach."""


def taps(g: RawGraph, old: str, new: Operand, kept: str, interpolation: Interpolation) -> Taps:
    """Returns the taps that resize an axis, for the places that are `kept`. Any beyond it are black."""
    inside = g.op("Min", g.op("Max", kept, integer(0)), g.op("Sub", new, integer(1)))
    if interpolation == "nearest":
        places = g.as_column(g.op("Gather", nearest_places(g, old, new), inside))
        weights = g.name_of(1)
    else:
        places, weights = _filtered(g, old, new, g.as_column(inside), interpolation)
    weights = g.op("Where", g.as_column(g.op("Equal", inside, kept)), weights, 0)
    rounded = g.op("Add", g.op("Mul", weights, _WEIGHT_UNIT), g.op("Mul", g.op("Sign", weights), 0.5))
    return Taps(places, g.op("Unsqueeze", g.cast(rounded, np.int32), [1]))


def _filtered(
    g: RawGraph, old: str, new: Operand, kept: str, interpolation: Interpolation
) -> tuple[str, str]:
    weigh, reach = _FILTERS[interpolation]
    scale = _ratio(g, old, new)
    stretch = g.op("Max", scale, 1)
    support, centres = g.op("Mul", stretch, reach), g.op("Mul", g.op("Add", real(g, kept), 0.5), scale)
    first, stop = (whole(g, g.op("Add", g.op(side, centres, support), 0.5)) for side in ("Sub", "Add"))
    count = g.op("Add", whole(g, g.op("Mul", support, 2)), integer(1))
    places = g.op("Add", g.op("Max", first, integer(0)), up_to(g, count))
    offsets = g.op("Mul", g.op("Add", g.op("Sub", real(g, places), centres), 0.5), g.op("Div", 1, stretch))
    weights = g.op("Where", g.op("Less", places, g.op("Min", stop, old)), weigh(g, offsets), 0)
    shares = g.op("Div", weights, g.op("ReduceSum", weights, [1]))
    return g.op("Min", places, g.op("Sub", old, integer(1))), shares


def nearest_places(g: RawGraph, old: Operand, new: Operand) -> str:
    """Returns the old pixel of each new one. Pillow adds up its steps, which decides the ties."""
    shares = g.op("Where", g.op("Equal", up_to(g, new), integer(0)), 0.5, 1)
    return whole(g, g.op("CumSum", g.op("Mul", shares, _ratio(g, old, new)), integer(0)))


def resampled(g: RawGraph, levels: str, along: Taps) -> str:
    """Returns bytes of channels × a × b, resized along a."""
    gathered = g.cast(g.op("Gather", levels, along.places, axis=1), np.int32)
    sums = g.op("Squeeze", g.op("MatMul", along.weights, gathered), [2])
    rounded = divided(g, sums, _WEIGHT_UNIT)
    return g.cast(g.op("Clip", rounded, int32(0), int32(255)), np.uint8)


def reduced(g: RawGraph, levels: str, factor: str) -> str:
    """Returns the means of square blocks in bytes of channels × a × b. The last blocks may be smaller."""
    sums, counts = g.cast(levels, np.int32), []
    for axis in (2, 1):
        side = size_of(g, levels, axis)
        blocks = divided_up(g, side, factor)
        padding = sizes(g, integer(0), g.op("Sub", g.op("Mul", blocks, factor), side))
        shape = g.op(
            "Concat", [0] * axis, sizes(g, blocks, factor), g.op("Shape", sums, start=axis + 1), axis=0
        )
        sums = g.op("Reshape", g.op("Pad", sums, padding, None, [axis]), shape)
        sums = g.op("ReduceSum", sums, [axis + 1], keepdims=0)
        counts.append(g.op("Min", g.op("Range", side, integer(0), g.op("Neg", factor)), factor))
    areas = g.op("Mul", counts[0], g.as_column(counts[1]))
    raised = g.op("Add", whole(g, sums), g.op("Div", areas, integer(2)))
    means = g.op("Div", g.op("Mul", raised, g.op("Div", integer(_MEAN_UNIT), areas)), integer(_MEAN_UNIT))
    return g.cast(means, np.uint8)


def _ratio(g: RawGraph, old: Operand, new: Operand) -> str:
    return g.op("Div", real(g, old), real(g, new))


def divided(g: RawGraph, values: str, divisor: int) -> str:
    """Returns int32 values divided, with halves rounded up."""
    return g.op("Div", g.op("Add", values, int32(divisor // 2)), int32(divisor))


def int32(numbers: int | list[int]) -> np.ndarray:
    return np.array(numbers, np.int32)
