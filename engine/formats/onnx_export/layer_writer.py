"""Writes one layer: by its override if it has one, and otherwise from its traced ops."""

from collections.abc import Sequence

from onnx import helper

from engine.core.op import Spec
from engine.core.tensor import Tensor
from engine.formats.idioms import Instruction
from engine.formats.onnx_export import (  # noqa: F401 (They register their overrides.)
    elementwise,
    normalization,
    positions,
    sequences,
    spatial,
)
from engine.formats.onnx_export.builder import ANY_DTYPE, OVERRIDES, Builder, Rule, Value, value_info
from engine.formats.onnx_export.op_rules import FLOAT32_ONLY, OP_RULES
from engine.formats.op_trace import (
    SublayerCall,
    instructions_for,
    masks_of,
    new_masks,
    override_for,
    rule_for,
    trace_ops,
)
from engine.kernels.dtypes import FLOAT32
from engine.layers import Embedding
from engine.layers.layer import Layer
from engine.ops.scan import Scan


def write_layer(g: Builder, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Adds the layer's nodes, and names its outputs and any mask that it makes."""
    rule = override_for(OVERRIDES, layer, inputs)
    if rule and _write_override(g, rule, layer, inputs, outputs):
        return
    trace = trace_ops(layer, inputs)
    g.assign(trace.inputs, [*map(g.name_of, [*inputs, *masks_of(inputs)])])
    outer, g.layer_inputs = g.layer_inputs, [*trace.inputs, *g.layer_inputs]
    for instruction in trace.instructions:
        _write(g, instruction)
    g.layer_inputs = outer
    g.assign([*outputs, *new_masks(inputs, outputs)], [*map(g.name_of, trace.outputs)])


def _write_override(
    g: Builder, rule: Rule, layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> bool:
    """Returns whether the rule took this layer."""
    names, g.result, g.dtype = [*map(g.name_of, inputs)], outputs[0].shape[1:], inputs[0].dtype
    if is_converted := g.dtype != FLOAT32 and type(layer).__name__ not in ANY_DTYPE:
        names, g.dtype = [g.cast(name, FLOAT32) for name in names], FLOAT32
    values = [
        Value(name, x.shape[1:], g.name_of(x.mask) or None) for name, x in zip(names, inputs, strict=True)
    ]
    if masks := new_masks(inputs, outputs):
        assert isinstance(layer, Embedding)
        g.assign(masks, sequences.padding_mask(g, layer, *values))
    if results := rule(g, layer, *values):
        g.assign(outputs, results, convert=is_converted)
    return bool(results)


def _write(g: Builder, instruction: Instruction) -> None:
    op, inputs, outputs = instruction.op, instruction.inputs, instruction.outputs
    if isinstance(op, SublayerCall):
        g.assign(op.inputs, [*map(g.name_of, inputs[: len(op.inputs)])])
        write_layer(g, op.layer, op.inputs, op.outputs)
        g.assign(outputs[: len(op.outputs)], [*map(g.name_of, op.outputs)])
    elif isinstance(op, Scan):
        g.assign(outputs, _scan(g, op, inputs))
    else:
        _write_op(g, op, inputs, outputs)


def _write_op(g: Builder, op: object, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    g.dtype = (inputs or outputs)[0].dtype
    if is_converted := g.dtype != FLOAT32 and isinstance(op, FLOAT32_ONLY):
        converted = [Tensor(Spec(x.shape, FLOAT32)) for x in inputs]
        g.assign(converted, [g.cast(x, FLOAT32) for x in inputs])
        inputs, g.dtype = converted, FLOAT32
    g.assign(outputs, rule_for(OP_RULES, op)(g, op, outputs[0], *inputs), convert=is_converted)


def _scan(g: Builder, op: Scan, inputs: Sequence[Tensor]) -> list[str]:
    """Writes the step as a subgraph, which reads the scan's constants from the graph around it."""
    body, count = op.body, op.carries + op.sequences
    names = [g.fresh_name("step") for _ in range(count)]
    g.assign(body.inputs, [*names, *map(g.name_of, inputs[count:])])
    outer, g.nodes = g.nodes, []
    for instruction in instructions_for(body.outputs, body.inputs):
        _write(g, instruction)
    takes = [*map(value_info, names, body.inputs)]
    gives = [value_info(g.op("Identity", y), y) for y in body.outputs]
    step, g.nodes = helper.make_graph(g.nodes, g.fresh_name("body"), takes, gives), outer
    settings = {"body": step, "num_scan_inputs": op.sequences}
    if op.reverse:
        settings["scan_input_directions"] = [1] * op.sequences
        settings["scan_output_directions"] = [1] * (len(gives) - op.carries) or None
    return g.ops("Scan", len(gives), *inputs[:count], **settings)
