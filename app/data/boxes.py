"""Reads and writes the cells of a `boxes` column, which hold the objects in each row's image.

A box is x0, y0, x1, y1 and an index into the column's `labels`. Coordinates are continuous, in the pixels
of the upright image, with 0 at its left and top edges. Every box has an area and lies within its image.

COCO's `iscrowd` and Pascal VOC's `difficult` both make a box ignored: `ignored_at` gives it, and `boxes_at`
does not. Scores treat it as pycocotools treats `iscrowd`, so it is neither missed nor found falsely.

An image with no objects has a cell with no boxes, and is an example. Only an image that nobody labelled,
as in a contest's test split, has a missing value, which `Column.present` tells.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.data.dataset import Column

Boxes = NDArray[np.float32]

CLASS, IGNORED = 4, 5
FIELDS = 6
"""A stored box has its corners, its class, and 1 if it is ignored. Its image's size comes before it."""

_STORED = np.dtype("<f4")
_SIZE_BYTES = 2 * _STORED.itemsize


def boxes_at(column: Column, row: int) -> Boxes:
    """Returns the objects to find in a row's image, as (n, 5): x0, y0, x1, y1, class."""
    stored = stored_at(column, row)
    return stored[stored[:, IGNORED] == 0, :IGNORED]


def ignored_at(column: Column, row: int) -> Boxes:
    """Returns a row's crowds and difficult objects, in the form that `boxes_at` has."""
    stored = stored_at(column, row)
    return stored[stored[:, IGNORED] != 0, :IGNORED]


def stored_at(column: Column, row: int) -> Boxes:
    """Returns all of a row's boxes, as (n, 6), read-only. The last field is 1 for an ignored box."""
    return np.frombuffer(column.content(row)[_SIZE_BYTES:], _STORED).reshape(-1, FIELDS)


def size_at(column: Column, row: int) -> tuple[int, int]:
    """Returns the width and height of a row's upright image, or zeros if its boxes are a missing value."""
    width, height = np.frombuffer(column.content(row)[:_SIZE_BYTES] or bytes(_SIZE_BYTES), _STORED)
    return int(width), int(height)


def boxes_cell(size: tuple[int, int], boxes: ArrayLike) -> bytes:
    """Returns the cell for an image of this width and height. Boxes have five fields, or all six."""
    given = np.asarray(boxes, _STORED)
    stored = np.zeros((len(given), FIELDS), _STORED)
    if len(given):
        stored[:, : given.shape[1]] = given
    return np.array(size, _STORED).tobytes() + stored.tobytes()


def boxes_column(name: str, labels: Sequence[str], cells: Iterable[bytes]) -> Column:
    """Returns a column of the cells that `boxes_cell` makes. An empty cell is a missing value."""
    return Column.packed(name, "boxes", cells, labels=tuple(labels))
