"""Takes the network out of an `onnx-raw` model, and puts another in its place."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from app.exporting.raw.model import NETWORK, unlike
from app.learning.recipe import Recipe
from engine.formats.onnx_export.builder import with_inner_nodes
from engine.kernels.dtypes import Array


class NetworkPorts:
    """Names the values at which the recipe's steps end and begin again."""

    def __init__(self, model: ModelProto, recipe: Recipe) -> None:
        public = {each.name for each in (*model.graph.input, *model.graph.output)}

        def value(layer: str) -> str:
            return unlike(NETWORK + layer, public, "_")  # It gives way to a column of that name.

        self._encoders = (preprocessing := recipe.for_rows(None)).inputs
        self.inputs = {name: value(name) for name in preprocessing.inputs}
        self.outputs = {name: value(name) for name in preprocessing.targets}
        makers = {name: node for node in model.graph.node for name in node.output}
        self.members = {
            name: _averaged(makers, output) if recipe.members > 1 else []
            for name, output in self.outputs.items()
        }
        """Holds for each output of an ensemble the values that it is the mean of."""

    def network_of(self, model: ModelProto) -> ModelProto:
        """Returns the model's own nodes and weights between these ports. Members' outputs are given too."""
        nodes = [node for node in model.graph.node if node.name.startswith(NETWORK)]
        inputs = [
            helper.make_tensor_value_info(
                self.inputs[name],
                TensorProto.INT64 if each.vocabulary else TensorProto.FLOAT,
                ["rows", *each.shape],
            )
            for name, each in self._encoders.items()
        ]
        names = [*self.outputs.values(), *(name for each in self.members.values() for name in each)]
        outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in dict.fromkeys(names)]
        return _like(model, nodes, inputs, outputs, model.graph.initializer)

    def feed(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        return {value: np.ascontiguousarray(inputs[name]) for name, value in self.inputs.items()}


def grafted(model: ModelProto, network: ModelProto) -> ModelProto:
    """Returns the model with another network between the recipe's steps, which stay as they are."""
    graph, own = model.graph, network.graph
    places = [place for place, node in enumerate(graph.node) if node.name.startswith(NETWORK)]
    for node in own.node:
        node.name = NETWORK + (node.name or node.output[0]).removeprefix(NETWORK)
    nodes = [*graph.node[: places[0]], *own.node, *graph.node[places[-1] + 1 :]]
    values = {name for node in own.node for name in node.output}
    weights = {each.name: each for each in (*graph.initializer, *own.initializer) if each.name not in values}
    whole = _like(model, nodes, graph.input, graph.output, weights.values())
    whole.metadata_props.extend(model.metadata_props)
    return whole


def _averaged(makers: Mapping[str, NodeProto], mean: str) -> list[str]:
    node = makers[mean]
    while node.op_type != "Sum":
        node = makers[node.input[0]]
    return list(node.input)


def _like(
    model: ModelProto,
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    weights: Iterable[TensorProto],
) -> ModelProto:
    """Returns a model of these nodes at the opsets of `model`, with those of the weights that they read."""
    read = {name for node in nodes for each in with_inner_nodes(node) for name in each.input}
    graph = helper.make_graph(
        nodes, model.graph.name, inputs, outputs, [x for x in weights if x.name in read]
    )
    return helper.make_model(
        graph,
        producer_name=model.producer_name,
        ir_version=model.ir_version,
        opset_imports=model.opset_import,
    )
