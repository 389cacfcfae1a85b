"""Describes what a graph computes apart from which variables it uses, so that copies can share a plan."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass

import numpy as np

from engine.core.body import Body
from engine.core.evaluate import needed_nodes
from engine.core.op import Op
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.kernels.records import Unstorable, class_name


def structure_of(
    fetches: Sequence[Tensor], feeds: Sequence[Tensor], *settings: object
) -> tuple[str, list[Variable]]:
    """Returns a hash that is equal for graphs which lower alike, and the variables in corresponding order.

    Raises Unstorable for a graph with an op or an attribute that the engine does not define.
    """
    numbers: dict[Tensor, int] = {}
    digest, fed = hashlib.sha256(), set(feeds)

    def add(*parts: object) -> None:
        digest.update(repr(parts).encode())

    def number(tensor: Tensor) -> int:
        if tensor not in numbers:
            numbers[tensor] = len(numbers)
            if isinstance(tensor, Variable):
                add("variable", tensor.name, tensor.shape, tensor.dtype.str, tensor.order)
            elif tensor in fed:
                add("feed", tensor.name, tensor.shape, tensor.dtype.str)
            else:
                add("constant", _plain(tensor.numpy()))
        return numbers[tensor]

    add(_plain(settings), *map(number, feeds))
    for node in needed_nodes(fetches, fed):
        add(node.name, node.device, _plain(node.op), *map(number, node.inputs))
        for output in node.outputs:
            numbers.setdefault(output, len(numbers))
    add(*map(number, fetches))
    return digest.hexdigest(), [tensor for tensor in numbers if isinstance(tensor, Variable)]


def _plain(value: object) -> object:
    """Returns what has the same `repr` for equal attributes of ops, in any process, and for no others."""
    match value:
        case Op():
            return _plain_fields(value)
        case None | int() | float() | str():
            return value
        case tuple() | list():
            return tuple(map(_plain, value))
        case np.dtype():
            return "dtype", value.str
        case np.ndarray() | np.generic():
            return "array", value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()
        case Body():
            return "body", structure_of(value.outputs, value.inputs)[0]
        case frozenset():
            return sorted(repr(_plain(each)) for each in value)
    if not is_dataclass(value):
        raise Unstorable(type(value).__name__)
    return _plain_fields(value)


def _plain_fields(value: object) -> object:
    names = [field.name for field in fields(value)] if is_dataclass(value) else vars(value)
    return class_name(type(value)), [(name, _plain(getattr(value, name))) for name in names]
