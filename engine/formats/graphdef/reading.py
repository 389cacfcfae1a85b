"""Reads GraphDef text into a new graph. Nothing in it is ever evaluated as code."""

import graphlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from engine.core.elementwise import Cast
from engine.core.evaluate import run_serially
from engine.core.graph import Graph
from engine.core.op import Assign, Const, Foreign, Op, Placeholder
from engine.core.tensor import Node
from engine.core.variable import Variable
from engine.errors import EngineError
from engine.formats.graphdef import translations  # noqa: F401 (It registers them.)
from engine.formats.graphdef.attributes import OWN, TENSORFLOW_OPS, op_from_json
from engine.formats.graphdef.messages import dtype_from, parse, read_shape, read_tensor
from engine.kernels.dtypes import Array, Shape
from engine.ordering import stable_order

MAX_OUTPUTS = 1024  # of a node whose op is unknown


def read_graph(text: str) -> Graph:
    message, graph = parse(text), Graph()
    entries = {entry.name: entry for entry in message.node}
    if len(entries) < len(message.node) or "" in entries:
        raise EngineError("Every node of a GraphDef needs a name of its own.")
    output_counts = dict.fromkeys(entries, 1)
    for entry in entries.values():
        for name, index in map(_reference, entry.input):
            if name not in entries or index >= MAX_OUTPUTS:
                raise EngineError(f"`{entry.name}` reads from `{name}:{index}`, which is not in the graph.")
            output_counts[name] = max(output_counts[name], index + 1)
    try:
        order = stable_order(
            {name: [_reference(text)[0] for text in entry.input] for name, entry in entries.items()}
        )
    except graphlib.CycleError as error:
        raise EngineError(f"The nodes {' → '.join(error.args[1])} form a loop.") from None
    for name in order:
        try:
            _add(graph, entries[name], output_counts[name]).definition = entries[name]
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise EngineError(f"The node `{name}` cannot be read: {error}") from None
    return graph


def _reference(text: str) -> tuple[str, int]:
    name, _, index = text.removeprefix("^").partition(":")
    return (name, int(index)) if index.isdecimal() and len(index) < 9 else (text.removeprefix("^"), 0)


def _add(graph: Graph, entry: Any, output_count: int) -> Node:
    attrs = {attr.key: attr.value for attr in entry.attr}
    inputs = [graph.get_tensor_by_name(text) for text in entry.input if not text.startswith("^")]
    controls = tuple(graph.nodes[_reference(text)[0]] for text in entry.input if text.startswith("^"))
    with graph.device(entry.device):
        if entry.op in ("Variable", "VariableV2") and dtype_from(attrs["dtype"].type) is not None:
            node = _add_variable(graph, entry.name, attrs)
        else:
            op = _known_op(entry.op, attrs)
            if isinstance(op, Assign) and not isinstance(inputs[0], Variable):
                op = None
            # TensorFlow's shape tensors may be empty, and its ops take dtypes that ours refuse.
            if op is not None and entry.op in TENSORFLOW_OPS and not _accepts(op, inputs):
                op = None
            node = graph.add(
                op or Foreign(entry.op, attrs, 0 if entry.op == "NoOp" else output_count), inputs, entry.name
            )
    node.control_inputs = controls
    return node


def _accepts(op: Op, inputs: list[Any]) -> bool:
    try:
        if all(tensor.is_initialized for tensor in inputs):
            op.infer(*(tensor.spec for tensor in inputs))
    except TypeError:
        return False
    return True


def _known_op(name: str, attrs: Mapping[str, Any]) -> Op | None:
    if name == "Const":
        value = read_tensor(attrs["value"].tensor)
        return None if value is None else Const(value)
    if name == "Placeholder":
        dtype, shape = (
            dtype_from(attrs["dtype"].type),
            read_shape(attrs["shape"].shape) if "shape" in attrs else None,
        )
        return None if dtype is None else Placeholder(shape, dtype)
    if name == "Cast":
        return None if (dtype := dtype_from(attrs["DstT"].type)) is None else Cast(dtype)
    if name in TENSORFLOW_OPS - {"VariableV2"} or name == "AddV2":
        return Op.by_name[name.removesuffix("V2")]()
    if name.startswith(OWN) and (kind := Op.by_name.get(name.removeprefix(OWN))) and kind is not Foreign:
        return op_from_json(kind, {key: value.s.decode() for key, value in attrs.items()})
    return None


def _add_variable(graph: Graph, name: str, attrs: Mapping[str, Any]) -> Node:
    def initial_value(shape: Shape, random: np.random.Generator) -> Array:
        """Returns the initial value, which TensorFlow keeps in the node that first assigns the variable."""
        assignment = graph.get_node(f"{name}/Assign")
        if assignment is None or not isinstance(assignment.op, Assign):
            raise EngineError(
                f"The variable `{name}` has no value, and no node `{name}/Assign` to give it one."
            )
        return np.asarray(run_serially([assignment.inputs[1]], {})[0])

    role = attrs["_layersmith_role"].s.decode() if "_layersmith_role" in attrs else "trainable"
    shape, dtype = read_shape(attrs["shape"].shape), dtype_from(attrs["dtype"].type)
    assert dtype is not None
    variable = graph.variable(name, shape, role == "trainable", dtype=dtype, initializer=initial_value)
    if "_layersmith_value" in attrs:
        variable.set_value(np.asarray(read_tensor(attrs["_layersmith_value"].tensor)))
    if role in ("seed", "step"):
        setattr(graph, role, variable)
    assert variable.node is not None
    return variable.node
