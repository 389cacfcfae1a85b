"""Writes the prediction of an autoencoder: its error, and its input as it gives that back."""

import numpy as np

from app.exporting.raw.arrays import restored_array
from app.exporting.raw.graph import ROWS, STRING, RawGraph, Sizes, strings
from app.exporting.raw.heads import finite
from app.exporting.raw.numbers import unscaled
from app.exporting.raw.rules import decodes, encoded
from app.exporting.raw.sizes import real
from app.learning.features import ArrayFeature, CategoryFeature, Feature, ImageFeature, NumberFeature
from app.learning.features.images import WHITE
from app.learning.tasks.reconstruction import Reconstruction


@decodes("reconstruction")
def _reconstruction(g: RawGraph, target: Reconstruction, outputs: str) -> None:
    given = g.op("Flatten", finite(g, outputs))
    # The error is taken against the input with its outliers, since those are what it should show.
    actual = encoded(g, [each.unbounded() for each in target.feed.features])
    errors = g.op("Sub", given, real(g, actual))
    mean = g.op("ReduceMean", g.op("Mul", errors, errors), [1], keepdims=0)
    g.output("error", g.op("Sqrt", mean), np.float64, task=target.task)
    for feature, span in target.feed.spans():
        if found := _restored(g, feature, g.op("Slice", given, [span.start], [span.stop], [1])):
            field = f"value.{feature.column}" if target.feed.features[1:] else "value"
            g.output(field, *found, task=target.task, columns=[feature.column])


def _restored(g: RawGraph, feature: Feature, values: str) -> tuple[str, np.dtype, Sizes] | None:
    """Returns the cells that flat rows stand for, with their dtype and shape, where the server has any."""
    match feature:
        case NumberFeature():
            cells = unscaled(g, feature.scaling, g.op("Gather", values, [0], axis=1))
            return g.op("Squeeze", cells, [1]), np.dtype(np.float64), (ROWS,)
        case CategoryFeature():
            places = g.op("ArgMax", values, axis=1, keepdims=0)
            return g.op("Gather", strings([*feature.classes, ""]), places), STRING, (ROWS,)
        case ArrayFeature():
            return restored_array(g, feature, values), np.dtype(np.float64), (ROWS, *feature.sizes)
        case ImageFeature():
            levels = g.reshape(values, feature.input_shape)
            levels = levels if feature.channels_last else g.op("Transpose", levels, perm=[0, 2, 3, 1])
            levels = g.op("Add", g.op("Mul", unscaled(g, feature.scaling, levels), WHITE), 0.5)
            pixels = g.cast(g.op("Clip", levels, 0, WHITE), np.uint8)
            return pixels, np.dtype(np.uint8), (ROWS, *feature.size, feature.channels)
    return None
