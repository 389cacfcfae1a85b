"""Reads what one sample costs a layer off the nodes that it traced."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.core.tensor import BATCH, Node, Tensor


class Cost(NamedTuple):
    multiply_adds: int
    activation_bytes: int


def cost_of(nodes: Sequence[Node], outputs: Sequence[Tensor]) -> Cost:
    """Returns a layer's cost. Its memory is that of its outputs or, if more, of its matrix products."""
    counts = {node: node.op.multiply_adds(node) for node in nodes}
    products = [tensor for node, count in counts.items() if count for tensor in node.outputs]
    new_outputs = [tensor for tensor in outputs if tensor.node in counts]
    return Cost(sum(counts.values()) // BATCH, max(map(bytes_per_sample, (products, new_outputs))))


def bytes_per_sample(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.size // BATCH * tensor.dtype.itemsize for tensor in tensors)
