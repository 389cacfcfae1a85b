"""Makes random changes to a batch of images or spectrograms, as part of the step's graph."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import ConfigError
from engine.fields import About, construct
from engine.kernels.dtypes import FLOAT32, INT32, Shape
from engine.ops.activation import clip
from engine.ops.random import random_by_row
from engine.train.box_grid import TARGET_FIELDS
from engine.train.settings import Settings
from engine.train.spectrogram_augmentation import masked, shifted, with_noise

ANGLES = 1024  # Kernels have no sine, so a rotation is drawn from a table of so many.
LUMINANCE = (0.299, 0.587, 0.114)

MIN_SEEN_SHARE = 0.25  # of a box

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
    scale: Tensor


@dataclass
class Augmentation(Settings):
    """Holds the settings of augmentation. What comes into view past an edge is the image, mirrored.

    Beside boxes it is blank, as a mirrored object would have no box.
    """

    flip: Annotated[
        Literal["horizontal", "vertical", "both"] | None, About("Mirrors half of the images.")
    ] = None
    crop: Annotated[
        float, About("Zooms in on a part that has at least this share of each side.", above=0, maximum=1)
    ] = 1.0
    shift: Annotated[
        float,
        About("Moves by up to this share of each side, or of a sound's window.", minimum=0, maximum=0.5),
    ] = 0.0
    rotation: Annotated[float, About("Turns by up to so many degrees.", minimum=0, maximum=180)] = 0.0
    colour: Annotated[
        float, About("Varies brightness, contrast and saturation by up to this share.", minimum=0, maximum=1)
    ] = 0.0
    cutout: Annotated[
        float, About("Blanks a patch that has this share of each side.", minimum=0, maximum=1)
    ] = 0.0
    scale: Annotated[float, About("Zooms in or out by up to this share.", minimum=0, maximum=0.75)] = 0.0
    time_mask: Annotated[
        float, About("Silences up to this share of a sound's window.", minimum=0, maximum=1)
    ] = 0.0
    band_mask: Annotated[
        float, About("Silences up to this share of a sound's bands.", minimum=0, maximum=1)
    ] = 0.0
    noise: Annotated[
        float, About("Adds noise to a sound, up to this share of its range of levels.", minimum=0, maximum=1)
    ] = 0.0

    has_kinds = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self._moves or self.colour or self.cutout or self.time_mask or self.band_mask or self.noise):
            raise ConfigError(
                "This augmentation changes nothing. Set `flip`, `crop`, `scale`, `shift`, `rotation`, "
                "`colour` or `cutout`, or for sound `time_mask`, `band_mask` or `noise`, or leave it out.",
                code="missing_key",
            )

    def spectrogram(self, batch: Tensor) -> Tensor:
        batch = shifted(batch, self.shift) if self.shift else batch
        batch = with_noise(batch, self.noise) if self.noise else batch
        batch = masked(batch, 1, self.band_mask) if self.band_mask else batch
        return masked(batch, 2, self.time_mask) if self.time_mask else batch

    @property
    def _moves(self) -> bool:
        return bool(self.flip or self.shift or self._falls_between_pixels)

    @property
    def _falls_between_pixels(self) -> bool:
        return bool(self.crop < 1 or self.rotation or self.scale)

    def image(self, batch: Tensor, levels: PixelScaling, draws: Draws, *, mirrors: bool = True) -> Tensor:
        size = batch.shape[2:]
        if self._moves:
            sample = _bilinear if self._falls_between_pixels else _nearest
            batch = sample(batch, *map(_mirrored, self._sources(*size, draws=draws), size))
        if self.colour:
            batch = self._recoloured(batch, levels, draws)
        if self._moves and not mirrors:
            for offset, side in zip(self._sources(*size, draws=draws), size, strict=True):
                batch = ops.where(_for_all_channels(ops.abs(offset) < side / 2), batch, 0)
        return self._with_hole(batch, draws) if self.cutout else batch

    def mask(self, batch: Tensor, draws: Draws) -> Tensor:
        if not self._moves:
            return batch
        size = batch.shape[1:]
        moved = _nearest(_for_all_channels(batch), *map(_mirrored, self._sources(*size, draws=draws), size))
        return moved.reshape(batch.shape)

    def boxes(self, batch: Tensor, *size: int, draws: Draws) -> Tensor:
        """Moves lists of boxes as their images move. One that is mostly out of view is left with no area."""
        if not self._moves:
            return batch
        height, width = size
        x0, y0, x1, y1, labels = ops.split(batch, [1] * TARGET_FIELDS, 2)
        # This undoes what `_sources` does, from its last step to its first.
        zoom, zero = self._zoom(draws), ops.constant(0, FLOAT32)
        top, left = self._placed(zero, zero, *size, draws=draws)
        y, x = ((y0 + y1 - 1) * (height / 2) - top) / zoom, ((x0 + x1 - 1) * (width / 2) - left) / zoom
        tall, wide = (y1 - y0) * height / zoom, (x1 - x0) * width / zoom
        if self.rotation:
            cos, sin = self._turn(draws)
            y, x = y * cos - x * sin, x * cos + y * sin
            # It is the ellipse in a box that turns. The box around its turned corners would be too loose.
            tall, wide = _length(tall * cos, wide * sin), _length(wide * cos, tall * sin)
        y, x = self._flipped(y, x, draws)
        y0, y1 = (clip((y + tall * half) / height + 0.5, 0, 1) for half in (-0.5, 0.5))
        x0, x1 = (clip((x + wide * half) / width + 0.5, 0, 1) for half in (-0.5, 0.5))
        is_seen = (y1 - y0) * (x1 - x0) * (height * width) > tall * wide * MIN_SEEN_SHARE
        return ops.concat([*(ops.where(is_seen, each, 0) for each in (x0, y0, x1, y1)), labels], 2)

    def _sources(self, *size: int, draws: Draws) -> tuple[Tensor, Tensor]:
        """Returns the row and the column that each pixel is taken from, as offsets from the centre."""
        y, x = self._flipped(*_from_centre(*size), draws)
        if self.rotation:
            cos, sin = self._turn(draws)
            y, x = y * cos + x * sin, x * cos - y * sin
        if self.crop < 1 or self.scale:
            y, x = y * self._zoom(draws), x * self._zoom(draws)
        return self._placed(y, x, *size, draws=draws)

    def _flipped(self, y: Tensor, x: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        if self.flip in ("horizontal", "both"):
            x = ops.where(draws.flip_x < 0.5, -x, x)
        if self.flip in ("vertical", "both"):
            y = ops.where(draws.flip_y < 0.5, -y, y)
        return y, x

    def _turn(self, draws: Draws) -> tuple[Tensor, Tensor]:
        """Returns the cosine and the sine of each row's angle."""
        angles, pick = np.radians(np.linspace(-1, 1, ANGLES) * self.rotation), draws.angle * ANGLES
        cos, sin = (
            ops.gather(ops.constant(table(angles), FLOAT32), pick.astype(INT32)) for table in (np.cos, np.sin)
        )
        return cos, sin

    def _zoom(self, draws: Draws) -> Tensor:
        """Returns the share of each side that is in view."""
        kept = 1 - draws.zoom * (1 - self.crop)
        return kept / (1 + (2 * draws.scale - 1) * self.scale) if self.scale else kept

    def _placed(self, y: Tensor, x: Tensor, *size: int, draws: Draws) -> tuple[Tensor, Tensor]:
        def along(offset: Tensor, side: int, crop: Tensor, shift: Tensor) -> Tensor:
            if self.crop < 1:
                offset = offset + (crop - 0.5) * (draws.zoom * (1 - self.crop)) * side
            if maximum := round(self.shift * side):
                offset = offset + (_floor(shift * (2 * maximum + 1)) - maximum)
            return offset

        return along(y, size[0], draws.crop_y, draws.shift_y), along(x, size[1], draws.crop_x, draws.shift_x)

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
    """Applies an augmentation to its inputs. All the images, masks and boxes of a row move alike."""

    settings: Augmentation
    images: Mapping[str, PixelScaling]  # by Input
    masks: Collection[str] = ()  # outputs whose target has a class for each pixel
    copies: Mapping[str, str] = field(default_factory=dict)  # outputs whose target is an Input
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # of images that an Input takes flattened
    channels_last: Collection[str] = ()  # Inputs that take height × width × channels
    boxes: Mapping[str, Shape] = field(default_factory=dict)  # their images' size, by output that has boxes
    sounds: Mapping[str, Shape] = field(default_factory=dict)  # bands and frames, by Input

    def __call__(self, inputs: Batch, targets: Batch) -> tuple[Batch, Batch]:
        rows = next(iter(inputs.values())).shape[0]
        draws = Draws(*(random_by_row((rows, 1, 1), name) for name in Draws._fields))
        inputs = inputs | {name: self._changed(name, inputs[name], draws) for name in self.images}
        for name, shape in self.sounds.items():
            changed = self.settings.spectrogram(inputs[name].reshape((rows, *shape)))
            inputs[name] = changed.reshape(inputs[name].shape)
        moved = {name: self.settings.mask(targets[name], draws) for name in self.masks}
        moved |= {
            name: self.settings.boxes(targets[name], *size, draws=draws) for name, size in self.boxes.items()
        }
        copied = {name: inputs[source].reshape(targets[name].shape) for name, source in self.copies.items()}
        return inputs, targets | moved | copied

    def _changed(self, name: str, batch: Tensor, draws: Draws) -> Tensor:
        change = partial(self.settings.image, levels=self.images[name], draws=draws, mirrors=not self.boxes)
        if name in self.channels_last:
            return change(batch.transpose((0, 3, 1, 2))).transpose((0, 2, 3, 1))
        images = batch.reshape((batch.shape[0], *self.shapes.get(name, batch.shape[1:])))
        return change(images).reshape(batch.shape)


def _from_centre(height: int, width: int) -> tuple[Tensor, Tensor]:
    y, x = (ops.arange(size).astype(FLOAT32) - (size - 1) / 2 for size in (height, width))
    return y.reshape((1, height, 1)), x.reshape((1, 1, width))


def _mirrored(offset: Tensor, size: int) -> Tensor:
    """Returns the pixel at an offset from the centre, where the image is mirrored past its edges."""
    last = size - 1
    return clip(last - ops.abs(last - ops.abs(offset + last / 2)), 0, last)


def _length(a: Tensor, b: Tensor) -> Tensor:
    return ops.sqrt(a * a + b * b)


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
