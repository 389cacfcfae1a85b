"""Turns boxes with their image, where they were drawn on its pixels as stored and EXIF turns those."""

from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from app.data.dataset import Floats
from app.data.images import image_properties, open_undecoded, reading_image
from app.data.readers.boxes.annotations import Annotated

BoxFrame = Literal["stored", "upright"]

_SLACK = 1.0
"""Tools that count pixels from 1 let a box end so far past the image."""


class Frame(NamedTuple):
    upright: tuple[int, int]
    orientation: int = 1
    """Is EXIF's number for how the stored pixels are turned and mirrored, of which 1 is not at all."""

    @property
    def stored(self) -> tuple[int, int]:
        return self.upright[::-1] if self.orientation > 4 else self.upright

    def told_by(self, annotated: Annotated) -> BoxFrame | None:
        """Returns what the boxes were drawn on, if the stated size or their own reach fits only one."""
        if self.stored == self.upright:
            return None
        if annotated.size in (self.stored, self.upright):
            return "stored" if annotated.size == self.stored else "upright"
        if annotated.is_relative or not annotated.boxes:
            return None
        reach = np.max([box[2:4] for box in annotated.boxes], axis=0) - _SLACK
        fits_stored, fits_upright = ((reach <= size).all() for size in (self.stored, self.upright))
        return None if fits_stored == fits_upright else "stored" if fits_stored else "upright"

    def turned(self, corners: Floats) -> Floats:
        """Returns boxes on the stored pixels as boxes on the upright image."""
        turned = corners[:, [1, 0, 3, 2]] if self.orientation > 4 else corners.copy()
        if self.orientation in (2, 3, 6, 7):
            turned[:, [0, 2]] = self.upright[0] - turned[:, [2, 0]]
        if self.orientation in (3, 4, 7, 8):
            turned[:, [1, 3]] = self.upright[1] - turned[:, [3, 1]]
        return turned


def frame_of(content: bytes, name: str) -> Frame:
    """Returns an image's size and orientation. Most images need not be decoded for that."""
    with reading_image(f"`{name}`"):
        image = open_undecoded(content)
        # A PNG's own method decodes it, in case its EXIF comes after the pixels.
        exif = image.getexif() if b"eXIf" in content else Image.Image.getexif(image)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
    if orientation not in range(2, 9):
        return Frame(image.size)
    return Frame(image_properties(content, f"`{name}`")[0], int(orientation))
