"""Reads and writes the cells of a `boxes` column, which hold the objects in each row's image.

A box is x0, y0, x1, y1 and an index into the column's `labels`. Coordinates are continuous, in the pixels
of the upright image, with 0 at its left and top edges. Every box has an area and lies within its image.

COCO's `iscrowd` and Pascal VOC's `difficult` both make a box ignored: `ignored_at` gives it, and `boxes_at`
does not. Scores treat it as pycocotools treats `iscrowd`, so it is neither missed nor found falsely.

An image with no objects has a cell with no boxes, and is an example. Only an image that nobody labelled,
as in a contest's test split, has a missing value, which `Column.present` tells.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from app.data.dataset import Column, Flags, Floats, Rows
from app.data.spelling import sorted_labels

Boxes = NDArray[np.float32]

CLASS, IGNORED = 4, 5
FIELDS = 6
"""A stored box has its corners, its class, and 1 if it is ignored. Its image's size comes before it."""

_DECIMALS = 2
"""Corners are kept to a hundredth of a pixel, so that every format gives the same ones."""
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


def fitted_corners(corners: Floats, size: tuple[int, int]) -> tuple[Floats, Flags]:
    """Returns corners as they are stored, within an image of this size, and which boxes keep an area."""
    fitted = np.clip(corners, 0, 2 * size).round(_DECIMALS) + 0.0  # Adding makes -0.0 plain zero.
    return fitted, np.asarray((fitted[:, 2:] > fitted[:, :2]).all(axis=1))


def boxes_to_json(column: Column, row: int) -> list[dict[str, Any]] | None:
    """Returns a row's boxes in the form of a prediction's, or None for a missing value."""
    if not column.content(row):
        return None
    return [
        {"label": column.labels[int(box[CLASS])], "box": [round(each, _DECIMALS) for each in box[:CLASS]]}
        | ({"ignored": True} if box[IGNORED] else {})
        for box in stored_at(column, row).tolist()
    ]


def every_box(column: Column) -> tuple[Rows, Boxes]:
    """Returns the row of each of a column's boxes, and the boxes as `stored_at` gives them."""
    rows, places = _places(column)
    return rows, _numbers(column)[places[:, np.newaxis] + np.arange(FIELDS)]


def with_labels(column: Column, names: Sequence[str], labels: Sequence[str] = ()) -> Column:
    """Returns the column with a new name for each class, among `labels` or else among those names."""
    labels = tuple(labels) or sorted_labels(set(names))
    codes = {label: code for code, label in enumerate(labels)}
    old, classes = _numbers(column), _places(column)[1] + CLASS
    new = old.copy()
    new[classes] = np.array([codes[name] for name in names], _STORED)[old[classes].astype(np.int64)]
    return replace(column, blob=new.view(np.uint8), labels=labels)


def _numbers(column: Column) -> Boxes:
    assert column.blob is not None
    return column.blob.view(_STORED)


def _places(column: Column) -> tuple[Rows, Rows]:
    """Returns each box's row, and where it starts among the blob's numbers."""
    starts, stops = (np.asarray(column.values, np.int64) // _STORED.itemsize).T
    counts = (stops - starts) // FIELDS
    rows = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    return rows, starts[rows] + _SIZE_BYTES // _STORED.itemsize + FIELDS * within
