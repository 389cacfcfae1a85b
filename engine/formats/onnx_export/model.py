"""From a document to an ONNX graph, whose initializers are the checkpoint's tensors as they are."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from onnx import ValueInfoProto, helper

from engine.core.tensor import Tensor
from engine.document import Binding
from engine.errors import EngineError
from engine.formats.onnx_export import positions, sequences, spatial  # noqa: F401 (They register their rules.)
from engine.formats.onnx_export.builder import ANY_DTYPE, FLOAT64_TOO, RULES, Builder, Value
from engine.formats.onnx_export.streaming import serialized
from engine.formats.steps import Step, Wiring, trace
from engine.formats.tensors import StreamedTensor
from engine.kernels.dtypes import FLOAT32
from engine.layers import Embedding

# The oldest with LayerNormalization, so that the most runtimes can read the file.
OPSET, IR_VERSION = 17, 8


def write_onnx(
    graph: Any,
    tensors: Iterable[StreamedTensor],
    args: Mapping[str, Any] | None = None,
    binding: Binding | None = None,
    metadata: Mapping[str, str] | None = None,
) -> Iterator[bytes]:
    """The file's bytes, piece by piece. What cannot be written is refused before the first."""
    network, wiring = trace(graph, args, binding)
    inputs = {name: wiring.steps[name].outputs[0] for name in wiring.ports}
    outputs = {str(link): wiring.steps[link.layer].outputs[link.output] for link in wiring.outputs}
    states = network.named_states()
    # `param_names` can give a tensor the name of an Input or an output.
    names = {name: f"/{name}" if name in inputs or name in outputs else name for name in states}
    walk = _Walk(Builder({state: names[name] for name, state in states.items()}))
    results = dict(zip(outputs, walk.wiring(wiring, [*inputs]), strict=True))
    nodes, needed = walk.builder.needed_for(results.values())

    given = {value: name for name, value in results.items() if value not in inputs}
    for node in nodes:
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
    helper.set_model_props(model, dict(metadata or {}))
    weights = [replace(tensor, name=names[tensor.name]) for tensor in tensors]
    return serialized(model, [tensor for tensor in weights if tensor.name in needed])


def _described(tensors: Mapping[str, Tensor]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), ["batch", *x.shape[1:]])
        for name, x in tensors.items()
    ]


class _Walk:
    """Each method takes and gives the names of values."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._masks: dict[Tensor | None, str | None] = {None: None}

    def wiring(self, wiring: Wiring, inputs: list[str]) -> list[str]:
        values = {port: [name] for port, name in zip(wiring.ports, inputs, strict=True)}
        for name, step in wiring.steps.items():
            if name not in values:
                values[name] = self._step(step, [values[at.layer][at.output] for at in step.entry.inputs])
            if inputs and not step.inputs:
                pairs = zip(values[name], step.outputs, strict=True)
                values[name] = [self._for_every_row(value, tensor, inputs[0]) for value, tensor in pairs]
        return [values[link.layer][link.output] for link in wiring.outputs]

    def _for_every_row(self, value: str, tensor: Tensor, like: str) -> str:
        g = self.builder
        return g.op("Expand", value, g.op("Concat", g.op("Shape", like, end=1), [*tensor.shape[1:]], axis=0))

    def _step(self, step: Step, inputs: list[str]) -> list[str]:
        if step.wiring:
            return self.wiring(step.wiring, inputs)
        for copy in step.copies:
            inputs = self._step(copy, inputs)
        return inputs if step.copies else self._layer(step, inputs)

    def _layer(self, step: Step, inputs: list[str]) -> list[str]:
        if step.type not in RULES:
            raise EngineError(f"`{step.path}` ({step.type}) cannot be written as ONNX.")
        g, first = self.builder, step.outputs[0]
        g.path, g.result, g.dtype = step.path, first.shape[1:], (step.inputs or step.outputs)[0].dtype
        has_kernel = step.type in ANY_DTYPE or (step.type in FLOAT64_TOO and g.dtype == "float64")
        if is_converted := g.dtype != FLOAT32 and not has_kernel:
            inputs, g.dtype = [g.cast(name, FLOAT32) for name in inputs], FLOAT32
        values = [
            Value(name, tensor.shape[1:], self._masks[tensor.mask])
            for name, tensor in zip(inputs, step.inputs, strict=True)
        ]
        if first.mask not in self._masks:
            assert isinstance(step.layer, Embedding)
            self._masks[first.mask] = sequences.padding_mask(g, step.layer, *values)
        result = RULES[step.type](g, step.layer, *values)
        outputs = [result] if isinstance(result, str) else result
        return [g.cast(name, first.dtype) for name in outputs] if is_converted else outputs
