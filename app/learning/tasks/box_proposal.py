"""Proposes a detector and its job, with images as large as the small objects need."""

import math
from typing import TYPE_CHECKING

import numpy as np

from app.data.boxes import boxes_at, size_at
from app.data.dataset import Column, Rows
from app.errors import Refusal
from app.learning.scaling import subsample
from app.learning.tasks.box_decoding import areas

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

STRIDE, SIDE_MULTIPLE = 8, 32
"""The template has a cell for so many pixels, and its coarsest stage one for so many."""

_SMALL_QUANTILE, _SMALL_SIDE = 0.05, 2.5 * STRIDE
# These are sides of squares with the image's area.
_USUAL_SIDE, _MIN_SIDE = 192, 96
_MAX_SIDE = 512
_MAX_ENLARGEMENT = 2
_SAMPLED_IMAGES = 1024


def propose_detector(draft: "JobDraft", columns: list[Column], boxes: Column) -> None:
    if not (images := [each for each in columns if each.type == "image"]):
        raise Refusal(f"The boxes in `{boxes.name}` need a column of images to be found in.")
    reason = "A detector gives a box and its scores for each cell of a grid over the image."
    draft.use("detector", reason, lr=4e-3, steps=1600, epochs=range(12, 160), batch=8)
    draft.job["optimizer"] |= {"weight_decay": 0.05}
    draft.job["schedule"] |= {"pct_start": 0.1}
    draft.job["augmentation"] = {"flip": "horizontal", "scale": 0.35, "shift": 0.1, "colour": 0.2}
    draft.assign_inputs({"image": images[:1]}, images, columns)
    own_height, own_width = images[0].shape[-2:]
    own_side = math.sqrt(own_height * own_width)
    needed = _needed_side(boxes, draft.training_rows())
    largest = min(_MAX_SIDE, max(_MIN_SIDE, _MAX_ENLARGEMENT * own_side))
    side = min(largest, max(needed, _MIN_SIDE, min(own_side, _USUAL_SIDE)))
    height, width = (
        max(1, round(each * side / own_side / SIDE_MULTIPLE)) * SIDE_MULTIPLE
        for each in (own_height, own_width)
    )
    draft.data["preprocess"] = {"image": {"resize": [height, width]}}
    small = _SMALL_SIDE * math.sqrt(height * width) / needed
    draft.reasons.append(
        f"Images are resized to {height}×{width}, where the small objects are about {small:.0f} pixels wide."
    )


def _needed_side(boxes: Column, rows: Rows) -> float:
    """Returns the side of a square image in which all but the smallest objects cover a few cells."""
    rows = subsample(rows[boxes.present(rows)], _SAMPLED_IMAGES)
    shares = [share for row in rows for share in areas(boxes_at(boxes, row)) / math.prod(size_at(boxes, row))]
    return _SMALL_SIDE / math.sqrt(np.quantile(shares, _SMALL_QUANTILE)) if shares else _USUAL_SIDE
