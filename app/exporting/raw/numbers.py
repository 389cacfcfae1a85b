"""Writes the feature of a column of numbers, and the scaling and outlier limits that arrays share."""

import numpy as np

from app.data.dataset import MAX_NUMBER
from app.data.spelling import missing_numbers
from app.exporting.raw.graph import RawGraph
from app.exporting.raw.rules import encodes
from app.learning.clipping import MAX_EXCESS, OutlierLimits
from app.learning.features import NumberFeature
from app.learning.scaling import Floats, Scaling


@encodes("number")
def _number(g: RawGraph, feature: NumberFeature) -> str:
    values = g.as_column(_read(g, feature.column))
    missing, amount = g.op("IsNaN", values), values
    if feature.is_bounded and feature.limits and feature.scaling:
        missing = g.op("Or", missing, is_ignored(g, feature.limits, values))
        amount = squashed(g, feature.limits, feature.scaling, values)
    parts = [scaled(g, feature.scaling, g.op("Where", missing, feature.fill, amount))]
    if feature.flag_gaps:
        parts.append(missing)
    if feature.levels:
        parts.append(g.op("Equal", values, np.array(feature.levels, np.float64)))
    return g.side_by_side(parts)


def _read(g: RawGraph, column: str) -> str:
    """Returns a column's numbers, with NaN for those that the training import took as missing."""
    spelling = g.spelling(column)
    values = g.input(column, np.float64, kind="number", unit=spelling.unit or None)
    is_invalid = g.op("Greater", g.op("Abs", values), MAX_NUMBER)
    if g.recipe.gap_rules.bad_cells == "gap":
        values = g.op("Where", is_invalid, np.nan, values)
    else:
        values = g.failing_if(is_invalid, f"`{column}` must be a finite number, or NaN if missing.", values)
    for mark in missing_numbers(g.missing_marks(column), spelling.decimal or "."):
        values = g.op("Where", g.op("Equal", values, mark), np.nan, values)
    return values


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
