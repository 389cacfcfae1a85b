"""Runs nodes one at a time: eager mode, and `Graph.run`."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from engine.backends import open_backend
from engine.core.op import Assign, Const, Placeholder, Spec, listed
from engine.core.tensor import Node, Tensor
from engine.core.variable import Variable
from engine.errors import EngineError, ShapeError, show_shape
from engine.kernels.buffer import Buffer, row_major
from engine.kernels.dtypes import Array
from engine.plan import Program, make_plan


def needed_nodes(fetches: Iterable[Tensor], fed: Collection[Tensor]) -> list[Node]:
    """In the order in which they take effect."""

    def producers(tensors: Iterable[Tensor]) -> list[Node]:
        return [t.node for t in tensors if t.node is not None and not t.has_value and t not in fed]

    found: set[Node] = set()
    pending = producers(fetches)
    while pending:
        node = pending.pop()
        if node not in found:
            if isinstance(node.op, Placeholder):
                raise EngineError(f"The placeholder `{node.name}` is needed, but was not fed.")
            found.add(node)
            pending += producers(
                [*node.inputs, *(t for before in node.control_inputs for t in before.outputs)]
            )
    return sorted(found, key=lambda node: node.serial)


def run_serially(fetches: Sequence[Tensor], feeds: Mapping[Tensor, npt.ArrayLike]) -> list[Array]:
    values = {tensor: as_feed(tensor, value) for tensor, value in feeds.items()}

    def value_of(tensor: Tensor) -> Array:
        return values[tensor] if tensor in values else tensor.numpy()

    for node in needed_nodes(fetches, feeds):
        results = evaluate_node(node, [value_of(tensor) for tensor in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
    return [value_of(tensor).copy() for tensor in fetches]


def as_feed(tensor: Tensor, value: npt.ArrayLike) -> Array:
    array = np.asarray(value, tensor.dtype, order="C")
    if array.shape != tensor.shape:
        error = ShapeError(show_shape(tensor.shape), [array.shape])
        error.subject = f"`{tensor.name}`"
        raise error
    return array


def evaluate_node(node: Node, arrays: Sequence[Array]) -> list[Array]:
    if isinstance(node.op, Const):
        return [node.op.value]
    if isinstance(node.op, Assign):
        variable = node.inputs[0]
        assert isinstance(variable, Variable)
        variable.set_value(arrays[1])
        return [arrays[1]]
    # Compiling for the CPU would cost far more than one node can gain.
    backend = open_backend("numpy" if node.device in ("", "cpu") else node.device)
    program = Program()
    program.label, program.source = node.name, node.op
    results: list[Buffer] = listed(node.op.lower(program, *map(program.constant, arrays)))
    specs: list[Spec] = listed(node.op.infer(*(Spec(array.shape, array.dtype) for array in arrays)))
    outputs = {Buffer(*spec, row_major(len(spec.shape)), external=True): np.empty(*spec) for spec in specs}
    for output, result in zip(outputs, results, strict=True):
        program.finish(output, result)
    hosts = {buffer: array.reshape(-1) for buffer, array in {**program.constants, **outputs}.items()}
    memory = {buffer: backend.place(host) for buffer, host in hosts.items()}
    backend.load(make_plan(program, backend.target), memory)(1)
    for output in outputs:
        backend.pull(memory[output], hosts[output])
    return list(outputs.values())
