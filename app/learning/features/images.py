"""Defines the feature of an image, which is brought to one size and then scaled by channel."""

import base64
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.data.dataset import Column, Rows
from app.data.images import file_of, image_at, is_jpeg, to_grey_or_rgb
from app.errors import Refusal
from app.learning.features.base import BaseFeature, ByteEncoding, CellSpec, squeezed
from app.learning.scaling import Floats, Scaling, check_channels, scaled, subsample, unscaled
from engine.backends.cores import core_count
from engine.errors import show_shape

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "box"]
Resize = int | tuple[int, int] | Literal["cover"] | None
"""Gives the short side, height and width, the least size that covers the crop, or no resizing."""

MAX_SIDE = 4096
WHITE = 255

MAX_RESIDENT_BYTES = 1 << 30
"""Limits a column's files and float32 values together, if all are to be encoded beforehand."""
JPEG_REDUCTIONS = (1, 2, 4, 8)
"""A JPEG can be decoded so many times smaller, which gives nearly the means of its blocks of pixels."""
WIDE_MARGIN = 6
"""With this `decoding_margin`, a JPEG gives nearly the pixels that the means of its blocks do."""

_SAMPLED_IMAGES = 256
_FULL_QUALITY_MARGIN = 3  # An image that is reduced to so many times the size needed resizes as if whole.
_MIN_REDUCED_SIDE = 512  # Smaller images resize quickly, and so give the very pixels of other libraries.


@dataclass(frozen=True)
class PartlyResizedColumn(Column):
    """Holds image files, some of which stand in for levels that were given at the model's size."""

    framed: Mapping[int, Floats] = field(default_factory=dict)
    """Holds by row the levels that were given, which are neither rounded, nor resized or cropped."""


@dataclass(frozen=True)
class ImageFeature(BaseFeature):
    channels: int
    size: tuple[int, int]
    """Gives the height and width that are cropped from the centre after resizing."""
    resize: Resize
    interpolation: Interpolation
    scaling: Scaling | None
    """Applies to levels that run from 0 to 1."""
    channels_last: bool = False
    """Tells whether the network takes height × width × channels, as those from TensorFlow do."""
    decoding_margin: int | None = _FULL_QUALITY_MARGIN
    """A JPEG is decoded at the least size that its format allows and that is this many times the model's.

    Other formats are reduced alike, except with 3. With None, all are decoded whole and then reduced, so only
    their pixels count. That is for pretrained networks, whose answers move with the last bit of each pixel.
    """
    kind: Literal["image"] = "image"
    rounds_down: bool = False
    """Tells whether the resized sides and the crop's offset round down, as in transformers."""

    options = ("mean", "std", "resize", "crop", "interpolation")
    is_grid = True
    is_image = True

    def __post_init__(self) -> None:
        check_channels(self.scaling, 1, self.channels)
        if self.channels not in (1, 3) or not all(0 < side <= MAX_SIDE for side in self._sides):
            raise ValueError("the image's size is out of range")
        if self.decoding_margin not in (None, 1, _FULL_QUALITY_MARGIN, WIDE_MARGIN):
            raise ValueError("the margin for decoding is out of range")

    def is_large(self, column: Column) -> bool:
        files = 0 if column.blob is None else column.blob.nbytes
        return files + len(column.values) * math.prod(self.shape) * 4 > MAX_RESIDENT_BYTES

    def normalized(self, column: Column, rows: Rows) -> Self:
        """Returns the feature with the scaling of these rows, or of a sample where all would take long."""
        if self._is_ready(column) and not self.is_large(column):
            return replace(self, scaling=Scaling.fit(column.values, rows, self.channels, WHITE))
        levels = self._levels(column, subsample(rows, _SAMPLED_IMAGES))
        return replace(self, scaling=Scaling.fit(levels, np.arange(len(levels)), self.channels, WHITE))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels, *self.size)

    @property
    def value_scaling(self) -> Scaling | None:
        return self.scaling

    @property
    def scaled_channels(self) -> int:
        return self.channels

    def with_scaling(self, scaling: Scaling) -> Self:
        return replace(self, scaling=scaling)

    @property
    def is_channels_last(self) -> bool:
        return self.channels_last

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (*self.size, self.channels) if self.channels_last else self.shape

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "image", shape=self.shape)

    def encode(self, column: Column, rows: Rows) -> Floats:
        values = scaled(self.scaling, self._levels(column, rows) / np.float32(WHITE))
        return _transposed(values, self.channels) if self.channels_last else values

    def byte_encoding(self, column: Column) -> ByteEncoding | None:
        if not (column.is_8_bit or (column.blob is None and column.values.dtype == np.uint8)):
            return None
        levels = np.tile(np.arange(WHITE + 1, dtype=np.float32), (1, self.channels))
        lookup = scaled(self.scaling, levels / np.float32(WHITE)).reshape(self.channels, -1)
        run = 1 if self.channels_last else math.prod(self.size)
        return ByteEncoding(partial(self._pixels, column), lookup, run)

    def _pixels(self, column: Column, rows: Rows) -> NDArray[np.uint8]:
        """Returns the rows' levels as bytes, and starts no threads."""
        if self._is_ready(column):
            levels = column.values[rows].reshape(len(rows), -1)
        else:
            self._check_images(column)
            levels = np.stack([self._framed(column, row) for row in rows.tolist()])
        return _transposed(levels, self.channels) if self.channels_last else levels

    def decoded(self, values: Floats) -> Floats:
        """Returns the levels that encoded rows stand for, with the channels first."""
        flat = values.reshape(len(values), math.prod(self.shape))
        flat = _transposed(flat, math.prod(self.size)) if self.channels_last else flat
        return (unscaled(self.scaling, flat) * WHITE).reshape(len(values), *self.shape)

    def restore(self, values: Floats) -> list[Any]:
        pixels = np.clip(self.decoded(values) + 0.5, 0, WHITE).astype(np.uint8)
        column = Column(self.column, "image", pixels)
        return [{"base64": as_png(image_at(column, row))} for row in range(len(values))]

    @property
    def min_reduced_side(self) -> int | None:
        """Returns the side down to which an image may be reduced before it is resized, if it may be."""
        if not self.resize:
            return None
        least = (self.decoding_margin or _FULL_QUALITY_MARGIN) * max(self._sides)
        if self.decoding_margin in (1, _FULL_QUALITY_MARGIN):
            return least
        return None if self.interpolation == "nearest" else max(least, _MIN_REDUCED_SIDE)

    @property
    def _sides(self) -> tuple[int, ...]:
        resized = self.resize if isinstance(self.resize, tuple) else (self.resize,)
        return (*self.size, *(side for side in resized if isinstance(side, int)))

    def _is_ready(self, column: Column) -> bool:
        """Returns whether its cells are pixels of the right size already."""
        keeps_size = column.type == "array" or self.resize in (None, "cover", self.size)
        return column.blob is None and squeezed(column.shape) == squeezed(self.shape) and keeps_size

    def _check_images(self, column: Column) -> None:
        self._require(column, "image", "array")
        if column.type == "array" and not self._is_ready(column):
            raise Refusal(
                f"The model needs images in `{column.name}`, or {show_shape(self.shape)} levels from 0 to "
                f"255, but here it is a {show_shape(column.shape)} array."
            )

    def _levels(self, column: Column, rows: Rows) -> Floats:
        self._check_images(column)
        if self._is_ready(column):
            return column.values[rows].reshape(len(rows), -1).astype(np.float32)
        with ThreadPoolExecutor(core_count()) as pool:
            return np.stack(list(pool.map(partial(self._framed, column), rows.tolist())), dtype=np.float32)

    def _framed(self, column: Column, row: int) -> NDArray[Any]:
        """Returns one image's flat levels, channels first: bytes, or floats where it is deeper."""
        if isinstance(column, PartlyResizedColumn) and row in column.framed:
            return column.framed[row].reshape(-1).astype(np.float32)
        image = self._opened(column, row)
        height, width = self.size
        resample = Image.Resampling[self.interpolation.upper()]
        resized_height, resized_width = self._resized(image.height, image.width)
        rounded = math.floor if self.rounds_down else round
        top, left = rounded((resized_height - height) / 2), rounded((resized_width - width) / 2)
        if max(resized_height, resized_width) > 4 * MAX_SIDE and self.resize:
            raise Refusal(
                f"The image in row {row} of `{column.name}` is too long for its width to be resized."
            )
        image = image.resize((resized_width, resized_height), resample)
        levels = np.asarray(image.crop((left, top, left + width, top + height)))
        return np.broadcast_to(np.moveaxis(np.atleast_3d(levels), 2, 0), self.shape).reshape(-1)

    def _opened(self, column: Column, row: int) -> Image.Image:
        """Returns an image with the model's channels, reduced as `decoding_margin` says."""
        least, margin = self.min_reduced_side, self.decoding_margin
        image = to_grey_or_rgb(image_at(column, row, least if margin else None), self.channels)
        if not least or margin == _FULL_QUALITY_MARGIN or (margin and is_jpeg(column, row)):
            return image
        return image.reduce(max(each for each in JPEG_REDUCTIONS if each <= max(1, min(image.size) // least)))

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if self.resize is None or isinstance(self.resize, tuple):
            return self.resize or (height, width)
        if self.resize == "cover" and self.rounds_down:
            exact = max(Fraction(self.size[0], height), Fraction(self.size[1], width))
            return math.floor(height * exact), math.floor(width * exact)
        if self.resize == "cover":
            factor = max(self.size[0] / height, self.size[1] / width)
            return round(height * factor), round(width * factor)
        short = min(height, width)  # The long side rounds down, as in torchvision.
        return self.resize * height // short, self.resize * width // short


def _transposed(flat: NDArray[Any], first: int) -> NDArray[Any]:
    """Returns flat rows with their two axes swapped, of which the first has this size."""
    return flat.reshape(len(flat), first, flat.shape[1] // first).swapaxes(1, 2).reshape(flat.shape)


def as_png(image: Image.Image) -> str:
    """Returns the image as a PNG file in base64."""
    return base64.b64encode(file_of(image)).decode()
