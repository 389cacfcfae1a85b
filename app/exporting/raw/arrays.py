"""Writes the features of cells that are arrays of numbers already, such as sequences."""

import math

import numpy as np

from app.data.dataset import MAX_NUMBER
from app.exporting.raw.graph import ROWS, RawGraph, integer
from app.exporting.raw.numbers import is_ignored, scaled, squashed, unscaled
from app.exporting.raw.rules import encodes
from app.learning.features import ArrayFeature, TokenFeature


@encodes("array")
def _array(g: RawGraph, feature: ArrayFeature) -> str:
    cells = _read(g, feature, np.float64)
    is_invalid = g.op("Not", g.op("LessOrEqual", g.op("Abs", cells), MAX_NUMBER))
    cells = g.failing_if(
        is_invalid, f"`{feature.column}` must hold finite numbers, with none missing.", cells
    )
    values = _channels_last(g, feature, cells)
    if feature.is_bounded and feature.limits and feature.scaling:
        near = scaled(g, feature.scaling, squashed(g, feature.limits, feature.scaling, values))
        return _flat(g, feature, g.op("Where", is_ignored(g, feature.limits, values), 0, near))
    return _flat(g, feature, scaled(g, feature.scaling, values))


def restored_array(g: RawGraph, feature: ArrayFeature, values: str) -> str:
    """Returns the cells that flat rows of float64 stand for."""
    cells = unscaled(g, feature.scaling, _channels_last(g, feature, values))
    return g.reshape(_flat(g, feature, cells), feature.sizes)


@encodes("tokens")
def _tokens(g: RawGraph, feature: TokenFeature) -> str:
    ids = g.reshape(_read(g, feature, np.int64), [math.prod(feature.sizes)])
    # ONNX would count a negative id from the table's end.
    return g.failing_if(g.op("Less", ids, integer(0)), f"`{feature.column}` must hold no negative id.", ids)


def _read(g: RawGraph, feature: ArrayFeature | TokenFeature, dtype: type) -> str:
    return g.input(feature.column, dtype, (ROWS, *(feature.cell.shape or ())), kind="array")


def _channels_last(g: RawGraph, feature: ArrayFeature, values: str) -> str:
    runs = g.reshape(values, (feature.sizes[0], math.prod(feature.sizes[1:])))
    return g.op("Transpose", runs, perm=[0, 2, 1])


def _flat(g: RawGraph, feature: ArrayFeature, values: str) -> str:
    return g.reshape(g.op("Transpose", values, perm=[0, 2, 1]), [math.prod(feature.sizes)])
