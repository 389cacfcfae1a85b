"""Turns an ONNX file's bytes into plain, checked values. Later stages never see a protobuf message."""

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from engine.errors import EngineError
from engine.formats.onnx_import.errors import MALFORMED, NO_LAYER, Unsupported, quoted, require
from engine.formats.onnx_import.external import is_external, take_in
from engine.formats.onnx_import.graph import Node, OnnxGraph, Port
from engine.kernels.dtypes import Array

OLDEST_OPSET = 7
MAX_NODES = 50_000
OWN_DOMAINS = ("", "ai.onnx")
# Each has this one version.
OTHER_DOMAINS_OPS = {
    "ai.onnx.ml.Binarizer": 1,
    "ai.onnx.ml.ArrayFeatureExtractor": 1,
    "ai.onnx.ml.TreeEnsemble": 5,
    "ai.onnx.preview.FlexAttention": 1,
}


def parse(data: bytes, companions: Mapping[str, Path] | None = None) -> onnx.ModelProto:
    """Parses a model without `onnx.load`, which follows a file's references to others."""
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise EngineError("This is not an ONNX file, or it is damaged or cut short.") from error
    take_in(model.graph, companions or {})
    return model


def metadata_of(model: onnx.ModelProto) -> dict[str, str]:
    return {_text(entry.key): _text(entry.value) for entry in model.metadata_props}


def has_same_graph(model: onnx.ModelProto, other: onnx.ModelProto) -> bool:
    """Returns whether two models have the same graph. The first may store more tensors than the other."""
    ours, theirs = model.graph, other.graph
    stored = {tensor.name: tensor for tensor in ours.initializer}
    return (
        model.opset_import == other.opset_import
        and (ours.node, ours.input, ours.output) == (theirs.node, theirs.input, theirs.output)
        and all(stored.get(tensor.name) == tensor for tensor in theirs.initializer)
    )


def source_of(model: onnx.ModelProto) -> OnnxGraph:
    graph, opset = model.graph, _opset(model)
    if not graph.output:
        raise EngineError("This ONNX file holds no model with outputs.")
    if len(graph.node) > MAX_NODES:
        raise EngineError(f"This model has {len(graph.node):,} nodes, and the limit is {MAX_NODES:,}.")
    tensors = {_text(tensor.name): _array(tensor) for tensor in graph.initializer}
    outputs = [_text(output.name) for output in graph.output]
    nodes, needed = _needed((_node(node, opset) for node in graph.node), outputs)
    # Old files list their weights among their inputs.
    inputs = [_port(each) for each in graph.input if each.name in needed and each.name not in tensors]
    return OnnxGraph(opset, inputs, tensors, nodes, outputs, needed)


def _body(graph: onnx.GraphProto, opset: int) -> OnnxGraph:
    """Returns the graph of a branch or a loop. Its inputs go by position, so none is left out."""
    tensors = {_text(tensor.name): _array(tensor) for tensor in graph.initializer}
    outputs = [_text(output.name) for output in graph.output]
    nodes, needed = _needed((_node(node, opset) for node in graph.node), outputs)
    return OnnxGraph(opset, [*map(_port, graph.input)], tensors, nodes, outputs, needed)


def _opset(model: onnx.ModelProto) -> int:
    opset: int = max((each.version for each in model.opset_import if each.domain in OWN_DOMAINS), default=0)
    newest = onnx.defs.onnx_opset_version()
    if not model.opset_import:
        raise EngineError("This is not an ONNX file, or it is damaged: it names no opset.")
    if opset and not OLDEST_OPSET <= opset <= newest:
        raise EngineError(
            f"This model is of opset {opset}, and opsets {OLDEST_OPSET} to {newest} can be read. "
            "Export it again with another, or convert it with `onnx.version_converter`."
        )
    return opset


def _needed(nodes: Iterable[Node], outputs: list[str]) -> tuple[list[Node], set[str]]:
    """Returns the nodes and the values that the outputs depend on."""
    kept, needed = [], set(outputs)
    for node in reversed(list(nodes)):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(filter(None, node.inputs), node.captured)
    return kept[::-1], needed


def _text(value: str | bytes) -> str:
    """Returns a string as text, since protobuf gives bytes for one that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def _array(tensor: TensorProto) -> Array:
    damaged = EngineError(f"The tensor {quoted(_text(tensor.name))} in this ONNX file is damaged.")
    # `to_array` would open the file that an external tensor names.
    if is_external(tensor) or min(tensor.dims, default=0) < 0:
        raise damaged
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
        raise damaged from error


def _port(value: onnx.ValueInfoProto) -> Port:
    kind = value.type.tensor_type
    sizes = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in kind.shape.dim
    ]
    dtype = _type_name(kind.elem_type) if kind.elem_type else "sequence or optional"
    return Port(_text(value.name), tuple(sizes) if kind.HasField("shape") else None, dtype)


def _type_name(code: int) -> str:
    try:
        return str(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        return "unknown"


def _node(proto: onnx.NodeProto, opset: int) -> Node:
    op = _text(proto.op_type) if proto.domain in OWN_DOMAINS else f"{_text(proto.domain)}.{proto.op_type}"
    inputs, outputs = (list(map(_text, names)) for names in (proto.input, proto.output))
    node = Node(op, _text(proto.name), _module(proto), inputs, outputs)
    try:
        is_own = re.fullmatch(r"[A-Za-z0-9]{1,50}", op) and onnx.defs.has(op, opset)
        require(is_own or op in OTHER_DOMAINS_OPS, NO_LAYER)
        schema, types, defaults = _schema(op, opset)
        require(schema.min_input <= len(inputs) <= schema.max_input and len(outputs) <= schema.max_output)
        require(all(types.get(each.name) == each.type for each in proto.attribute), MALFORMED)
        given: dict[str, Any] = {
            each.name: _body(each.g, opset) if each.type == AttributeProto.GRAPH else _attribute(each)
            for each in proto.attribute
        }
    except Unsupported as refusal:
        node.fault = str(refusal)
        return node
    node.attributes = defaults | given
    node.captured = [name for each in given.values() if isinstance(each, OnnxGraph) for name in each.captured]
    node.chosen = {key for key, value in given.items() if key not in defaults or value != defaults[key]}
    if op == "Cast":
        node.attributes["to"] = _type_name(given.get("to", 0))
    if op == "EyeLike" and "dtype" in given:
        node.attributes["dtype"] = _type_name(given["dtype"])
    return node


@functools.cache
def _schema(op: str, opset: int) -> tuple[onnx.defs.OpSchema, dict[str, Any], dict[str, Any]]:
    domain, _, name = op.rpartition(".")
    schema = onnx.defs.get_schema(name, OTHER_DOMAINS_OPS.get(op, opset), domain)
    declared = schema.attributes.items()
    defaults = {key: _attribute(each.default_value) for key, each in declared if each.default_value.type}
    return schema, {key: each.type for key, each in declared}, defaults


def _attribute(attribute: AttributeProto) -> Any:
    require(not attribute.ref_attr_name)
    value = helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.TENSOR:
            return _array(value)
        case AttributeProto.STRING:
            return _text(value)
        case AttributeProto.STRINGS:
            return list(map(_text, value))
        case AttributeProto.INT | AttributeProto.INTS | AttributeProto.FLOAT | AttributeProto.FLOATS:
            return value
    raise Unsupported(NO_LAYER)


def _module(node: onnx.NodeProto) -> str:
    """Returns the path of the PyTorch module that made a node, which each exporter notes in its own way."""
    for note in node.metadata_props:
        if note.key == "pkg.torch.onnx.name_scopes":
            return ["", *re.findall(r"'([^']*)'", _text(note.value)[:10_000])[:-1]][-1]
    name, path = _text(node.name)[:1000], list[str]()
    for part in name.split("/")[1:-1] if name.startswith("/") else ():
        # A member of a Sequential repeats its owner's name: /layer1/layer1.0/conv1/Conv.
        path[-1:] = [part] if path and part.startswith(f"{path[-1]}.") else [*path[-1:], part]
    return ".".join(path)
