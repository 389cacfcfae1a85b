"""Runs nodes one at a time: eager mode, and `Graph.run`."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt

from engine.backends import open_backend
from engine.core.op import Assign, Const, Foreign, Placeholder, Spec, VariableV2, listed
from engine.core.tensor import Node, Tensor
from engine.core.variable import Variable
from engine.errors import EngineError, ShapeError, show_shape
from engine.kernels.buffer import Buffer, row_major
from engine.kernels.dtypes import Array
from engine.plan import Program, make_plan


def needed_nodes(fetches: Iterable[Tensor | Node], fed: Collection[Tensor]) -> list[Node]:
    """Returns the nodes to run, in the order of their effects. It refuses any that cannot run."""

    def producers(items: Iterable[Tensor | Node]) -> list[Node]:
        nodes = [item if isinstance(item, Node) else item.node for item in items if item not in fed]
        return [
            node for node in nodes if node and node.values is None and not isinstance(node.op, VariableV2)
        ]

    found: set[Node] = set()
    pending = producers(fetches)
    while pending:
        node = pending.pop()
        if node in found or (isinstance(node.op, Placeholder) and node.output() in fed):
            continue
        if isinstance(node.op, Placeholder):
            raise EngineError(f"The placeholder `{node.name}` is needed, but was not fed.")
        if isinstance(node.op, Foreign) and node.op.kind not in Foreign.translations:
            raise EngineError(f"`{node.name}` is needed, but the engine has no op {node.op.kind[:100]!r}.")
        found.add(node)
        pending += producers([*node.inputs, *node.control_inputs])
    return sorted(found, key=lambda node: node.serial)


def run_serially(
    fetches: Sequence[Tensor | Node], feeds: Mapping[Tensor, npt.ArrayLike]
) -> list[Array | None]:
    """Returns the value of each fetched tensor. A fetched node is run for its effects, and gives None."""
    values = {tensor: as_feed(tensor, value) for tensor, value in feeds.items()}

    def value_of(tensor: Tensor) -> Array:
        if tensor not in values and not tensor.has_value:
            raise EngineError(f"There is no `{tensor.name}`: its op has fewer outputs.")
        return values[tensor] if tensor in values else tensor.numpy()

    for node in needed_nodes(fetches, feeds):
        results = evaluate_node(node, [value_of(tensor) for tensor in node.inputs])
        for tensor, result in zip(node.outputs, results, strict=False):
            values.setdefault(tensor, result)
    return [value_of(item).copy() if isinstance(item, Tensor) else None for item in fetches]


def as_feed(tensor: Tensor, value: npt.ArrayLike) -> Array:
    op = tensor.node.op if tensor.node else None
    known = op if isinstance(op, Placeholder) else tensor.spec if tensor.is_initialized else None
    array = np.asarray(value, known.dtype if known else np.float32, order="C")
    shape = known.shape if known else None
    if shape is not None and (
        len(shape) != array.ndim or any(a not in (-1, b) for a, b in zip(shape, array.shape, strict=True))
    ):
        error = ShapeError(show_shape(shape), [array.shape])
        error.subject = f"`{tensor.name}`"
        raise error
    return array


def device_named(mark: str) -> str:
    """Returns our name for a device, also from TensorFlow's `/device:GPU:0`. No mark means the CPU."""
    if not (found := re.search(r"(?:^|[/:])(cpu|gpu)(:\d+)?$", mark.lower() or "cpu")):
        return mark
    return "cpu" if found[1] == "cpu" else "cuda" + (found[2] or "")


def evaluate_node(node: Node, arrays: Sequence[Array]) -> list[Array]:
    op, device = node.op, device_named(node.device)
    if isinstance(op, Const):
        return [op.value]
    if isinstance(op, Foreign):
        return op.evaluate(*arrays)
    # A node whose input had no known shape is checked only now.
    specs: list[Spec] = listed(op.infer(*(Spec(array.shape, array.dtype) for array in arrays)))
    if isinstance(op, Assign):
        variable = node.inputs[0]
        assert isinstance(variable, Variable)
        variable.set_value(arrays[1])
        return [arrays[1]]
    # Compiling for the CPU would cost far more than one node can gain.
    backend = open_backend("numpy" if device == "cpu" else device)
    program = Program(replace(backend.target, libraries=None))
    program.label = node.name
    results: list[Buffer] = listed(op.lower(program, *map(program.constant, arrays)))
    outputs = {Buffer(*spec, row_major(len(spec.shape)), external=True): np.empty(*spec) for spec in specs}
    for output, result in zip(outputs, results, strict=True):
        program.finish(output, result)
    hosts = {buffer: array.reshape(-1) for buffer, array in {**program.constants, **outputs}.items()}
    memory = {buffer: backend.place(host) for buffer, host in hosts.items()}
    backend.load(make_plan(program), memory)(1)
    for output in outputs:
        backend.pull(memory[output], hosts[output])
    return list(outputs.values())
