"""Writes the predictions of classification, multilabel and regression."""

from collections.abc import Sequence

import numpy as np

from app.exporting.raw.graph import ROWS, STRING, RawGraph, Sizes, integer, strings
from app.exporting.raw.numbers import clipped, unscaled
from app.exporting.raw.rules import decodes
from app.learning.prediction_interval import PredictionInterval
from app.learning.samples import Flags
from app.learning.tasks.classes import SingleLabelTask
from app.learning.tasks.classification import Classification
from app.learning.tasks.multilabel import Multilabel
from app.learning.tasks.regression import Regression
from app.learning.tasks.scores import logit


@decodes("classification")
def _classification(g: RawGraph, target: Classification, outputs: str) -> None:
    logits, is_positive = finite(g, outputs), np.arange(len(target.classes)) == target.positive
    if target.one_logit:
        logits = g.op("Mul", logits, is_positive.astype(np.float64))
    logits = _calibrated(g, target, logits, is_positive)
    offsets = target.offsets
    is_shifted = target.threshold is None and offsets.any()
    chosen = chosen_class(g, target, g.op("Add", logits, offsets) if is_shifted else logits)
    about = {"task": target.task, "columns": target.columns, "classes": target.classes}
    g.output("label", g.op("Gather", strings(target.classes), chosen), STRING, **about, **target.choice())
    shares = g.cast(g.op("Softmax", logits, axis=1), np.float32)
    g.output("probabilities", shares, np.float32, (ROWS, len(target.classes)), **about)


def chosen_class(g: RawGraph, target: SingleLabelTask, logits: str) -> str:
    """Returns the place of the class that is chosen along the second axis, by any threshold."""
    if target.threshold is None:
        return g.op("ArgMax", logits, axis=1, keepdims=0)
    places = [integer(target.positive), integer(1 - target.positive)]
    margins = g.op("Sub", *(g.op("Gather", logits, place, axis=1) for place in places))
    return g.op("Where", g.op("GreaterOrEqual", margins, logit(target.threshold)), *places)


@decodes("multilabel")
def _multilabel(g: RawGraph, target: Multilabel, outputs: str) -> None:
    logits = _calibrated(g, target, finite(g, outputs), np.ones(1, bool))
    shape: Sizes = (ROWS, len(target.classes))
    about = {"task": target.task, "columns": target.columns, "classes": target.classes}
    chosen = g.op("GreaterOrEqual", logits, target.lowest_logits)
    g.output("labels", chosen, bool, shape, **about, **target.choice())
    g.output("probabilities", g.cast(g.op("Sigmoid", logits), np.float32), np.float32, shape, **about)


def _calibrated(g: RawGraph, target: Classification | Multilabel, logits: str, shifted: Flags) -> str:
    """Returns logits of true probabilities. The calibration's shift is for the `shifted` classes."""
    if target.loss_weights:
        logits = g.op("Sub", logits, np.log(target.loss_weights))
    if calibration := target.calibration:
        logits = g.op(
            "Add", g.op("Mul", logits, calibration.scale), np.where(shifted, calibration.shift, 0.0)
        )
    return logits


@decodes("regression")
def _regression(g: RawGraph, target: Regression, outputs: str) -> None:
    def in_range(values: str) -> str:
        return clipped(g, values, *np.array(target.ranges, np.float64).T) if target.ranges else values

    fields = {"value": in_range(unscaled(g, target.scaling, finite(g, outputs)))}
    if intervals := target.intervals:
        spreads = _spreads(g, intervals, fields["value"])
        reaches = np.array([(-each.below, each.above) for each in intervals], np.float64).T
        for field, reach in zip(("low", "high"), reaches, strict=True):
            fields[field] = in_range(g.op("Add", fields["value"], g.op("Mul", spreads, reach)))
    shape: Sizes = (ROWS,) if target.scalar else (ROWS, target.size)
    for field, values in fields.items():
        shaped = g.op("Squeeze", values, [1]) if target.scalar else values
        g.output(field, shaped, np.float64, shape, task=target.task, columns=target.names())


def _spreads(g: RawGraph, intervals: Sequence[PredictionInterval], estimates: str) -> str:
    """Returns the usual size of the error at each estimate, as a sum of ramps between the knots."""
    # Where an interval has fewer knots than another, its last ramps are flat.
    starts, lengths, slopes = np.zeros((3, len(intervals), max(len(each.knots) for each in intervals) + 1))
    lowest = np.zeros_like(starts)
    for row, each in enumerate(intervals):
        count, span = len(each.knots) - 1, each.knots[-1] - each.knots[0]
        starts[row, :count], lengths[row, :count] = each.knots[:-1], np.diff(each.knots)
        slopes[row, :count] = np.diff(each.spreads) / np.diff(each.knots)
        # One more ramp has no end, on the side toward which errors grow.
        slopes[row, -1] = slope = (each.spreads[-1] - each.spreads[0]) / span if count else 0.0
        starts[row, -1] = each.knots[-1 if slope > 0 else 0]
        lowest[row, -1], lengths[row, -1] = (0, np.inf) if slope > 0 else (-np.inf, 0)
    runs = clipped(g, g.op("Sub", g.op("Unsqueeze", estimates, [2]), starts), lowest, lengths)
    rises = g.op("ReduceSum", g.op("Mul", runs, slopes), [2], keepdims=0)
    return g.op("Add", rises, np.array([each.spreads[0] for each in intervals], np.float64))


def finite(g: RawGraph, outputs: str) -> str:
    """Returns a network's outputs as float64. The run fails where they overflow, as the server refuses."""
    overflows = g.op("Or", g.op("IsNaN", outputs), g.op("IsInf", outputs))
    message = "The model's outputs overflow on this input. Is it on the scale of the training data?"
    return g.cast(g.failing_if(overflows, message, outputs), np.float64)
