"""Writes the predictions of segmentation and detection, in the pixels of the image that was given."""

import numpy as np

from app.data.images import mask_image
from app.exporting.raw.graph import ROWS, STRING, RawGraph, integer, strings
from app.exporting.raw.heads import chosen_class, finite
from app.exporting.raw.images import image_sides
from app.exporting.raw.resampling import nearest_places
from app.exporting.raw.rules import decodes
from app.exporting.raw.sizes import real, sizes
from app.learning.tasks.box_decoding import CANDIDATES_PER_BOX, DECIMALS, MAX_IOU, MIN_SCORE
from app.learning.tasks.detection import Detection
from app.learning.tasks.scores import logit
from app.learning.tasks.segmentation import Segmentation
from engine.train.box_grid import BOX_CHANNELS, LOGIT_OFFSET, MAX_LOG_SIDE, UNIT_SIDE


@decodes("segmentation")
def _segmentation(g: RawGraph, target: Segmentation, outputs: str) -> None:
    palette = np.asarray(mask_image(target.class_keys[np.newaxis]))[0]
    mask = g.op("Gather", palette, chosen_class(g, target, finite(g, outputs)))
    shape: list[int | str] = [*target.size]
    if sides := image_sides(g, target.image):
        shape = [*g.inputs[target.image].shape[:2]]
        for axis in (2, 1):
            places = nearest_places(g, integer(target.size[axis - 1]), sides[axis - 1])
            mask = g.op("Gather", mask, places, axis=axis)
    about = {"task": target.task, "columns": target.columns, "classes": target.classes}
    about |= {"image": target.image, "levels": palette.tolist()}
    g.output("mask", mask, palette.dtype, (ROWS, *shape, *palette.shape[1:]), **about)


@decodes("detection")
def _detection(g: RawGraph, target: Detection, outputs: str) -> None:
    classes, cells = len(target.classes), target.grid[0] * target.grid[1]
    grid = g.op("Reshape", finite(g, outputs), [classes + BOX_CHANNELS, cells])
    count = min(classes * cells, target.max_boxes * CANDIDATES_PER_BOX)
    logits, places = g.ops("TopK", 2, g.op("Reshape", g.op("Slice", grid, [0], [classes]), [-1]), [count])
    scores = g.op("Sigmoid", g.op("Add", logits, LOGIT_OFFSET))
    labels = g.op("Div", places, integer(cells))
    corners = _corners(g, target, grid, g.op("Mod", places, integer(cells)))
    starts, stops = g.ops("Split", 2, corners, axis=1, num_outputs=2)
    has_area = g.op("Greater", g.op("ReduceMin", g.op("Sub", stops, starts), [1], keepdims=0), 0)
    is_sure = g.op("GreaterOrEqual", logits, logit(max(MIN_SCORE, target.least_score)) - LOGIT_OFFSET)
    kept = _unsuppressed(g, target, corners, labels, g.op("And", has_area, is_sure), count)
    about = {"task": target.task, "columns": target.columns, "classes": target.classes, **target.choice()}
    about["image"] = target.image
    g.output("boxes", g.cast(g.op("Gather", corners, kept), np.float32), np.float32, ("boxes", 4), **about)
    names = g.op("Gather", strings(target.classes), g.op("Gather", labels, kept))
    g.output("labels", names, STRING, ("boxes",), **about)
    g.output("scores", g.cast(g.op("Gather", scores, kept), np.float32), np.float32, ("boxes",), **about)


def _corners(g: RawGraph, target: Detection, grid: str, cells: str) -> str:
    """Returns x0, y0, x1 and y1 of the boxes of these cells."""
    fields = g.op(
        "Transpose", g.op("Gather", g.op("Slice", grid, [-BOX_CHANNELS], [target.shape[0]]), cells, axis=1)
    )
    offsets, log_sides = g.ops("Split", 2, fields, axis=1, num_outputs=2)
    middles = np.indices(target.grid).reshape(2, -1)[::-1].T + 0.5
    centres = g.op("Add", g.op("Gather", middles, cells), offsets)
    halves = g.op("Mul", g.op("Exp", g.op("Clip", log_sides, -MAX_LOG_SIDE, MAX_LOG_SIDE)), UNIT_SIDE / 2)
    ends = g.op("Concat", g.op("Sub", centres, halves), g.op("Add", centres, halves), axis=1)
    shares = g.op("Clip", g.op("Div", ends, np.tile(target.grid[::-1], 2).astype(np.float64)), 0, 1)
    sides = image_sides(g, target.image)
    assert sides is not None
    pixels = g.op("Mul", shares, real(g, sizes(g, *sides[::-1], *sides[::-1])))
    return g.op("Div", g.op("Round", g.op("Mul", pixels, 10**DECIMALS)), 10**DECIMALS)


def _unsuppressed(g: RawGraph, target: Detection, corners: str, labels: str, is_box: str, count: int) -> str:
    """Returns the places of the boxes that no better one of their class overlaps. The best come first."""
    # Ranks stand for the scores, which may be equal in float32.
    is_own = g.op("And", is_box, g.op("Equal", labels, np.arange(len(target.classes)).reshape(1, -1, 1)))
    ranks = g.op("Where", is_own, np.arange(count, 0, -1, dtype=np.float32), np.array(0, np.float32))
    boxes, limit = g.op("Unsqueeze", g.cast(corners, np.float32), [0]), [target.max_boxes]
    found = g.op("NonMaxSuppression", boxes, ranks, limit, *np.array([[MAX_IOU], [0.5]], np.float32))
    places = g.op("Gather", found, integer(2), axis=1)
    best, _ = g.ops("TopK", 2, places, g.op("Min", g.op("Shape", places), limit), largest=0)
    return best
