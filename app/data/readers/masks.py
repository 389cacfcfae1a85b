"""Finds a mask's classes, and tells them from the shades that smoothing leaves along edges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from app.data.images import (
    MAX_LEVEL,
    VOID_LEVEL,
    check_pixels,
    file_of,
    mask_image,
    mask_keys,
    open_image,
    palette_keys,
)
from app.data.readers.entries import Entry
from app.errors import Refusal

MAX_RINGING = 40
"""JPEG moves the levels beside an edge by up to this much."""

_MIN_SOLID_SHARE = 0.1
_MAX_CLASS_NUMBER = 34
_MIN_TWO_TONE_SHARE = 0.9


class Levels(NamedTuple):
    """Records what one mask holds, as `mask_keys` reads it."""

    keys: tuple[int, ...] = ()
    palette: tuple[int, ...] = ()
    """Holds the colour of each index, if the keys are a palette's indices or bits."""

    @property
    def colours(self) -> tuple[int, ...]:
        if not self.palette:
            return self.keys
        return tuple(self.palette[key] if key < len(self.palette) else 0 for key in self.keys)


def is_two_tone(image: Image.Image) -> bool:
    """Returns whether an image is black and white but for JPEG's ringing and thin shaded edges."""
    levels = np.asarray(image.convert("RGB"))
    is_between = (levels.max(axis=2) > MAX_RINGING) & (levels.min(axis=2) < 255 - MAX_RINGING)
    # A third class, however small, fills squares that an edge does not.
    rows = is_between[:-3] & is_between[1:-2] & is_between[2:-1] & is_between[3:]
    fills = (rows[:, :-3] & rows[:, 1:-2] & rows[:, 2:-1] & rows[:, 3:]).any()
    is_faint = 0 < levels.max() <= MAX_RINGING  # Class numbers, all near black.
    return not fills and not is_faint and 1 - is_between.mean() >= _MIN_TWO_TONE_SHARE


def two_tone(image: Image.Image) -> Image.Image:
    return image.convert("L").point(lambda level: 255 if level > 127 else 0)


def overlaid(files: Sequence[Entry]) -> bytes:
    """Returns a PNG of the masks on top of each other, where black is clear."""
    whole = None
    for file in files:
        check_pixels(content := file.read(), where := f"`{file.name}`")
        image = open_image(content, where)
        keys, palette = mask_keys(image), palette_keys(image)
        colours = np.array(Levels(tuple(range(256)), palette).colours, np.int32)[keys] if palette else keys
        if whole is not None and whole.shape != colours.shape:
            raise Refusal(f"The masks `{files[0].name}` and {where} belong to one image, but differ in size.")
        whole = colours if whole is None else np.where(colours, colours, whole)
    return file_of(mask_image(np.asarray(whole)))


def mask_levels(image: Image.Image, where: str, *, is_jpeg: bool) -> Levels:
    """Returns a mask's levels, or refuses one whose levels are not classes."""
    if image.mode in ("I", "F"):
        levels = np.asarray(image)
        if not ((levels == np.floor(levels)) & (levels >= 0) & (levels <= MAX_LEVEL)).all():
            raise Refusal(f"The mask {where} has levels that are not whole numbers from 0 to {MAX_LEVEL:,}.")
    keys = mask_keys(image)
    classes, counts = np.unique(keys, return_counts=True)
    thin = thin_classes(keys, classes, counts) if len(classes) > 2 else 0
    if thin and is_jpeg:
        raise Refusal(
            f"The mask {where} is a JPEG, which has blurred its classes into {len(classes):,} shades. "
            "Save masks as PNG, from the originals."
        )
    # Thin classes can be real, as cracks and wires are, but then they are few or have small numbers.
    largest = classes[-2] if classes[-1] == VOID_LEVEL and len(classes) > 1 else classes[-1]
    many = thin >= (8 if largest <= _MAX_CLASS_NUMBER else 3)
    if many and thin >= len(classes) / 2 and image.mode != "P":
        raise Refusal(
            f"The mask {where} has {len(classes):,} shades, most of them only along edges, so it was "
            "anti-aliased or resized smoothly. Draw masks with hard edges, and resize by nearest neighbour."
        )
    return Levels(tuple(classes.tolist()), palette_keys(image))


def thin_classes(keys: NDArray[Any], classes: NDArray[Any], counts: NDArray[np.int64]) -> int:
    """Returns how many classes hardly ever fill a square of four pixels."""
    corner = keys[:-1, :-1]
    filled = (corner == keys[1:, :-1]) & (corner == keys[:-1, 1:]) & (corner == keys[1:, 1:])
    solid, squares = np.unique(corner[filled], return_counts=True)
    return len(classes) - int((squares >= _MIN_SOLID_SHARE * counts[np.searchsorted(classes, solid)]).sum())
