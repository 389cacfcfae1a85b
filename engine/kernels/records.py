"""Writes plans, and any other values made of the engine's dataclasses, as JSON, and reads them back.

The JSON is a list of records. A record is a plain value, or a kind followed by the numbers of the earlier
records that are its parts, so what was one object is one object again. Reading makes only such values.
"""

import base64
import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from enum import Enum
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from engine.kernels.expr import Expr
from engine.kernels.index import Loop, renumber

_PLAIN = frozenset({type(None), bool, int, float, str})


class Unstorable(Exception):
    """A value is not made of what the engine defines, or some bytes are not records of such a value."""


class _Kind(NamedTuple):
    parts: Callable[[Any], Iterable[Any]]
    make: Callable[..., Any]
    is_value: bool = True  # Equal ones cannot be told apart, so they share a record.


_BUILT_IN = {
    "tuple": _Kind(iter, lambda *items: items),
    "frozenset": _Kind(iter, lambda *items: frozenset(items)),
    "range": _Kind(lambda each: (each.start, each.stop, each.step), range),
    "bytes": _Kind(lambda each: [base64.b64encode(each).decode()], base64.b64decode),
    "list": _Kind(iter, lambda *items: list(items), is_value=False),
    "set": _Kind(iter, lambda *items: set(items), is_value=False),
    "dict": _Kind(
        lambda each: chain(each, each.values()),
        lambda *items: dict(zip(items, items[len(items) // 2 :], strict=False)),
        is_value=False,
    ),
    "dtype": _Kind(lambda each: [each.str], np.dtype),
    "scalar": _Kind(lambda each: [np.asarray(each)], lambda array: array[()]),
    "ndarray": _Kind(
        lambda each: (each.tobytes(), each.dtype, each.shape),
        lambda contents, dtype, shape: np.frombuffer(contents, dtype).reshape(shape).copy(),
        is_value=False,
    ),
}


def dumps(value: object) -> bytes:
    writer = _Writer()
    try:
        root = writer.number(value)
    except RecursionError as error:
        raise Unstorable from error
    document = [writer.names, writer.records, root]
    return json.dumps(document, separators=(",", ":"), check_circular=False).encode()


def loads(contents: bytes) -> Any:
    values: list[Any] = []
    part = values.__getitem__
    try:
        names, records, root = json.loads(contents)
        makers = [_kind_named(name).make for name in names]
        for record in records:
            values.append(makers[record[0]](*map(part, record[1:])) if type(record) is list else record)
        renumber(value for value in values if isinstance(value, Loop))
        return values[root]
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Unstorable from error


def class_name(cls: type) -> str:
    """Returns the name by which another process finds one of the engine's own classes."""
    if _class_named(name := f"{cls.__module__}:{cls.__qualname__}") is not cls:
        raise Unstorable(name)
    return name


class _Writer:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.records: list[object] = []
        self._kinds: dict[type, tuple[int, _Kind]] = {}
        self._by_identity: dict[int, int] = {}
        self._by_value: dict[object, int] = {}
        self._seen: list[object] = []  # It keeps an `id` from passing to another object.

    def number(self, value: Any) -> int:
        """Returns the number of a value's record, which it adds if there is none yet."""
        if (number := self._by_identity.get(id(value))) is not None:
            return number
        cls, number = type(value), len(self.records)
        if cls in _PLAIN:
            record = value
            number = self._by_value.setdefault(repr(value), number)
        else:
            tag, kind = self._kinds.get(cls) or self._add_kind(cls)
            numbers, known = [tag], self._by_identity.get
            for part in kind.parts(value):
                numbers.append(known(id(part)) or self.number(part))
            record, number = tuple(numbers), len(self.records)
            if kind.is_value:
                number = self._by_value.setdefault(record, number)
        if number == len(self.records):
            self.records.append(record)
        self._by_identity[id(value)] = number
        self._seen.append(value)
        return number

    def _add_kind(self, cls: type) -> tuple[int, _Kind]:
        if issubclass(cls, np.dtype | np.generic):
            name = "dtype" if issubclass(cls, np.dtype) else "scalar"
        else:
            name = cls.__name__ if cls.__module__ in ("builtins", "numpy") else class_name(cls)
        self._kinds[cls] = len(self.names), _kind_named(name)
        self.names.append(name)
        return self._kinds[cls]


def _class_named(name: str) -> Any:
    module, _, own = name.partition(":")
    found = getattr(sys.modules.get(module), own, None) if module.startswith("engine.") else None
    return found if isinstance(found, type) and found.__module__ == module else None


def _kind_named(name: str) -> _Kind:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if (cls := _class_named(name)) is Expr:
        return _Kind(
            lambda node: (node.op, node.dtype, node.detail, *node.args),
            lambda op, dtype, detail, *args: Expr(op, args, dtype, detail),
            is_value=False,  # Equal ones are one object already.
        )
    if cls and issubclass(cls, Enum):
        return _Kind(lambda member: [member.value], cls)
    if cls and issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _Kind(iter, cls)
    if cls and is_dataclass(cls):
        return _dataclass_kind(cls)
    raise Unstorable(name)


def _dataclass_kind(cls: Any) -> _Kind:
    own = fields(cls)
    names = [field.name for field in own]

    def make(*parts: object) -> object:
        made = cls(**{field.name: part for field, part in zip(own, parts, strict=True) if field.init})
        for name, part in zip(names, parts, strict=True):
            object.__setattr__(made, name, part)
        return made

    return _Kind(
        attrgetter(*names) if len(names) > 1 else lambda value: [getattr(value, name) for name in names],
        cls if all(field.init and not field.kw_only for field in own) else make,
        is_value=cls.__hash__ not in (None, object.__hash__),
    )
