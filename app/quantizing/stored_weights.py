"""Stores as int8 the weights of operators that have no standard int8 form, and so compute in float32."""

import math
from collections import defaultdict

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from engine.formats.onnx_export.builder import with_inner_nodes
from engine.kernels.dtypes import Array

LEVELS = 127
MIN_VALUES = 1024
"""A smaller weight stays in float32, as its scales and their nodes would take most of what it saves."""

_READERS = ("Gather", "Einsum", "MatMul", "Gemm", "Conv", "ConvTranspose", "RNN", "LSTM", "GRU")
_MIN_VALUES_PER_SCALE = 32


def store_as_int8(graph: GraphProto) -> None:
    """Replaces each large float32 weight of such an operator by int8 values and their scales."""
    readers = defaultdict[str, list[NodeProto]](list)
    for node in (each for outer in graph.node for each in with_inner_nodes(outer)):
        for name in node.input:
            readers[name].append(node)
    outer_values = {name for node in graph.node for name in node.output}
    restoring, lookups = list[NodeProto](), dict[str, list[NodeProto]]()
    for weight in list(graph.initializer):
        name, own = weight.name, readers[weight.name]
        is_large = len(weight.dims) > 1 and math.prod(weight.dims) >= MIN_VALUES
        if not (
            is_large and weight.data_type == TensorProto.FLOAT and all(x.op_type in _READERS for x in own)
        ):
            continue
        if not own or not np.isfinite(values := numpy_helper.to_array(weight)).all():
            continue
        levels, scales = _levels_and_scales(values)
        weight.CopyFrom(numpy_helper.from_array(levels, f"{name}/int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
        if all(_is_lookup(node) and node.output[0] in outer_values for node in own):
            lookups |= {node.output[0]: _looked_up(node) for node in own}
        else:
            restoring += _restored(name)
    nodes = [*restoring, *(each for node in graph.node for each in lookups.get(node.output[0], [node]))]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _levels_and_scales(values: Array) -> tuple[Array, Array]:
    """Gives each row its own scale, as the rows of an embedding differ widely. Short rows share one."""
    long_enough = (x for x in range(values.ndim) if math.prod(values.shape[x:]) >= _MIN_VALUES_PER_SCALE)
    axes = tuple(range(max(1, *long_enough), values.ndim))
    scales = np.maximum(np.abs(values).max(axis=axes, keepdims=True) / LEVELS, np.finfo(np.float32).tiny)
    return np.rint(values / scales).astype(np.int8), scales.astype(np.float32)


def _is_lookup(node: NodeProto) -> bool:
    return node.op_type == "Gather" and all(each.i == 0 for each in node.attribute)


def _looked_up(node: NodeProto) -> list[NodeProto]:
    """Returns nodes that restore only the rows that are asked for, so the table stays small in memory too."""
    (table, places), (rows,) = node.input, node.output
    gathers = [_node("Gather", [f"{table}/{part}", places], f"{rows}/{part}") for part in ("int8", "scales")]
    return [*gathers, *_restored(rows)]


def _restored(name: str) -> list[NodeProto]:
    """Avoids DequantizeLinear, which onnxruntime runs for each batch, whereas it folds these once."""
    cast = _node("Cast", [f"{name}/int8"], f"{name}/levels", to=TensorProto.FLOAT)
    return [cast, _node("Mul", [f"{name}/levels", f"{name}/scales"], name)]


def _node(kind: str, inputs: list[str], output: str, **attributes: int) -> NodeProto:
    return helper.make_node(kind, inputs, [output], f"{output}/{kind}", None, None, None, **attributes)
