"""Traces one layer into a list of instructions. Both exports write any layer from that list."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from engine import ops
from engine.core.graph import Graph, get_default_graph
from engine.core.op import Assign
from engine.core.tensor import BATCH, Node, Tensor
from engine.errors import EngineError
from engine.formats.idioms import Instruction, constant_value, instruction_for
from engine.layers.layer import Layer, as_outputs
from engine.layers.standard import LAYER_TYPES
from engine.ops.scan import Scan

_PROBE_ROWS = 7  # A second trace with so many rows shows which numbers were computed from the batch size.


class Unexportable(EngineError):
    """A layer cannot be exported. The message continues a sentence that starts with the layer's name."""


@contextmanager
def blaming(path: str, layer: Layer, target: str) -> Iterator[None]:
    try:
        yield
    except Unexportable as error:
        name = f"`{path}` ({type(layer).__name__})"
        raise EngineError(f"{name} cannot be written {target}, since it {error}") from None


@dataclass(frozen=True, eq=False)
class SublayerCall:
    """Calls another layer. Masks follow the instruction's inputs, and new masks its outputs.

    It holds copies of those tensors, with the masks that they had at the call.
    """

    layer: Layer
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class OpTrace(NamedTuple):
    inputs: list[Tensor]  # followed by their masks
    instructions: list[Instruction]
    outputs: list[Tensor]  # followed by the masks that the layer made


def masks_of(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Returns the tensors' masks in order, each once."""
    return [*dict.fromkeys(x.mask for x in tensors if x.mask is not None)]


def new_masks(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    return [mask for mask in masks_of(outputs) if mask not in masks_of(inputs)]


def override_for(rules: Mapping[str, Any], layer: Layer, inputs: Sequence[Tensor]) -> Any:
    """Returns the rule for exactly this type, if it has one. Rules take the batch to be on axis 0 alone."""
    name = type(layer).__name__
    is_batch_first = all(size % BATCH for x in inputs for size in x.shape[1:])
    return rules.get(name) if is_batch_first and LAYER_TYPES.get(name) is type(layer) else None


def rule_for(rules: Mapping[type, Any], op: object) -> Any:
    """Returns a format's rule for an op, and refuses an op that has none."""
    if type(op) not in rules:
        raise Unexportable(
            f"uses the op {type(op).__name__}, which has no export rule. "
            "Compose it of other ops, or add a rule to that format's `op_rules.py`."
        )
    return rules[type(op)]


def batch_terms(size: int) -> tuple[int, int]:
    """Returns the factor and the power for which a traced size is `factor * batch ** power`."""
    power = 0
    while size and size % BATCH == 0:
        size, power = size // BATCH, power + 1
    if size > BATCH // 2:
        raise Unexportable("adds rows to the batch or cuts some off. Let it treat all rows alike.")
    return size, power


def batch_axis_in(tensors: Sequence[Tensor]) -> tuple[Tensor, int, int]:
    """Returns a tensor and an axis whose size is a multiple of the batch size, and that multiple."""
    for x in tensors:
        for axis, size in enumerate(x.shape):
            if size % BATCH == 0 and size // BATCH % BATCH:
                return x, axis, size // BATCH
    raise Unexportable("needs the batch size, which none of its inputs has.")


def trace_ops(layer: Layer, inputs: Sequence[Tensor], training: bool = False) -> OpTrace:
    """Returns what the layer does with tensors like these. Nothing runs, and no weight is allocated."""
    layer.train(training)
    try:
        trace = _trace(layer, inputs, BATCH)
        numbers = _constants(trace.instructions)
        if numbers and numbers != _constants(_trace(layer, inputs, _PROBE_ROWS).instructions):
            raise Unexportable(
                "computes a number from the batch size, which an export leaves free. "
                "Use `ops.mean`, or count the rows with `ops.sum`."
            )
    finally:
        layer.eval()
    return trace


def instructions_for(
    outputs: Sequence[Tensor], inputs: Collection[Tensor], calls: Mapping[Node, Instruction] | None = None
) -> list[Instruction]:
    """Returns the instructions that lead from the inputs to the outputs, in the order of their effects."""
    calls = calls or {}

    def walk(roots: Sequence[Tensor], sources: Callable[[Node], Sequence[Tensor]]) -> set[Tensor]:
        found, pending = set(), [*roots]
        while pending:
            if (x := pending.pop()) not in found:
                found.add(x)
                pending += sources(node) if (node := producer(x)) else ()
        return found

    def producer(x: Tensor) -> Node | None:
        return None if x in inputs or x.has_value or constant_value(x) is not None else x.node

    def all_sources(node: Node) -> list[Tensor]:
        return [*calls.get(node, node).inputs, *(before.output() for before in node.control_inputs)]

    def chosen_sources(node: Node) -> Sequence[Tensor]:
        if node not in chosen:
            chosen[node] = calls.get(node) or instruction_for(node, used)
        return chosen[node].inputs

    chosen: dict[Node, Instruction] = {}
    used = walk(outputs, all_sources)
    walk([*outputs, *(x for x in used if x.node and isinstance(x.node.op, Assign))], chosen_sources)
    return [*dict.fromkeys(chosen[node] for node in sorted(chosen, key=lambda node: node.serial))]


def _constants(instructions: Sequence[Instruction]) -> list[bytes]:
    found = []
    for each in instructions:
        found += [value.tobytes() for x in each.inputs if (value := constant_value(x)) is not None]
        if isinstance(each.op, Scan):
            found += _constants(instructions_for(each.op.body.outputs, each.op.body.inputs))
    return found


def _placeholders(tensors: Sequence[Tensor], known: Sequence[Tensor] = (), rows: int = BATCH) -> list[Tensor]:
    """Returns a placeholder for each tensor. A mask gets one too, unless it is `known`."""

    def like(x: Tensor) -> Tensor:
        shape = [size // BATCH * rows if size % BATCH == 0 else size for size in x.shape]
        return ops.placeholder(shape, x.dtype)

    masks = {mask: mask if mask in known else like(mask) for mask in masks_of(tensors)}
    placeholders = [*map(like, tensors)]
    for placeholder, x in zip(placeholders, tensors, strict=True):
        placeholder.mask = x.mask and masks[x.mask]
    return placeholders


def _trace(layer: Layer, like: Sequence[Tensor], rows: int) -> OpTrace:
    with Graph().as_default() as graph, _recording_sublayers(layer, graph) as calls:
        inputs = _placeholders(like, rows=rows)
        given = [*inputs, *masks_of(inputs)]
        outputs = as_outputs(layer(*inputs))
    outputs += new_masks(inputs, outputs)
    return OpTrace(given, instructions_for(outputs, given, calls), outputs)


@contextmanager
def _recording_sublayers(layer: Layer, graph: Graph) -> Iterator[dict[Node, Instruction]]:
    """Makes each sublayer give placeholders, and yields the call that stands behind each of them."""
    calls: dict[Node, Instruction] = {}

    def record(sublayer: Layer, *inputs: Tensor) -> Any:
        result = type(sublayer).forward(sublayer, *inputs)
        if get_default_graph() is not graph:  # A scan's step has no room for more placeholders.
            return result
        outputs = _placeholders(as_outputs(result), masks_of(inputs))
        made = [*outputs, *new_masks(inputs, outputs)]
        op = SublayerCall(sublayer, [*map(copy, inputs)], [*map(copy, outputs)])
        call = Instruction(op, [*inputs, *masks_of(inputs)], made)
        calls.update((y.node, call) for y in made if y.node)
        return outputs[0] if isinstance(result, Tensor) else outputs

    sublayers = [inner for _, inner in layer.named_layers(skip_self=True) if hasattr(inner, "forward")]
    for sublayer in sublayers:
        vars(sublayer)["forward"] = partial(record, sublayer)
    try:
        yield calls
    finally:
        for sublayer in sublayers:
            del vars(sublayer)["forward"]
