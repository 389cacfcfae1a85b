"""Overrides the export of the layers that find positions, or take computed ones."""

import math

import numpy as np

from engine import layers
from engine.formats.onnx_export.builder import Builder, Operand, Value, overrides
from engine.layers.standard import batch_axis
from engine.ops.positions import resized


@overrides("ArgSort", any_dtype=True)
def _arg_sort(g: Builder, layer: layers.ArgSort, x: Value) -> str:
    axis = batch_axis(layer.axis, x.shape)
    return g.ops("TopK", 2, x, [x.shape[layer.axis]], axis=axis, largest=int(layer.descending))[1]


def _spread(g: Builder, x: Operand, axis: int, size: int) -> str:
    """Repeats x to the result's sizes on the other axes."""
    return g.op("Expand", x, [*resized((1, *g.result), axis, size)])


def _checked(g: Builder, index: Value, size: int) -> tuple[str, str]:
    """Returns positions that a runtime accepts, and whether each was one already."""
    given = g.cast(index, np.int64)
    is_inside = g.op("And", g.op("GreaterOrEqual", given, [-size]), g.op("Less", given, [size]))
    return g.op("Where", is_inside, given, [0]), is_inside


@overrides("Gather", any_dtype=True)
def _gather(g: Builder, layer: layers.Gather, x: Value, index: Value) -> str:
    axis, size = batch_axis(layer.axis, x.shape), x.shape[layer.axis]
    positions, is_inside = _checked(g, index, size)
    positions = _spread(g, positions, axis, index.shape[layer.axis])
    picked = g.op("GatherElements", _spread(g, x, axis, size), positions, axis=axis)
    return g.op("Where", is_inside, picked, math.nan if g.dtype.kind == "f" else 0)


@overrides("ScatterAdd", any_dtype=True)
def _scatter_add(g: Builder, layer: layers.ScatterAdd, x: Value, index: Value, source: Value) -> str:
    axis, size = batch_axis(layer.axis, x.shape), x.shape[layer.axis]
    positions, is_inside = _checked(g, index, size)
    count = max(index.shape[layer.axis], source.shape[layer.axis])
    given = (_spread(g, each, axis, count) for each in (positions, g.op("Where", is_inside, source, 0)))
    return g.op("ScatterElements", _spread(g, x, axis, size), *given, axis=axis, reduction="add")
