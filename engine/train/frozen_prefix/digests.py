"""Hashes what a traced tensor is a function of: its ops, their weights and the inputs."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass

import numpy as np

from engine.core.body import Body
from engine.core.op import Assign, Op
from engine.core.tensor import Node, Tensor


def digests(nodes: Iterable[Node], leaves: Mapping[Tensor, str]) -> dict[Tensor, str]:
    """Returns a hash for each tensor that the nodes compute from `leaves` alone. No name enters it.

    Random numbers come from the graph's seed and step, so they get none unless those are leaves.
    """
    found = dict(leaves)
    for node in nodes:
        has_effects = isinstance(node.op, Assign) or node.control_inputs
        if not has_effects and all(source in found for source in node.inputs):
            op = digest(node.op, *(found[source] for source in node.inputs))
            for output in node.outputs:
                found.setdefault(output, digest(op, output.index))
    return found


def digest(*values: object) -> str:
    """Returns a hash of ops, arrays and plain values that is the same in every process."""
    return hashlib.sha256(repr([_spelt(value) for value in values]).encode()).hexdigest()


def _spelt(value: object) -> object:
    """Returns a value fit to hash: an array's `repr` leaves values out, and an op's may hold an address."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.name, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Body):
        found = digests(value.nodes, {each: digest(n, each.spec) for n, each in enumerate(value.inputs)})
        return [found[output] for output in value.outputs]
    if isinstance(value, Op):
        names = [field.name for field in fields(value)] if is_dataclass(value) else vars(value)
        return value.name, [_spelt(getattr(value, name)) for name in names]
    if isinstance(value, list | tuple):
        return [_spelt(item) for item in value]
    return value
