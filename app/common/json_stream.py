"""Writes JSON a chunk at a time, so that a long reply is never held whole."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

_CHUNK_BYTES = 1 << 20
_VALUES_AT_ONCE = 1 << 16


def json_chunks(value: Any) -> Iterator[bytes]:
    """Yields a value's JSON, in order.

    The value, or one in its dicts, may be an array or an iterator. An iterator yields lists or arrays, whose
    items become one list.
    """
    chunk = bytearray()
    for text in _texts(value):
        chunk += text
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _texts(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield b"{"
        for place, (key, each) in enumerate(value.items()):
            yield (b"," if place else b"") + to_json(key) + b":"
            yield from _texts(each)
        yield b"}"
    elif isinstance(value, Iterator):
        yield from _joined(value)
    elif isinstance(value, np.ndarray):
        yield from _joined([value])
    else:
        yield to_json(value, inf_nan_mode="null")


def _joined(batches: Iterable[list[Any] | NDArray[Any]]) -> Iterator[bytes]:
    yield b"["
    for place, texts in enumerate(each for batch in batches for each in _items(batch)):
        yield b"," if place else b""
        yield from texts
    yield b"]"


def _items(batch: list[Any] | NDArray[Any]) -> Iterator[Iterable[bytes]]:
    """Yields the JSON of a few items at a time, without the brackets around them."""
    if not len(batch):
        return
    if isinstance(batch, list):
        yield [to_json(batch, inf_nan_mode="null")[1:-1]]
    elif step := _VALUES_AT_ONCE // max(1, batch[0].size):
        for start in range(0, len(batch), step):
            yield from _items(batch[start : start + step].tolist())
    else:
        yield from map(_texts, batch)
