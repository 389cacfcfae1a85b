"""Writes loops and branches. Their nodes may read any value from around them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike
from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from app.exporting.raw.graph import RawGraph
from engine.formats.onnx_export.builder import Operand


def either(
    g: RawGraph, flag: str, then: Callable[[], str], otherwise: Callable[[], str], dtype: DTypeLike
) -> str:
    """Returns what one of two branches gives. The other is not run."""
    return g.op(
        "If",
        flag,
        then_branch=_subgraph(g, [], lambda: [then()], [dtype]),
        else_branch=_subgraph(g, [], lambda: [otherwise()], [dtype]),
    )


def joined_parts(g: RawGraph, count: str, part: Callable[[str], str], empty: np.ndarray, axis: int) -> str:
    """Returns the parts for the numbers below `count`, made one at a time and joined to an empty array."""
    return looped(g, count, lambda joined, n: g.op("Concat", joined, part(n), axis=axis), empty, empty.dtype)


def looped(g: RawGraph, count: str, step: Callable[[str, str], str], first: Operand, dtype: DTypeLike) -> str:
    """Returns a value after `step(value, number)` has replaced it for each number below `count`."""
    number, goes_on, value = (g.fresh_name(each) for each in ("number", "goes_on", "value"))
    inputs = [
        helper.make_tensor_value_info(number, TensorProto.INT64, []),
        helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
        _of_any_shape(value, dtype),
    ]
    body = _subgraph(g, inputs, lambda: [goes_on, step(value, number)], [bool, dtype])
    return g.op("Loop", count, np.array(True), first, body=body)


def _subgraph(
    g: RawGraph, inputs: list[ValueInfoProto], write: Callable[[], list[str]], dtypes: Sequence[DTypeLike]
) -> GraphProto:
    outer, g.nodes = g.nodes, []
    outputs = [_of_any_shape(g.op("Identity", x), dtype) for x, dtype in zip(write(), dtypes, strict=True)]
    inner, g.nodes = g.nodes, outer
    return helper.make_graph(inner, g.fresh_name("graph"), inputs, outputs)


def _of_any_shape(name: str, dtype: DTypeLike) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
