"""Declares what the reader of each format gives: the boxes of each image, as they are written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from app.data.readers.entries import Entry, Unpacker
from app.data.readers.folders import SplitLists
from app.data.readers.naming import split_order
from app.data.readers.options import ImportOptions
from app.data.readers.table_choice import TABLE_SUFFIXES, is_template
from app.data.spelling import clean
from app.errors import Refusal

Size = tuple[float, float]
Box = tuple[float, float, float, float, str, bool]
"""A box is x0, y0, x1, y1, the name of its class, and whether it is ignored."""

UNNAMED_CLASS = "object"
MAX_SHARE = 1.5
"""A box may reach past its image's edge, but a larger number than this is one of pixels."""


@dataclass(slots=True)
class Annotated:
    boxes: list[Box] = field(default_factory=list)
    size: Size | None = None
    """Holds the width and height that the file states for the image."""
    is_relative: bool = False
    """Is true if the coordinates are shares of the image's sides."""
    split: str | None = None
    fault: Refusal | None = None


@dataclass
class Annotations:
    lists_every_image: bool = False
    """Is true for a format that names its images with no objects too, so that any other is unlabelled."""
    images: dict[Entry, Annotated] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """Names the images that have boxes, but are not in the upload."""
    listed: SplitLists | None = None
    used: list[Entry] = field(default_factory=list)
    """Lists the files that were read besides those of boxes."""
    notes: list[str] = field(default_factory=list)

    def add(self, image: Entry | None, name: str, annotated: Annotated) -> None:
        """Adds what one file says of an image. A box that an earlier file gave too counts once."""
        if image is None:
            self.missing.append(name)
        elif (earlier := self.images.setdefault(image, annotated)) is not annotated:
            known = set(earlier.boxes)
            earlier.boxes += [box for box in annotated.boxes if box not in known]
            # An image that two splits name is held out.
            earlier.split = max(filter(None, (earlier.split, annotated.split)), key=split_order, default=None)
            earlier.fault = earlier.fault or annotated.fault


class Candidates(NamedTuple):
    """Holds the files in which boxes are looked for."""

    images: Sequence[Entry]
    others: Sequence[Entry]
    unpacker: Unpacker
    options: ImportOptions
    is_asked: bool
    """Is true if boxes are wanted even where the files could be read as something else."""

    def tables(self) -> list[Entry]:
        return [each for each in self.others if each.suffix in TABLE_SUFFIXES and not is_template(each)]


class Found(NamedTuple):
    """Holds one format's files of boxes, which are not parsed until they are needed."""

    files: list[Entry]
    read: Callable[[], Annotations]
    is_doubtful: bool = False


def stated_size(width: Any, height: Any) -> Size | None:
    """Returns an image's size as a file states it, or None for the zeros and blanks that tools write."""
    try:
        size = float(width), float(height)
    except (TypeError, ValueError, OverflowError):
        return None
    return size if all(0 < side < math.inf for side in size) else None


def coordinates(written: Sequence[Any]) -> list[float]:
    """Returns the numbers, or raises ValueError if any is not a finite number."""
    try:
        numbers = list(map(float, written))
    except (TypeError, OverflowError) as error:
        raise ValueError(error) from error
    if not math.isfinite(sum(numbers)):
        raise ValueError("a coordinate is not finite")
    return numbers


def cleaned(name: object) -> str:
    """Returns a name as text that can be stored. An escape in JSON or YAML may spell half a character."""
    return clean(str(name).encode(errors="replace").decode())
