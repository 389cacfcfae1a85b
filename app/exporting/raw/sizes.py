"""Computes with sizes that are known only when the file runs. Each is an int64 with no axes."""

import numpy as np

from app.exporting.raw.graph import RawGraph, integer
from engine.formats.onnx_export.builder import Operand


def size_of(g: RawGraph, values: str, axis: int) -> str:
    return g.op("Gather", g.op("Shape", values), integer(axis))


def sizes(g: RawGraph, *each: Operand) -> str:
    """Returns the sizes as one list."""
    return g.op("Concat", *(g.op("Unsqueeze", size, [0]) for size in each), axis=0)


def up_to(g: RawGraph, count: Operand) -> str:
    return g.op("Range", integer(0), count, integer(1))


def divided_up(g: RawGraph, size: Operand, divisor: Operand) -> str:
    return g.op("Div", g.op("Add", size, g.op("Sub", divisor, integer(1))), divisor)


def real(g: RawGraph, values: Operand) -> str:
    return g.cast(values, np.float64)


def whole(g: RawGraph, values: Operand) -> str:
    """Returns the values as int64, rounded toward zero."""
    return g.cast(values, np.int64)
