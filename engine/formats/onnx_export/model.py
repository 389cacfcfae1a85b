"""Turns a document into an ONNX graph, whose initializers are the checkpoint's tensors as they are."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from onnx import ModelProto, ValueInfoProto, helper

from engine.core.tensor import Tensor
from engine.document import Binding
from engine.formats.layer_tree import LayerUse, Wiring, trace_layers
from engine.formats.onnx_export.builder import Builder, value_info, with_inner_nodes
from engine.formats.onnx_export.layer_writer import write_layer
from engine.formats.onnx_export.streaming import serialized
from engine.formats.op_trace import blaming
from engine.formats.tensors import StreamedTensor
from engine.kernels.dtypes import is_float
from engine.layers.ensemble import of_all_members

# The oldest with LayerNormalization, so that the most runtimes can read the file.
OPSET, IR_VERSION = 17, 8


def write_onnx(
    graph: Any,
    tensors: Iterable[StreamedTensor],
    args: Mapping[str, Any] | None = None,
    binding: Binding | None = None,
    metadata: Mapping[str, str] | None = None,
    members: int = 1,
) -> Iterator[bytes]:
    """Returns the file's bytes in chunks. What cannot be written is refused before the first."""
    model, weights = onnx_model(graph, tensors, args, binding, members)
    helper.set_model_props(model, dict(metadata or {}))
    return serialized(model, weights)


def onnx_model(
    graph: Any,
    tensors: Iterable[StreamedTensor],
    args: Mapping[str, Any] | None,
    binding: Binding | None,
    members: int,
) -> tuple[ModelProto, list[StreamedTensor]]:
    """Returns the model without its weights, and the weights that it reads."""
    networks, wirings = zip(
        *(trace_layers(graph, args, binding, members) for _ in range(members)), strict=True
    )
    wiring = wirings[0]
    inputs = {name: wiring.uses[name].outputs[0] for name in wiring.ports}
    outputs = {str(link): wiring.uses[link.layer].outputs[link.output] for link in wiring.outputs}
    states = of_all_members([network.named_states() for network in networks])
    # `param_names` can give a tensor the name of an Input or an output.
    names = {name: f"/{name}" if name in inputs or name in outputs else name for name in states}
    walk = _Walk(Builder({state: names[name] for name, state in states.items()}))
    by_output = zip(*(walk.wiring(each, [*inputs]) for each in wirings), strict=True)
    results = {
        name: walk.mean(name, x, values) for (name, x), values in zip(outputs.items(), by_output, strict=True)
    }
    nodes, needed = walk.builder.needed_for(results.values())

    computed = {name for node in nodes for name in node.output}
    given = {value: name for name, value in results.items() if value in computed}
    for node in chain.from_iterable(map(with_inner_nodes, nodes)):
        node.input[:] = [given.get(name, name) for name in node.input]
        node.output[:] = [given.get(name, name) for name in node.output]
    nodes += [
        helper.make_node("Identity", [given.get(value, value)], [name], f"{name}/output")
        for name, value in results.items()
        if given.get(value, value) != name
    ]
    constants = [constant for constant in walk.builder.constants if constant.name in needed]
    model = helper.make_model(
        helper.make_graph(nodes, "model", _described(inputs), _described(outputs), constants),
        producer_name="Layersmith",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    weights = [replace(tensor, name=names[tensor.name]) for tensor in tensors]
    return model, [tensor for tensor in weights if tensor.name in needed]


def _described(tensors: Mapping[str, Tensor]) -> list[ValueInfoProto]:
    return [value_info(name, x) for name, x in tensors.items()]


class _Walk:
    """Writes the model's layers in order. Each method takes and gives the names of values."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def wiring(self, wiring: Wiring, inputs: list[str]) -> list[str]:
        values = {port: [name] for port, name in zip(wiring.ports, inputs, strict=True)}
        for name, use in wiring.uses.items():
            if name not in values:
                values[name] = self._use(use, [values[at.layer][at.output] for at in use.entry.inputs])
            if inputs and not use.inputs:
                pairs = zip(values[name], use.outputs, strict=True)
                values[name] = [self._for_every_row(value, tensor, inputs[0]) for value, tensor in pairs]
        return [values[link.layer][link.output] for link in wiring.outputs]

    def mean(self, name: str, output: Tensor, values: Sequence[str]) -> str:
        """Returns an output of an ensemble, given its members'. Whole numbers are the first member's."""
        if len(values) == 1 or not is_float(output.dtype):
            return values[0]
        g = self.builder
        g.path, g.dtype = name, output.dtype
        return g.op("Div", g.op("Sum", *values), len(values))

    def _for_every_row(self, value: str, tensor: Tensor, like: str) -> str:
        g = self.builder
        return g.op("Expand", value, g.op("Concat", g.op("Shape", like, end=1), [*tensor.shape[1:]], axis=0))

    def _use(self, use: LayerUse, inputs: list[str]) -> list[str]:
        if use.wiring:
            return self.wiring(use.wiring, inputs)
        for copy in use.copies:
            inputs = self._use(copy, inputs)
        return inputs if use.copies else self._layer(use, inputs)

    def _layer(self, use: LayerUse, inputs: list[str]) -> list[str]:
        g = self.builder
        g.path = use.path
        g.assign(use.inputs, inputs)
        with blaming(use.path, use.layer, "as ONNX"):
            write_layer(g, use.layer, use.inputs, use.outputs)
        return [*map(g.name_of, use.outputs)]
