"""Makes random changes to a batch of images, as part of the step's graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError
from engine.fields import About, construct
from engine.kernels.dtypes import FLOAT32, INT32, Shape
from engine.ops.activation import clip
from engine.ops.random import random_by_row
from engine.train.settings import Settings

ANGLES = 1024  # Kernels have no sine, so a rotation is drawn from a table of so many.
LUMINANCE = (0.299, 0.587, 0.114)

Batch = dict[str, Tensor]


class PixelScaling(NamedTuple):
    """Says how an image's levels from 0 to 1 were scaled, by channel or all alike."""

    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)


class Draws(NamedTuple):
    """Holds, for each row, random numbers from 0 up to 1, shaped (rows, 1, 1)."""

    flip_x: Tensor
    flip_y: Tensor
    zoom: Tensor
    crop_x: Tensor
    crop_y: Tensor
    shift_x: Tensor
    shift_y: Tensor
    angle: Tensor
    brightness: Tensor
    contrast: Tensor
    saturation: Tensor
    hole_x: Tensor
    hole_y: Tensor


@dataclass
class Augmentation(Settings):
    """Holds the settings of augmentation. What comes into view past an edge is the image, mirrored."""

    flip: Annotated[
        Literal["horizontal", "vertical", "both"] | None, About("Mirrors half of the images.")
    ] = None
    crop: Annotated[
        float, About("Zooms in on a part that has at least this share of each side.", above=0, maximum=1)
    ] = 1.0
    shift: Annotated[
        float, About("Moves by whole pixels, up to this share of each side.", minimum=0, maximum=0.5)
    ] = 0.0
    rotation: Annotated[float, About("Turns by up to so many degrees.", minimum=0, maximum=180)] = 0.0
    colour: Annotated[
        float, About("Varies brightness, contrast and saturation by up to this share.", minimum=0, maximum=1)
    ] = 0.0
    cutout: Annotated[
        float, About("Blanks a patch that has this share of each side.", minimum=0, maximum=1)
    ] = 0.0

    has_kinds = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self._moves or self.colour or self.cutout):
            raise ConfigError(
                "This augmentation changes nothing. Set `flip`, `crop`, `shift`, `rotation`, `colour` or "
                "`cutout`, or leave it out.",
                code="missing_key",
            )

    @property
    def _moves(self) -> bool:
        return bool(self.flip or self.shift or self._falls_between_pixels)

    @property
    def _falls_between_pixels(self) -> bool:
        return bool(self.crop < 1 or self.rotation)

    def image(self, batch: Tensor, levels: PixelScaling, draws: Draws) -> Tensor:
        if self._moves:
            sample = _bilinear if self._falls_between_pixels else _nearest
            batch = sample(batch, *self._sources(*batch.shape[2:], draws=draws))
        if self.colour:
            batch = self._recoloured(batch, levels, draws)
        return self._with_hole(batch, draws) if self.cutout else batch

    def mask(self, batch: Tensor, draws: Draws) -> Tensor:
        if not self._moves:
            return batch
        moved = _nearest(_for_all_channels(batch), *self._sources(*batch.shape[1:], draws=draws))
        return moved.reshape(batch.shape)

    def _sources(self, *size: int, draws: Draws) -> tuple[Tensor, Tensor]:
        """Returns the row and the column that each pixel is taken from."""
        height, width = size
        y, x = _from_centre(height, width)
        if self.flip in ("horizontal", "both"):
            x = ops.where(draws.flip_x < 0.5, -x, x)
        if self.flip in ("vertical", "both"):
            y = ops.where(draws.flip_y < 0.5, -y, y)
        if self.rotation:
            angles, pick = np.radians(np.linspace(-1, 1, ANGLES) * self.rotation), draws.angle * ANGLES
            cos, sin = (
                ops.gather(ops.constant(table(angles), FLOAT32), pick.astype(INT32))
                for table in (np.cos, np.sin)
            )
            y, x = y * cos + x * sin, x * cos - y * sin
        return (
            self._placed(y, height, draws.zoom, draws.crop_y, draws.shift_y),
            self._placed(x, width, draws.zoom, draws.crop_x, draws.shift_x),
        )

    def _placed(self, offset: Tensor, size: int, zoom: Tensor, crop: Tensor, shift: Tensor) -> Tensor:
        if self.crop < 1:
            lost = zoom * (1 - self.crop)
            offset = offset * (1 - lost) + (crop - 0.5) * lost * size
        if maximum := round(self.shift * size):
            offset = offset + (_floor(shift * (2 * maximum + 1)) - maximum)
        last = size - 1
        return clip(last - ops.abs(last - ops.abs(offset + last / 2)), 0, last)

    def _recoloured(self, batch: Tensor, levels: PixelScaling, draws: Draws) -> Tensor:
        brightness, contrast, saturation = (
            _for_all_channels(1 + (2 * draw - 1) * self.colour)
            for draw in (draws.brightness, draws.contrast, draws.saturation)
        )
        mean, std = (_by_channel(values) for values in levels)
        batch = (batch * std + mean) * brightness
        is_colour = batch.shape[1] == len(LUMINANCE)
        grey = ops.sum(batch * _by_channel(LUMINANCE), 1, keepdims=True) if is_colour else batch
        if is_colour:
            batch = grey + (batch - grey) * saturation
        middle = ops.mean(grey, (1, 2, 3), keepdims=True)
        return (middle + (batch - middle) * contrast - mean) / std

    def _with_hole(self, batch: Tensor, draws: Draws) -> Tensor:
        height, width = batch.shape[2:]
        y, x = _from_centre(height, width)
        in_rows = ops.abs(y - (draws.hole_y - 0.5) * height) < self.cutout * height / 2
        in_columns = ops.abs(x - (draws.hole_x - 0.5) * width) < self.cutout * width / 2
        return ops.where(
            _for_all_channels(in_rows), ops.where(_for_all_channels(in_columns), 0, batch), batch
        )


def make_augmentation(config: Mapping[str, Any]) -> Augmentation:
    return construct(Augmentation, config)


@dataclass(frozen=True)
class Augmenter:
    """Applies an augmentation to its inputs. All the images and masks of a row move alike."""

    settings: Augmentation
    images: Mapping[str, PixelScaling]  # by Input
    masks: Collection[str] = ()  # outputs whose target has a class for each pixel
    copies: Mapping[str, str] = field(default_factory=dict)  # outputs whose target is an Input
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # of images that an Input takes flattened
    channels_last: Collection[str] = ()  # Inputs that take height × width × channels

    def __call__(self, inputs: Batch, targets: Batch) -> tuple[Batch, Batch]:
        rows = next(iter(inputs.values())).shape[0]
        draws = Draws(*(random_by_row((rows, 1, 1), name) for name in Draws._fields))
        inputs = inputs | {name: self._changed(name, inputs[name], draws) for name in self.images}
        moved = {name: self.settings.mask(targets[name], draws) for name in self.masks}
        copied = {name: inputs[source].reshape(targets[name].shape) for name, source in self.copies.items()}
        return inputs, targets | moved | copied

    def _changed(self, name: str, batch: Tensor, draws: Draws) -> Tensor:
        if name in self.channels_last:
            changed = self.settings.image(batch.transpose((0, 3, 1, 2)), self.images[name], draws)
            return changed.transpose((0, 2, 3, 1))
        images = batch.reshape((batch.shape[0], *self.shapes.get(name, batch.shape[1:])))
        return self.settings.image(images, self.images[name], draws).reshape(batch.shape)


def _from_centre(height: int, width: int) -> tuple[Tensor, Tensor]:
    y, x = (ops.arange(size).astype(FLOAT32) - (size - 1) / 2 for size in (height, width))
    return y.reshape((1, height, 1)), x.reshape((1, 1, width))


def _for_all_channels(tensor: Tensor) -> Tensor:
    return tensor.reshape((tensor.shape[0], 1, *tensor.shape[1:]))


def _by_channel(values: Sequence[float]) -> Tensor:
    return ops.constant(np.reshape(values, (-1, 1, 1)), FLOAT32)


def _floor(positive: Tensor) -> Tensor:
    return positive.astype(INT32).astype(FLOAT32)


def _pixels(batch: Tensor, y: Tensor, x: Tensor) -> Tensor:
    rows, channels, height, width = batch.shape
    first = (ops.arange(rows * channels) * (height * width)).reshape((rows, channels, 1, 1))
    within = _for_all_channels(y.astype(INT32) * width + x.astype(INT32))
    return ops.gather(batch.reshape((batch.size,)), first + within.astype(first.dtype))


def _nearest(batch: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return _pixels(batch, y + 0.5, x + 0.5)


def _bilinear(batch: Tensor, y: Tensor, x: Tensor) -> Tensor:
    top, left = _floor(y), _floor(x)
    bottom, right = clip(top + 1, 0, batch.shape[2] - 1), clip(left + 1, 0, batch.shape[3] - 1)
    down, across = _for_all_channels(y - top), _for_all_channels(x - left)
    upper, lower = (
        _pixels(batch, row, left) * (1 - across) + _pixels(batch, row, right) * across
        for row in (top, bottom)
    )
    return upper * (1 - down) + lower * down
