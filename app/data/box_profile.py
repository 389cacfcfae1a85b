"""Summarises a column of boxes: how many each image and each class has, and how large they are."""

from typing import Any

import numpy as np

from app.common.distribution import distribution
from app.data.boxes import CLASS, IGNORED, every_box
from app.data.dataset import Column

_BINS = 30


def class_counts(column: Column, span: range | None = None) -> dict[str, int]:
    """Returns how many objects each class has in these rows, or in all. Ignored boxes do not count."""
    rows, boxes = every_box(column)
    is_counted = boxes[:, IGNORED] == 0
    if span is not None:
        is_counted &= (span.start <= rows) & (rows < span.stop)
    counts = np.bincount(boxes[is_counted, CLASS].astype(np.int64), minlength=len(column.labels))
    return dict(zip(column.labels, counts.tolist(), strict=True))


def box_stats(column: Column) -> dict[str, Any]:
    """Returns the distribution of the boxes in an image, and under `boxes` their number and sizes."""
    rows, boxes = every_box(column)
    is_object = boxes[:, IGNORED] == 0
    per_image = np.bincount(rows[is_object], minlength=len(column.values))[column.present()]
    sides = np.sqrt(np.prod(boxes[is_object, 2:4] - boxes[is_object, :2], axis=1))
    return distribution(lambda: [per_image], _BINS, aligned=True) | {
        "boxes": {
            "count": int(is_object.sum()),
            "ignored": int((~is_object).sum()),
            "empty_images": int((per_image == 0).sum()),
            "sides": distribution(lambda: [sides], _BINS).get("histogram"),
        }
    }
