"""Differentiates in reverse mode, by adding to a graph the nodes that compute its gradients."""

from collections.abc import Sequence

from engine.core.dispatch import graph_of, tensor
from engine.core.op import Assign
from engine.core.tensor import Node, Tensor
from engine.core.variable import Variable
from engine.errors import EngineError, show_shape
from engine.kernels.dtypes import is_float


def gradients(loss: Tensor, params: Sequence[Tensor]) -> list[Tensor | None]:
    """Returns the gradient of a one-element `loss` for each source, or None where it has no effect."""
    params = list(params)
    if any(size != 1 for size in loss.shape) or not is_float(loss.dtype):
        raise EngineError(f"A loss must be one float, but this is {show_shape(loss.shape)} of {loss.dtype}.")
    with graph_of(loss).as_default():
        seed = tensor(1, loss.dtype)
        return backpropagate({loss: seed.reshape(loss.shape) if loss.shape else seed}, params)


def backpropagate(seeds: dict[Tensor, Tensor], sources: Sequence[Tensor]) -> list[Tensor | None]:
    """Returns the gradients of `sources`, given those of the tensors in `seeds`."""
    nodes = _ancestors(list(seeds))
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(output for output in node.outputs if is_float(output.dtype))

    graph, found = graph_of(*seeds), dict(seeds)
    ran = _ancestors(list(seeds), with_control_inputs=True)
    assigned_at = {node.inputs[0]: node.serial for node in ran if isinstance(node.op, Assign)}
    for node in reversed(nodes):
        grads = [found.get(output) for output in node.outputs]
        wanted = [source in reached for source in node.inputs]
        if any(wanted) and any(grads):
            with graph.absolute_name_scope(f"{node.name}/grad"):
                partials = node.op.gradients(node, grads, wanted)
                if overwritten := {x for x in node.inputs if assigned_at.get(x, 0) > node.serial}:
                    _refuse_reading(overwritten, node, grads, partials)
                for source, grad in zip(node.inputs, partials, strict=True):
                    if grad is not None:
                        found[source] = found[source] + grad if source in found else grad
    return [found.get(source) for source in sources]


def accumulate_gradients(loss: Tensor) -> None:
    if not loss.has_value:
        raise EngineError("`backward` needs a loss that has a value. In a graph, use `engine.gradients`.")
    inputs = dict.fromkeys(source for node in _ancestors([loss]) for source in node.inputs)
    variables = [source for source in inputs if isinstance(source, Variable) and source.trainable]
    for variable, grad in zip(variables, gradients(loss, variables), strict=True):
        if grad is not None:
            # A fresh tensor, so that `grad` does not keep the whole pass alive.
            variable.grad = tensor((grad if variable.grad is None else variable.grad + grad).numpy())


def _refuse_reading(
    overwritten: set[Tensor], node: Node, grads: Sequence[Tensor | None], partials: Sequence[Tensor | None]
) -> None:
    """Refuses a node's gradients if they read a variable that has been assigned since the node read it."""
    added = {*_ancestors([*filter(None, partials)])} - {*_ancestors([*filter(None, grads), *node.outputs])}
    if any(not overwritten.isdisjoint(each.inputs) for each in added):
        raise EngineError(
            f"The gradient of `{node.name}` needs the value that a variable had before it was assigned. "
            "Compute with a copy of the variable, such as `variable * 1`."
        )


def _ancestors(tensors: Sequence[Tensor], with_control_inputs: bool = False) -> list[Node]:
    found: set[Node] = set()
    pending = [x.node for x in tensors]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += (x.node for x in node.inputs)
            pending += node.control_inputs if with_control_inputs else ()
    return sorted(found, key=lambda node: node.serial)
