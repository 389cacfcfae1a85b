"""Describes what a graph computes apart from which variables it uses, so that copies can share a plan."""

from collections.abc import Hashable, Sequence
from dataclasses import fields, is_dataclass

import numpy as np

from engine.core.body import Body
from engine.core.evaluate import needed_nodes
from engine.core.op import Op
from engine.core.tensor import Tensor
from engine.core.variable import Variable


def structure_of(fetches: Sequence[Tensor], feeds: Sequence[Tensor]) -> tuple[Hashable, list[Variable]]:
    """Returns a key that is equal for graphs which lower alike, and the variables in corresponding order."""
    numbers: dict[Tensor, int] = {}
    parts: list[Hashable] = []

    def number(tensor: Tensor) -> int:
        if tensor not in numbers:
            numbers[tensor] = len(numbers)
            if isinstance(tensor, Variable):
                parts.append((tensor.spec, tensor.order))
            else:
                parts.append(tensor.spec if tensor in feeds else _frozen(tensor.numpy()))
        return numbers[tensor]

    parts.append(tuple(map(number, feeds)))
    for node in needed_nodes(fetches, set(feeds)):
        parts.append((node.name, node.device, _frozen(node.op), *map(number, node.inputs)))
        for output in node.outputs:
            numbers.setdefault(output, len(numbers))
    parts.append(tuple(map(number, fetches)))
    return tuple(parts), [tensor for tensor in numbers if isinstance(tensor, Variable)]


def _frozen(value: object) -> Hashable:
    """Returns what is equal for equal attributes of ops."""
    match value:
        case Op():
            names = [field.name for field in fields(value)] if is_dataclass(value) else vars(value)
            return type(value), *((name, _frozen(getattr(value, name))) for name in names)
        case Body():
            return structure_of(value.outputs, value.inputs)[0]
        case np.ndarray():
            return value.shape, value.dtype, value.tobytes()
        case tuple() | list():
            return tuple(map(_frozen, value))
        case float():
            return value.hex()  # It tells 0.0 from -0.0, and equals itself for NaN.
        case _:
            return value if isinstance(value, Hashable) else object()
