"""Defines how ops are spelt in a GraphDef."""

import dataclasses
import json
import types
import typing
from typing import Any

import numpy as np

from engine.core.body import Body
from engine.core.graph import Graph
from engine.core.op import Op
from engine.kernels.dtypes import as_dtype

# These have TensorFlow's names, inputs and meaning. All others go under OWN, with their fields as JSON.
TENSORFLOW_OPS = frozenset({
    "Abs", "Add", "Assign", "Cast", "Const", "Equal", "Erf", "Exp", "Less", "LessEqual", "Log", "Mul",
    "Placeholder", "Pow", "RealDiv", "Relu", "Sigmoid", "Softplus", "Sqrt", "StopGradient", "Sub", "Tanh",
    "VariableV2",
})  # fmt: skip
OWN = "Layersmith>"


def fields_as_json(op: Op) -> dict[str, str]:
    fields: Any = dataclasses.fields(op) if dataclasses.is_dataclass(op) else ()
    return {field.name: json.dumps(getattr(op, field.name), default=_plain) for field in fields}


def op_from_json(kind: type[Op], texts: dict[str, str]) -> Op:
    hints = typing.get_type_hints(kind) if texts else {}
    return kind(**{name: _typed(json.loads(text), hints[name]) for name, text in texts.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, Body):
        ends = {side: [tensor.name for tensor in getattr(value, side)] for side in ("inputs", "outputs")}
        return {"graph": value.graph.as_graph_def(), **ends}
    return np.dtype(value).name


def _typed(value: Any, hint: Any) -> Any:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        return None if value is None else _typed(value, members[0])
    if origin is np.dtype:
        return as_dtype(str(value))
    if origin is tuple:
        hints = members[:1] * len(value) if members[-1] is ... else members
        return tuple(_typed(*pair) for pair in zip(value, hints, strict=True))
    if hint is Body:
        graph = Graph.parse_from_string(value["graph"])
        return Body(
            graph,
            *([graph.get_tensor_by_name(name) for name in value[side]] for side in ("inputs", "outputs")),
        )
    if issubclass(hint, tuple):
        return hint(*_typed(value, tuple[int, ...]))
    if type(value) is not hint and (hint, type(value)) != (float, int):
        raise TypeError(f"{value!r} is not {hint.__name__}")
    return value
