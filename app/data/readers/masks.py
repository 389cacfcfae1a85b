"""A mask's classes, and telling them from the shades that smoothing leaves along edges."""

import numpy as np
from numpy.typing import NDArray

from app.data.pictures import DEEPEST_LEVEL, JPEG_START, mask_keys, open_picture
from app.errors import Refusal

_LEAST_SOLID_SHARE = 0.1
_LARGEST_CLASS_NUMBER = 32


def mask_classes(content: bytes, where: str) -> tuple[tuple[int, int], list[int]]:
    """Its width and height, and the keys that it holds."""
    picture = open_picture(content, where)
    if picture.mode in ("I", "F"):
        levels = np.asarray(picture)
        if not ((levels == np.floor(levels)) & (levels >= 0) & (levels <= DEEPEST_LEVEL)).all():
            raise Refusal(
                f"The mask {where} has levels that are not whole numbers from 0 to {DEEPEST_LEVEL:,}."
            )
    keys = mask_keys(picture)
    classes, counts = np.unique(keys, return_counts=True)
    thin = _thin_classes(keys, classes, counts) if len(classes) > 2 else 0
    if thin and content.startswith(JPEG_START):
        raise Refusal(
            f"The mask {where} is a JPEG, which has blurred its classes into {len(classes):,} shades. "
            "Save masks as PNG, from the originals."
        )
    # Thin classes can be real, as cracks and wires are, but then they are few or have small numbers.
    many = thin >= (8 if classes[-1] <= _LARGEST_CLASS_NUMBER else 3)
    if many and thin >= len(classes) / 2 and picture.mode != "P":
        raise Refusal(
            f"The mask {where} has {len(classes):,} shades, most of them only along edges, so it was "
            "anti-aliased or resized smoothly. Draw masks with hard edges, and resize by nearest neighbour."
        )
    return picture.size, classes.tolist()


def _thin_classes(keys: NDArray[np.int32], classes: NDArray[np.int32], counts: NDArray[np.int64]) -> int:
    """How many classes hardly ever fill a square of four pixels."""
    corner = keys[:-1, :-1]
    filled = (corner == keys[1:, :-1]) & (corner == keys[:-1, 1:]) & (corner == keys[1:, 1:])
    solid, squares = np.unique(corner[filled], return_counts=True)
    return len(classes) - int((squares >= _LEAST_SOLID_SHARE * counts[np.searchsorted(classes, solid)]).sum())
