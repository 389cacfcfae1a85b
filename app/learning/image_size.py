"""Chooses the size at which a network sees images."""

from dataclasses import replace

from app.data.dataset import Column
from app.errors import Refusal
from app.learning.features import ImageFeature
from app.learning.features.images import MAX_SIDE, WIDE_MARGIN, Resize
from app.learning.spec import Preprocess

MAX_KEPT_SIDE = 256
REDUCED_SIDE = 224
_SIDE_MULTIPLE = 16  # Networks halve their images several times.


def sized_image_feature(
    name: str,
    column: Column,
    declared: tuple[int, ...] | None,
    given: Preprocess,
    old: ImageFeature | None,
    *,
    whole: bool,
    multiple: int = 1,
) -> ImageFeature:
    """Returns a feature sized as asked, or else by the Input, the checkpoint or the images themselves.

    With `whole`, nothing is cropped away: masks or boxes are predicted for all of the image.
    """
    if whole and given.crop is not None:
        raise Refusal(
            f"Masks and boxes cover their whole image, so `{name}` cannot have a `crop`. Set `resize` alone."
        )
    channels, *size = old.shape if old else _reduced(*column.shape)
    if not old:
        size = fitted_size(tuple(size), max(size), multiple)
    channels_last = bool(old and old.channels_last and not declared)
    if declared and _is_image(declared):
        channels, *size = (1, *declared)[-3:]
    elif declared and len(declared) == 3 and _is_image(declared[::-1]):
        *size, channels = declared
        channels_last = True
    resize: Resize = old.resize if old and list(old.size) == size else "cover"
    if given.resize or given.crop:
        resize = _pair(given.resize) if isinstance(given.resize, list) else given.resize
        size = list(_pair(given.crop or given.resize or size))
    height, width = size
    interpolation = given.interpolation or (old.interpolation if old else "bilinear")
    feature = ImageFeature(
        column.name,
        channels,
        (height, width),
        (height, width) if whole else resize,
        interpolation,
        None,
        channels_last,
        decoding_margin=old.decoding_margin if old else WIDE_MARGIN,
        rounds_down=bool(old and old.rounds_down),
    )
    if feature.is_large(column):  # Every epoch decodes it again, so that is done at the least size.
        feature = replace(feature, decoding_margin=1)
    return replace(feature, scaling=old.scaling) if old and old.channels == channels else feature


def _is_image(shape: tuple[int, ...]) -> bool:
    return (len(shape) == 2 or (len(shape) == 3 and shape[0] in (1, 3))) and max(shape) <= MAX_SIDE


def _pair(sides: int | list[int]) -> tuple[int, int]:
    return (sides, sides) if isinstance(sides, int) else (sides[0], sides[1])


def _reduced(channels: int, *size: int) -> tuple[int, ...]:
    if max(size) <= MAX_KEPT_SIDE:
        return channels, *size
    return channels, *fitted_size(size, REDUCED_SIDE)


def fitted_size(size: tuple[int, ...], longest: int, multiple: int = _SIDE_MULTIPLE) -> list[int]:
    """Returns a size of about the same proportions, with no side over `longest`."""
    factor = min(1, longest / max(size))
    return [max(1, round(side * factor / multiple)) * multiple for side in size]
