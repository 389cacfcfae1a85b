"""Writes the feature of an image: its conversion to grey or RGB, its resizing, crop and scaling."""

from functools import partial

import numpy as np

from app.exporting.raw.control_flow import either, joined_parts
from app.exporting.raw.graph import RawGraph, integer
from app.exporting.raw.resampling import Taps, divided, int32, reduced, resampled, taps
from app.exporting.raw.rules import encodes
from app.exporting.raw.sizes import divided_up, real, size_of, sizes, whole
from app.learning.features.images import JPEG_REDUCTIONS, WHITE, ImageFeature
from engine.formats.onnx_export.builder import Operand

_MAX_CHANNELS = 4
_PIXELS_AT_ONCE = 1 << 18  # A strip at a time, so that a large photograph fits a browser's memory.
_GREY_WEIGHTS = [19595, 38470, 7471]  # Pillow's, for red, green and blue


@encodes("image")
def _image(g: RawGraph, feature: ImageFeature) -> str:
    levels = g.op("Div", g.cast(_framed(g, feature), np.float32), np.array(WHITE, np.float32))
    if scaling := feature.scaling:
        mean, std = np.array([scaling.mean, scaling.std], np.float32).reshape(2, -1, 1, 1)
        levels = g.op("Div", g.op("Sub", levels, mean), std)
    if feature.channels_last:
        levels = g.op("Transpose", levels, perm=[1, 2, 0])
    return g.op("Reshape", levels, [1, -1])


def image_sides(g: RawGraph, column: str) -> tuple[str, str] | None:
    """Returns the height and width of the image that is given in a column, or None if it holds arrays."""
    port = g.inputs[column]
    return (size_of(g, port.value, 0), size_of(g, port.value, 1)) if port.about["kind"] == "image" else None


def _read(g: RawGraph, feature: ImageFeature) -> str:
    shape = [f"{feature.column} {axis}" for axis in ("height", "width", "channels")]
    pixels = g.input(feature.column, np.uint8, shape, kind="image")
    is_empty = g.op("Equal", g.op("Size", pixels), integer(0))
    is_wrong = g.op("Or", is_empty, g.op("Greater", size_of(g, pixels, 2), integer(_MAX_CHANNELS)))
    message = f"`{feature.column}` must be height x width x channels, with 1 to {_MAX_CHANNELS} channels."
    return g.op("Reshape", pixels, g.failing_if(is_wrong, message, g.op("Shape", pixels)))


def _framed(g: RawGraph, feature: ImageFeature) -> str:
    """Returns bytes of the feature's shape."""
    pixels = _read(g, feature)
    height, width = size_of(g, pixels, 0), size_of(g, pixels, 1)
    factor = _reduction(g, feature, g.op("Min", height, width))
    old = [divided_up(g, side, factor) if factor else side for side in (height, width)]
    new = _resized(g, feature, *old)
    along = [
        taps(g, before, after, _kept(g, feature, after, count), feature.interpolation)
        for before, after, count in zip(old, new, feature.size, strict=True)
    ]
    # Pillow rounds after each axis, and starts with the height where that shrinks far more than the width.
    lost_rows, lost_columns = (g.op("Sub", *pair) for pair in zip(old, new, strict=True))
    is_tall = g.op("Greater", lost_rows, g.op("Max", g.op("Mul", lost_columns, integer(2)), integer(0)))
    resize = partial(_resized_by_strips, g, feature, pixels, factor, along)
    levels = either(g, is_tall, partial(resize, first=0), partial(resize, first=1), np.uint8)
    return g.op("Reshape", levels, [*feature.shape])


def _resized_by_strips(
    g: RawGraph, feature: ImageFeature, pixels: str, factor: str | None, along: list[Taps], first: int
) -> str:
    """Returns the image converted, reduced by any `factor`, and resized, along the axis `first` first."""
    second, block = 1 - first, integer(max(JPEG_REDUCTIONS))
    blocks = divided_up(g, integer(_PIXELS_AT_ONCE), g.op("Mul", size_of(g, pixels, first), block))
    step = g.op("Mul", blocks, block)

    def shortened(number: str) -> str:
        start = g.op("Mul", number, step)
        strip = g.op("Slice", pixels, sizes(g, start), sizes(g, g.op("Add", start, step)), [second])
        levels = _converted(g, g.op("Transpose", strip, perm=[2, first, second]), feature.channels)
        levels = resampled(g, reduced(g, levels, factor) if factor else levels, along[first])
        return g.op("Transpose", levels, perm=[0, 2, 1])

    empty = np.zeros((feature.channels, 0, feature.size[first]), np.uint8)
    strips = joined_parts(g, divided_up(g, size_of(g, pixels, second), step), shortened, empty, axis=1)
    levels = resampled(g, strips, along[second])
    return levels if first else g.op("Transpose", levels, perm=[0, 2, 1])


def _converted(g: RawGraph, planes: str, channels: int) -> str:
    """Returns bytes of grey or RGB on white, given those with or without alpha. The channels come first."""
    given = size_of(g, planes, 0)
    is_grey, has_alpha = (
        g.op("Less", given, integer(3)),
        g.op("Equal", g.op("Mod", given, integer(2)), integer(0)),
    )
    colours = g.op("Gather", planes, g.op("Where", is_grey, [0, 0, 0], [0, 1, 2]))

    def on_white() -> str:
        alpha = g.cast(g.op("Gather", planes, [-1]), np.int32)
        ink = g.op("Mul", g.op("Sub", int32(WHITE), g.cast(colours, np.int32)), alpha)
        return g.cast(g.op("Sub", int32(WHITE), divided(g, ink, WHITE)), np.uint8)

    opaque = either(g, has_alpha, on_white, lambda: colours, np.uint8)
    if channels == 3:
        return opaque
    weighted = g.op("Mul", g.cast(opaque, np.int32), int32(_GREY_WEIGHTS).reshape(-1, 1, 1))
    return g.cast(divided(g, g.op("ReduceSum", weighted, [0]), sum(_GREY_WEIGHTS)), np.uint8)


def _reduction(g: RawGraph, feature: ImageFeature, short_side: str) -> str | None:
    """Returns how many times smaller the server makes an image before resizing, if it ever does."""
    if (least := feature.min_reduced_side) is None:
        return None
    fits = g.op("GreaterOrEqual", short_side, [least * each for each in JPEG_REDUCTIONS])
    return g.op("ReduceMax", g.op("Where", fits, [*JPEG_REDUCTIONS], [1]), keepdims=0)


def _resized(g: RawGraph, feature: ImageFeature, height: str, width: str) -> list[Operand]:
    sides, resize = (height, width), feature.resize
    if resize is None:
        return [*sides]
    if isinstance(resize, tuple):
        return [*map(integer, resize)]

    def rounded_down(new: int, old: str) -> list[Operand]:
        return [g.op("Div", g.op("Mul", side, integer(new)), old) for side in sides]

    if resize != "cover":
        return rounded_down(resize, g.op("Min", height, width))
    if feature.rounds_down:
        return [g.op("Max", *pair) for pair in zip(*map(rounded_down, feature.size, sides), strict=True)]
    factor = g.op(
        "Max", *(g.op("Div", new, real(g, old)) for new, old in zip(feature.size, sides, strict=True))
    )
    return [whole(g, g.op("Round", g.op("Mul", real(g, side), factor))) for side in sides]


def _kept(g: RawGraph, feature: ImageFeature, side: Operand, count: int) -> str:
    """Returns the places along a resized side that the crop keeps."""
    margin = g.op("Div", g.cast(g.op("Sub", side, integer(count)), np.float32), np.array(2, np.float32))
    return g.op("Add", whole(g, g.op("Floor" if feature.rounds_down else "Round", margin)), [*range(count)])
