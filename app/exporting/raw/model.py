"""Puts a checkpoint's preprocessing before its network, and its decoding after it."""

import json
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Literal

import numpy as np
from onnx import GraphProto, ModelProto, helper, version_converter

from app.errors import Refusal
from app.exporting import raw
from app.exporting.raw import sound
from app.exporting.raw.archive import zipped
from app.exporting.raw.graph import INSTEAD, ML_DOMAIN, Port, RawGraph
from app.exporting.raw.rules import FEATURE_RULES, RUN_RULES, TASK_RULES, encoded
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from engine.formats import StreamedTensor
from engine.formats.onnx_export.model import onnx_model
from engine.formats.onnx_export.streaming import serialized
from engine.limits import limits_lifted

OPSET, ML_OPSET, IR_VERSION = 20, 2, 9  # The oldest that can split strings.
SIGNATURE_KEY = "layersmith.signature"
NETWORK = "network/"
"""Starts the names of the network's own nodes and weights."""

for _module in iter_modules(raw.__path__):  # Each registers its own rules.
    import_module(f"{raw.__name__}.{_module.name}")


@dataclass(frozen=True)
class RawModel:
    model: ModelProto
    """Holds all but the weights."""
    weights: list[StreamedTensor]
    files: dict[str, bytes]
    """Holds what goes with the model in a zip, such as `tokenizer.json`."""

    def chunks(self) -> Iterator[bytes]:
        """Returns the download's bytes. They can be read once."""
        chunks = serialized(self.model, self.weights)
        return zipped(chunks, self.files) if self.files else chunks


def raw_suffix(recipe: Recipe) -> Literal["onnx", "zip"]:
    """Returns what kind of file the download is, or refuses a model with a step that has no rule."""
    features = _exportable(recipe).features()
    return "zip" if any(each.has_words and all(each.shape) for each in features) else "onnx"


def raw_model(graph: dict[str, Any], tensors: Iterable[StreamedTensor], recipe: Recipe) -> RawModel:
    """Returns the model that takes raw input, or refuses one with a step that has no rule."""
    preprocessing, g = _exportable(recipe), RawGraph(recipe)
    g.path = "encode"
    flat = {name: encoded(g, encoder.features) for name, encoder in preprocessing.inputs.items()}
    for name, rows in flat.items():
        feed = g.reshape(sound.for_each_window(g, rows), preprocessing.inputs[name].shape)
        g.nodes.append(helper.make_node("Identity", [feed], [NETWORK + name], f"feed/{name}"))
    network, weights = _network(graph, tensors, recipe)
    g.nodes += network.node
    g.constants += network.initializer
    g.path = "decode"
    for name, target in preprocessing.targets.items():
        g.head = name if preprocessing.has_heads else None
        TASK_RULES[target.task](g, target, sound.pooled(g, target, NETWORK + name))
    return _finished(g, weights)


def _exportable(recipe: Recipe) -> Preprocessing:
    if (preprocessing := recipe.preprocessing) is None:
        raise Refusal(
            "These weights were uploaded without preprocessing, so no file of them can take raw input. "
            "Download them as `onnx`."
        )
    for target in preprocessing.targets.values():
        if target.task not in TASK_RULES:
            raise Refusal(f"`onnx-raw` is not made for a model whose task is `{target.task}`. {INSTEAD}")
    for feature in preprocessing.features():
        if feature.kind not in (*FEATURE_RULES, *RUN_RULES):
            raise Refusal(
                f"`onnx-raw` has no standard operators to read `{feature.column}`, which is encoded as "
                f"`{feature.kind}`. {INSTEAD}"
            )
    return preprocessing


def _network(
    graph: dict[str, Any], tensors: Iterable[StreamedTensor], recipe: Recipe
) -> tuple[GraphProto, list[StreamedTensor]]:
    """Returns the plain export at this file's opset, with `NETWORK` before each name."""
    with limits_lifted():
        model, weights = onnx_model(graph, tensors, recipe.args, recipe.binding, recipe.members)
    # The converter must know the weights' shapes, but not their values.
    model.graph.input.extend(
        helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape)
        for x in weights
    )
    network = version_converter.convert_version(model, OPSET).graph
    _rename(network, lambda name: NETWORK + name)
    for node in network.node:
        node.name = NETWORK + (node.name or node.output[0])
    return network, [replace(tensor, name=NETWORK + tensor.name) for tensor in weights]


def _finished(g: RawGraph, weights: list[StreamedTensor]) -> RawModel:
    inputs = [*g.inputs.values()]
    # An input always has its column's name, so whatever else has that name gives way.
    outputs = [replace(port, name=unlike(port.name, g.inputs, "output_")) for port in g.outputs]
    public = {port.value: port.name for port in (*inputs, *outputs)}
    taken = set(public.values())

    def final(name: str) -> str:
        return public[name] if name in public else unlike(name, taken, "_")

    graph = helper.make_graph(g.nodes, "model", [], [], g.constants)
    _rename(graph, final)
    graph.input.extend(map(Port.value_info, inputs))
    graph.output.extend(map(Port.value_info, outputs))
    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain for node in g.nodes):
        opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
    model = helper.make_model(graph, producer_name="Layersmith", ir_version=IR_VERSION, opset_imports=opsets)
    signature = {"inputs": [*map(Port.to_json, inputs)], "outputs": [*map(Port.to_json, outputs)]}
    helper.set_model_props(model, {SIGNATURE_KEY: json.dumps(signature)})
    return RawModel(model, [replace(tensor, name=final(tensor.name)) for tensor in weights], g.files)


def unlike(name: str, taken: Container[str], prefix: str) -> str:
    """Returns the name, with the prefix before it as often as it takes to be none of those `taken`."""
    while name in taken:
        name = prefix + name
    return name


def _rename(graph: GraphProto, new: Callable[[str], str]) -> None:
    """Renames every value of a graph and of its subgraphs."""
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.name = new(value.name)
    for constant in graph.initializer:
        constant.name = new(constant.name)
    for node in graph.node:
        node.input[:] = [name and new(name) for name in node.input]
        node.output[:] = [name and new(name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, new)
