"""Defines the loss of an anchor-free detector, which assigns boxes to cells as part of the step's graph."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from engine import ops
from engine.core.tensor import Tensor
from engine.errors import EngineError, show_shape
from engine.fields import About
from engine.kernels.dtypes import FLOAT32, Array, Shape
from engine.ops.activation import clip
from engine.train.box_grid import (
    BOX_CHANNELS,
    IGNORED_BOX,
    LOGIT_OFFSET,
    MAX_LOG_SIDE,
    TARGET_FIELDS,
    UNIT_SIDE,
)
from engine.train.examples import check_rows
from engine.train.losses import LOSSES, Loss

# The cells that may answer for a box lie under a Gaussian, whose variance in cells follows the box's side.
_VARIANCE_PER_CELL, _MIN_VARIANCE = 0.16, 0.25
_MAX_SQUARED_DEVIATIONS = 5.0
_LEAST_IOU = 0.01  # A box that no cell overlaps yet still gets its nearest cells.
_TINY = 1e-9


class Corners(NamedTuple):
    x0: Tensor
    y0: Tensor
    x1: Tensor
    y1: Tensor

    @property
    def area(self) -> Tensor:
        return (self.x1 - self.x0) * (self.y1 - self.y0)

    def reshape(self, shape: Shape) -> "Corners":
        return Corners(*(each.reshape(shape) for each in self))


class Assignment(NamedTuple):
    """Holds what each cell is to learn, shaped (batch, cells). A background cell has no score or weight."""

    box: Corners
    label: Tensor
    score: Tensor
    weight: Tensor
    """The weights of one box's cells add up to 1 at most, so that small and large boxes count alike."""


@dataclass
class DetectionLoss(Loss):
    """Takes a grid of class logits and boxes, and each image's list of boxes, as `box_grid` lays them out.

    Of the cells near a box's centre, those that fit it best learn it, by generalised IoU. Scores learn that
    fit under the quality focal loss, so a high score means a tight box. The sum is divided by the number
    of boxes and images.
    """

    box_weight: Annotated[float, About("How much the boxes' fit counts beside their scores.", above=0)] = 3.0

    is_costly = True

    def __call__(self, output: Tensor, target: Tensor) -> Tensor:
        return self.of_share(output, target, target)

    def of_share(self, output: Tensor, target: Tensor, whole: Tensor) -> Tensor:
        batch, channels, rows, columns = output.shape
        classes, cells = channels - BOX_CHANNELS, rows * columns
        logits, *sides = ops.split(output.reshape((batch, channels, cells)), [classes, 1, 1, 1, 1], 1)
        y, x = (
            ops.constant(each.reshape(1, 1, cells) + 0.5, output.dtype)
            for each in np.indices((rows, columns))
        )
        found = _boxes(x, y, *sides).reshape((batch, cells))
        x0, y0, x1, y1, labels = _fields(target.astype(output.dtype))
        truth = Corners(x0 * columns, y0 * rows, x1 * columns, y1 * rows)
        wanted = _assigned(Corners(*map(ops.stop_gradient, found)), truth, labels, x, y)

        by_cell = (batch, 1, cells)
        is_label = ops.equal(
            wanted.label.reshape(by_cell), ops.arange(classes).astype(output.dtype).reshape((classes, 1))
        )
        scores = ops.where(is_label, wanted.score.reshape(by_cell), 0)
        is_ignored = ops.where(wanted.score > 0, 0, _in_ignored(truth, labels, x, y)) > 0
        focal = ops.where(is_ignored.reshape(by_cell), 0, _quality_focal(logits + LOGIT_OFFSET, scores))
        misfit = wanted.weight * (1 - _generalised_iou(found, wanted.box))

        count = ops.sum((_fields(whole)[-1] >= 0).astype(output.dtype)) + whole.shape[0]
        return (ops.sum(focal) + ops.sum(misfit) * self.box_weight) / (count * (target.size / whole.size))

    def divisor(self, targets: Array) -> float:
        return float(np.count_nonzero(targets[..., -1] >= 0) + len(targets))

    def check_output(self, shape: Shape) -> None:
        if len(shape) != 3 or shape[0] <= BOX_CHANNELS:
            raise EngineError(
                f"DetectionLoss needs a grid with a channel for each class and {BOX_CHANNELS} for a box, "
                f"but the model gives {show_shape(shape)}."
            )

    def check_targets(self, targets: Array, shape: Shape) -> None:
        check_rows("The target", targets, (*targets.shape[1:2], TARGET_FIELDS), FLOAT32)
        if targets.size and (highest := targets[..., -1].max()) >= (classes := shape[0] - BOX_CHANNELS):
            raise EngineError(f"A box has the class {highest:g}, but the model gives {classes} classes.")


LOSSES[DetectionLoss.__name__] = DetectionLoss


def _fields(target: Tensor) -> list[Tensor]:
    """Returns the corners and the classes of a target's boxes, each shaped (batch, boxes, 1)."""
    return ops.split(target, [1] * TARGET_FIELDS, 2)


def _boxes(x: Tensor, y: Tensor, dx: Tensor, dy: Tensor, *log_sides: Tensor) -> Corners:
    across, down = (ops.exp(clip(each, -MAX_LOG_SIDE, MAX_LOG_SIDE)) * (UNIT_SIDE / 2) for each in log_sides)
    return Corners(x + dx - across, y + dy - down, x + dx + across, y + dy + down)


def _assigned(found: Corners, truth: Corners, labels: Tensor, x: Tensor, y: Tensor) -> Assignment:
    """Gives each cell the box for which it ranks highest, so that boxes with one centre share the cells."""
    (batch, cells), slots = found.x0.shape, labels.shape[1]
    overlap, union = _overlap_and_union(found.reshape((batch, 1, cells)), truth)
    distance = _squared_deviations(x, truth.x0, truth.x1) + _squared_deviations(y, truth.y0, truth.y1)
    is_object = ops.where(labels >= 0, truth.area, 0) > 0
    is_near = ops.where(is_object, distance, _MAX_SQUARED_DEVIATIONS) < _MAX_SQUARED_DEVIATIONS
    iou = ops.where(is_near, overlap / union + _LEAST_IOU, 0)
    merit = ops.where(is_near, ops.exp(distance * -0.5), 0) * iou * iou
    rank = merit / (ops.max(merit, 2, keepdims=True) + _TINY)
    places = ops.argmax(rank, 1) + ops.arange(batch).reshape((batch, 1)) * slots

    def of_own_box(values: Tensor) -> Tensor:
        return ops.gather(values.reshape((batch * slots,)), places)

    own_rank = ops.max(rank, 1)
    return Assignment(
        Corners(*map(of_own_box, truth)),
        of_own_box(labels),
        own_rank * of_own_box(ops.max(iou, 2) / (1 + _LEAST_IOU)),
        own_rank / (of_own_box(ops.sum(rank, 2)) + _TINY),
    )


def _squared_deviations(place: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    offset, variance = place - (start + stop) * 0.5, (stop - start) * _VARIANCE_PER_CELL
    return offset * offset / ops.where(variance < _MIN_VARIANCE, _MIN_VARIANCE, variance)


def _in_ignored(truth: Corners, labels: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Returns a positive number for each cell whose centre lies in an ignored box."""
    depth = _lesser(_lesser(x - truth.x0, truth.x1 - x), _lesser(y - truth.y0, truth.y1 - y))
    return ops.max(ops.where(ops.equal(labels, IGNORED_BOX), depth, 0), 1)


def _quality_focal(logits: Tensor, scores: Tensor) -> Tensor:
    miss = ops.sigmoid(logits) - scores
    return (ops.softplus(logits) - logits * scores) * miss * miss


def _overlap_and_union(a: Corners, b: Corners) -> tuple[Tensor, Tensor]:
    width, height = _lesser(a.x1, b.x1) - _greater(a.x0, b.x0), _lesser(a.y1, b.y1) - _greater(a.y0, b.y0)
    overlap = ops.relu(width) * ops.relu(height)
    return overlap, a.area + b.area - overlap + _TINY


def _generalised_iou(a: Corners, b: Corners) -> Tensor:
    overlap, union = _overlap_and_union(a, b)
    hull = Corners(_lesser(a.x0, b.x0), _lesser(a.y0, b.y0), _greater(a.x1, b.x1), _greater(a.y1, b.y1))
    return overlap / union + union / (hull.area + _TINY) - 1


def _lesser(a: Tensor, b: Tensor) -> Tensor:
    return ops.where(a < b, a, b)


def _greater(a: Tensor, b: Tensor) -> Tensor:
    return ops.where(a > b, a, b)
