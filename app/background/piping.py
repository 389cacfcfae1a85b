"""Sends messages on a pipe. Tensors follow as raw bytes, so that the server never holds one whole."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from engine.formats import StreamedTensor

_CHUNK_BYTES = 1 << 20


def write_message(pipe: IO[bytes], message: object) -> None:
    pickler = _Pickler(pipe)
    pickler.dump(message)
    for tensor in pickler.tensors:
        pipe.writelines(tensor.chunks)
    pipe.flush()


def read_whole(pipe: IO[bytes]) -> Any:
    """Returns a message whose streamed tensors have become arrays."""
    arrays: list[NDArray[Any]] = []

    def allocate(name: str, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
        arrays.append(np.empty(shape, dtype))
        return arrays[-1]

    message = _Unpickler(pipe, allocate).load()
    for array in arrays:
        flat = array.reshape(-1).view(np.uint8)
        for start in range(0, len(flat), _CHUNK_BYTES):
            place = flat[start : start + _CHUNK_BYTES]
            place.data[:] = read_exactly(pipe, len(place))
    return message


def read_streaming(pipe: IO[bytes], read: Callable[[int], bytes]) -> Any:
    """Returns a message whose tensors are still in the pipe. Read them all, in order, before the next."""

    def stream(name: str, shape: tuple[int, ...], dtype: str) -> StreamedTensor:
        tensor = StreamedTensor(name, shape, dtype, ())
        sizes = (min(left, _CHUNK_BYTES) for left in range(tensor.size, 0, -_CHUNK_BYTES))
        return replace(tensor, chunks=map(read, sizes))

    return _Unpickler(pipe, stream).load()


def read_exactly(pipe: IO[bytes], size: int) -> bytes:
    if len(chunk := pipe.read(size)) < size:
        raise EOFError
    return chunk


class _Outline:
    """Stands for a streamed tensor in a pickle. The reader puts a maker of its own in its place."""


class _Pickler(pickle.Pickler):
    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(pipe, pickle.HIGHEST_PROTOCOL)
        self.tensors: list[StreamedTensor] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, StreamedTensor):
            return NotImplemented
        self.tensors.append(value)
        return _Outline, (value.name, value.shape, value.dtype)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pipe: IO[bytes], make: Callable[..., Any]) -> None:
        super().__init__(pipe)
        self._make = make

    def find_class(self, module: str, name: str) -> Any:
        is_outline = (module, name) == (__name__, _Outline.__name__)
        return self._make if is_outline else super().find_class(module, name)
