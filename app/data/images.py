"""Opens images and masks, for import, training and prediction alike."""

import io
import struct
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from app.data.dataset import Column
from app.errors import Refusal
from app.limits import PIXELS

MAX_LEVEL = 65_535
JPEG_START = b"\xff\xd8\xff"
VOID_LEVEL = 255

_FIRST_COLOUR = 1 << 24
_VOC_CLASSES = 21
_BROKEN = (OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, struct.error, RuntimeError)
# Any other, such as an icon, may hold a larger image than its header says. Only decoding tells.
_TRUE_TO_HEADER = ("PNG", "JPEG", "MPO", "BMP", "WEBP")


def open_image(content: bytes, where: str, min_side: int | None = None) -> Image.Image:
    """Returns an image decoded and upright. A large JPEG is decoded smaller, down to `min_side`."""
    with reading_image(where):
        image = open_undecoded(content)
        if min_side:
            image.draft(None, (min_side, min_side))
        ImageOps.exif_transpose(image, in_place=True)  # Otherwise it copies an upright image too.
        return image


def open_undecoded(content: bytes, max_pixels: int | None = None) -> Image.Image:
    """Opens an image without decoding it. Only a lone reader may give a limit, as Pillow's is global."""
    Image.MAX_IMAGE_PIXELS = max_pixels
    return Image.open(io.BytesIO(content), formats=_formats())


@contextmanager
def reading_image(where: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Odd metadata is no reason to refuse an image.
            yield
    except UnidentifiedImageError as error:
        raise Refusal(f"{where} is not an image in a known format, such as PNG or JPEG.") from error
    except _BROKEN as error:
        raise Refusal(f"{where} is a damaged image ({error}).") from error


def check_pixels(content: bytes, where: str) -> None:
    """Refuses an image with too many pixels. It is checked as it comes in, and never once it is stored."""
    with reading_image(where):
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            if (image := open_undecoded(content, PIXELS.maximum)).format not in _TRUE_TO_HEADER:
                image.load()
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise Refusal(PIXELS.passed(f"{where} is")) from error


def image_properties(content: bytes, where: str) -> tuple[tuple[int, int], bool, bool]:
    """Returns the upright width and height, whether it is grey, and whether it is 8-bit. Refuses damage."""
    small = open_image(content, where, min_side=1)
    try:
        to_grey_or_rgb(small.crop((0, 0, 1, 1)), 3)
    except _BROKEN as error:
        raise Refusal(f"{where} has colours that cannot be read ({error}).") from error
    if not content.startswith(JPEG_START):
        return small.size, is_grey(small), not has_high_bit_depth(small)
    return _jpeg_size(content), is_grey(small), not has_high_bit_depth(small)


def _jpeg_size(content: bytes) -> tuple[int, int]:
    with warnings.catch_warnings(action="ignore"):
        whole = open_undecoded(content)
        on_its_side = whole.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return whole.size[::-1] if on_its_side else whole.size


def upright_size(column: Column, row: int) -> tuple[int, int]:
    """Returns the width and height of a cell's image, without decoding it if it is a JPEG."""
    return _jpeg_size(column.content(row)) if is_jpeg(column, row) else image_at(column, row).size


def is_jpeg(column: Column, row: int) -> bool:
    return column.blob is not None and column.content(row).startswith(JPEG_START)


@cache
def _formats() -> tuple[str, ...]:
    """Returns all formats but PostScript, which Pillow would have run, and IPTC, which may wrap it."""
    return tuple(sorted(set(Image.registered_extensions().values()) & set(Image.OPEN) - {"EPS", "IPTC"}))


def image_at(column: Column, row: int, min_side: int | None = None) -> Image.Image:
    """Returns a cell of an image or mask column."""
    if column.blob is None:
        pixels = np.moveaxis(column.values[row], 0, -1)
        return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    where = f"`{column.sources[row]}`" if column.sources else f"`{column.name}` in row {row}"
    return open_image(column.content(row), where, min_side)


def file_of(image: Image.Image, form: str = "PNG") -> bytes:
    file = io.BytesIO()
    image.save(file, form, quality=88)
    return file.getvalue()


def is_grey(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "L" and image.mode not in ("P", "PA")


def has_high_bit_depth(image: Image.Image) -> bool:
    """Returns whether Pillow reads more than a byte for each level."""
    return image.mode.startswith(("I", "F"))


def to_grey_or_rgb(image: Image.Image, channels: int) -> Image.Image:
    """Returns an image in mode L or RGB, on white. A deeper one is in mode F, also from 0 to 255."""
    if has_high_bit_depth(image):  # Pillow's own conversion would clip these to white.
        white = 1 if image.mode == "F" else MAX_LEVEL
        with np.errstate(over="ignore"):  # Maps mark missing data with the least float.
            return Image.fromarray(np.nan_to_num(np.asarray(image, np.float32)) * np.float32(255 / white))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode == (mode := "L" if channels == 1 else "RGB"):
        return image
    return (image.convert("RGB") if image.mode == "LAB" else image).convert(mode)


def for_display(image: Image.Image) -> Image.Image:
    """Returns an image in mode L or RGB, to be looked at. A deep one gets the whole range of greys."""
    if not has_high_bit_depth(image):
        return to_grey_or_rgb(image, 1 if is_grey(image) else 3)
    levels = np.asarray(image, np.float64)
    if not (finite := levels[np.isfinite(levels)]).size:
        return Image.new("L", image.size)
    # A few hot pixels, or a mark for no data, must not flatten the rest.
    low, high = np.percentile(finite, (0.5, 99.5), method="nearest")
    if low == high or np.ptp(finite) <= 2 * (high - low):
        low, high = finite.min(), finite.max()
    if low == high:
        return to_grey_or_rgb(image, 1).convert("L")
    stretched = (np.clip(np.nan_to_num(levels, nan=low), low, high) - low) * (255 / (high - low))
    return Image.fromarray(np.rint(stretched).astype(np.uint8))


def mask_keys(image: Image.Image) -> NDArray[np.int32]:
    """Returns a number for each pixel's class: its grey level or palette index, or else its colour."""
    if len(image.getbands()) == 1:
        return np.asarray(image).astype(np.int32)
    red, green, blue = np.moveaxis(np.asarray(image.convert("RGB"), np.int32), -1, 0)
    colours = _FIRST_COLOUR | red << 16 | green << 8 | blue
    return np.asarray(np.where((red == green) & (green == blue), red, colours), np.int32)


def palette_keys(image: Image.Image) -> tuple[int, ...]:
    """Returns the key of each index's colour, for a palette or 1 bit. Other modes have none."""
    if image.mode != "P":
        return (0, 255) if image.mode == "1" else ()
    colours = np.array(image.getpalette() or (0, 0, 0), np.uint8).reshape(1, -1, 3)
    return tuple(mask_keys(Image.fromarray(colours))[0].tolist())


def has_class_numbers(keys: Collection[int]) -> bool:
    """Returns whether a mask's keys count classes, as 0, 1 and 15 do, and are not shades to look at."""
    return len(keys) > 1 and max(keys) < min(max(_VOC_CLASSES, 2 * len(keys)), VOID_LEVEL)


def mask_label(key: int) -> str:
    """Returns the name of a mask's class: "255" or "#ff0000"."""
    return f"#{key - _FIRST_COLOUR:06x}" if key >= _FIRST_COLOUR else str(key)


def mask_key(label: str) -> int:
    return _FIRST_COLOUR + int(label[1:], 16) if label.startswith("#") else int(label)


def mask_image(keys: NDArray[np.int32]) -> Image.Image:
    """Returns the mask that `mask_keys` reads as these keys."""
    if keys.max() < _FIRST_COLOUR:
        return Image.fromarray(keys.astype(np.uint8 if keys.max() < 256 else np.uint16))
    colours = np.where(keys < _FIRST_COLOUR, keys * 0x010101, keys)
    return Image.fromarray(np.stack([colours >> shift & 255 for shift in (16, 8, 0)], -1).astype(np.uint8))
