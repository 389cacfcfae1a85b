"""Writes the feature of a column of numbers, and the scaling and outlier limits that arrays share."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from app.data.dataset import MAX_NUMBER
from app.data.spelling import missing_numbers
from app.exporting.raw.control_flow import either
from app.exporting.raw.graph import RawGraph
from app.exporting.raw.rules import encodes_runs
from app.learning.clipping import MAX_EXCESS, OutlierLimits
from app.learning.features import NumberFeature
from app.learning.scaling import Floats, Scaling

_NO_LIMITS = OutlierLimits((-MAX_NUMBER,), (MAX_NUMBER,), (-MAX_NUMBER,), (MAX_NUMBER,))
_NO_SCALING = Scaling((0.0,), (1.0,))


@encodes_runs("number")
def _numbers(g: RawGraph, features: Sequence[NumberFeature]) -> str:
    values = _read(g, [each.column for each in features])
    scaling = Scaling.join([each.scaling or _NO_SCALING for each in features])
    limits = OutlierLimits.join(
        [each.limits if each.is_bounded and each.limits and each.scaling else _NO_LIMITS for each in features]
    )
    missing = g.op("Or", g.op("IsNaN", values), is_ignored(g, limits, values))
    fills = np.array([each.fill for each in features], np.float64)
    parts = [scaled(g, scaling, g.op("Where", missing, fills, squashed(g, limits, scaling, values)))]
    owners = [*range(len(features))]
    if flagged := [place for place, each in enumerate(features) if each.flag_gaps]:
        parts.append(g.op("Gather", missing, flagged, axis=1))
    if levelled := [place for place, each in enumerate(features) for _ in each.levels]:
        levels = np.array([level for each in features for level in each.levels], np.float64)
        parts.append(g.op("Equal", g.op("Gather", values, levelled, axis=1), levels))
    # The network takes each column's amount, flag and levels together.
    return g.op(
        "Gather", g.side_by_side(parts), np.argsort(owners + flagged + levelled, kind="stable"), axis=1
    )


def _read(g: RawGraph, columns: Sequence[str]) -> str:
    """Returns the columns side by side, with NaN for the numbers that the training import took as missing."""
    inputs = [
        g.input(name, np.float64, kind="number", unit=g.spelling(name).unit or None) for name in columns
    ]
    values = g.op("Transpose", g.stacked(inputs))
    is_invalid = g.op("Greater", g.op("Abs", values), MAX_NUMBER)
    if g.recipe.gap_rules.bad_cells == "gap":
        values = g.op("Where", is_invalid, np.nan, values)
    else:
        values = _failing_by_column(g, is_invalid, columns, values)
    listed = (missing_numbers(g.missing_marks(name), g.spelling(name).decimal or ".") for name in columns)
    for marks in zip_longest(*listed, fillvalue=np.nan):
        values = g.op("Where", g.op("Equal", values, np.array(marks, np.float64)), np.nan, values)
    return values


def _failing_by_column(g: RawGraph, is_invalid: str, columns: Sequence[str], values: str) -> str:
    """Returns the values, unless one is invalid. Then the run fails at a node that names its column."""
    counts, shape = g.op("ReduceSum", g.cast(is_invalid, np.int64), [0], keepdims=0), g.op("Shape", values)

    def failing() -> str:
        each_count = zip(columns, g.ops("Split", len(columns), counts, num_outputs=len(columns)), strict=True)
        zeros = [g.only([0], n, f"`{name}` must be finite, or NaN if missing.") for name, n in each_count]
        return g.op("Add", shape, g.op("ReduceSum", g.op("Concat", *zeros, axis=0)))

    is_any = g.cast(g.op("ReduceSum", counts, keepdims=0), bool)
    return g.op("Reshape", values, either(g, is_any, failing, lambda: shape, np.int64), allowzero=1)


# These take float64 values whose last axis has the channels.


def scaled(g: RawGraph, scaling: Scaling | None, values: str) -> str:
    if scaling is None:
        return values
    mean, std = np.array([scaling.mean, scaling.std], np.float64)
    return g.op("Div", g.op("Sub", values, mean), std)


def unscaled(g: RawGraph, scaling: Scaling | None, values: str) -> str:
    if scaling is None:
        return values
    mean, std = np.array([scaling.mean, scaling.std], np.float64)
    return g.op("Add", g.op("Mul", values, std), mean)


def is_ignored(g: RawGraph, limits: OutlierLimits, values: str) -> str:
    low, high = limits.input_table[2:, :, 0].astype(np.float64)
    return g.op("Or", g.op("Less", values, low), g.op("Greater", values, high))


def squashed(g: RawGraph, limits: OutlierLimits, scaling: Scaling, values: str) -> str:
    low, high = limits.input_table[:2, :, 0].astype(np.float64)
    std = np.array(scaling.std, np.float64)
    near = clipped(g, values, low, high)
    beyond = g.op("Sub", values, near)
    excess = g.op("Log", g.op("Add", g.op("Div", g.op("Abs", beyond), std), 1))
    return g.op(
        "Add", near, g.op("Mul", g.op("Mul", g.op("Sign", beyond), g.op("Min", excess, MAX_EXCESS)), std)
    )


def clipped(g: RawGraph, values: str, low: Floats, high: Floats) -> str:
    return g.op("Min", g.op("Max", values, low), high)
