"""Turns a detector's grid of outputs into one image's boxes, and measures how boxes overlap.

Found boxes are rows of x0, y0, x1, y1, class and score, in the image's pixels, with the highest score first.
"""

import numpy as np

from app.data.boxes import CLASS
from app.learning.tasks.base import Array
from app.learning.tasks.scores import logit, ratio, sigmoid
from engine.train.box_grid import BOX_CHANNELS, LOGIT_OFFSET, MAX_LOG_SIDE, UNIT_SIDE

SCORE = 5
MIN_SCORE = 0.001
DECIMALS = 2  # of a pixel

MAX_IOU = 0.5  # Two boxes of one class that overlap more are one object.
CANDIDATES_PER_BOX = 16  # An object has several cells that answer for it.


def found_boxes(grid: Array, size: tuple[int, int], limit: int, threshold: float = 0.0) -> Array:
    """Returns up to `limit` boxes for an image of this width and height, after non-maximum suppression."""
    logits = grid[:-BOX_CHANNELS].reshape(-1)
    places = np.flatnonzero(logits > logit(max(MIN_SCORE, threshold / 2)) - LOGIT_OFFSET)
    places = places[np.argsort(-logits[places], kind="stable")[: limit * CANDIDATES_PER_BOX]]
    labels, rows, columns = np.unravel_index(places, grid[:-BOX_CHANNELS].shape)
    offsets, log_sides = np.split(grid[-BOX_CHANNELS:, rows, columns].T.astype(np.float64), 2, axis=1)
    centres = np.column_stack([columns, rows]) + 0.5 + offsets
    halves = np.exp(log_sides.clip(-MAX_LOG_SIDE, MAX_LOG_SIDE)) * UNIT_SIDE / 2
    shares = np.hstack([centres - halves, centres + halves]) / np.tile(grid.shape[:0:-1], 2)
    corners = (shares.clip(0, 1) * np.tile(size, 2)).round(DECIMALS)
    boxes = np.column_stack([corners, labels, sigmoid(logits[places] + LOGIT_OFFSET)])
    return _suppressed(boxes[(areas(boxes) > 0) & (boxes[:, SCORE] >= threshold)], limit)


def _suppressed(boxes: Array, limit: int) -> Array:
    """Returns the boxes that no better one of their class overlaps."""
    kept: list[Array] = []
    while len(boxes) and len(kept) < limit:
        kept.append(boxes[0])
        boxes = boxes[ious(boxes[:1], boxes)[0] <= MAX_IOU]
    return np.reshape(kept, (-1, SCORE + 1))


def areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def overlaps(first: Array, second: Array) -> Array:
    """Returns the area that each first box shares with each second box of its class."""
    a, b = first.T[:, :, np.newaxis], second.T
    width, height = (np.minimum(a[n + 2], b[n + 2]) - np.maximum(a[n], b[n]) for n in (0, 1))
    return np.where(a[CLASS] == b[CLASS], np.maximum(width, 0) * np.maximum(height, 0), 0)


def ious(first: Array, second: Array) -> Array:
    """Returns the intersection over union of each pair of boxes, or 0 where their classes differ."""
    shared = overlaps(first, second)
    return ratio(shared, areas(first)[:, np.newaxis] + areas(second) - shared)
