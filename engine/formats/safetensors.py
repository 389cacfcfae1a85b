"""Reads and writes the safetensors format."""

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from engine.errors import EngineError
from engine.formats.tensors import VALUES_PER_RUN, StreamedTensor

DTYPE_CODES = {
    "float64": "F64",
    "float32": "F32",
    "float16": "F16",
    "int64": "I64",
    "int32": "I32",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}
_STORED_AS = {code: dtype for dtype, code in DTYPE_CODES.items()} | {"BF16": "uint16"}


class SafetensorsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with safe_open(self._path, framework="np") as file:
                slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                self.shapes = {name: tuple(view.get_shape()) for name, view in slices.items()}
                self.metadata: dict[str, str] = file.metadata() or {}
                self._codes = {name: view.get_dtype() for name, view in slices.items()}
        except SafetensorError as error:
            raise EngineError(f"This safetensors file is damaged or cut short ({error}).") from error

    def read(self, name: str) -> NDArray[Any]:
        return self._values(name, 0, math.prod(self.shapes[name])).reshape(self.shapes[name])

    def runs(self, name: str) -> Iterator[NDArray[Any]]:
        count = math.prod(self.shapes[name])
        for first in range(0, count, VALUES_PER_RUN):
            yield self._values(name, first, min(VALUES_PER_RUN, count - first))

    def _values(self, name: str, first: int, count: int) -> NDArray[Any]:
        """Reads values at offsets that opening checked.

        The library would map the file, which counts as memory.
        """
        if (code := self._codes[name]) not in _STORED_AS:
            raise EngineError(f"`{name}` is stored as {code}, which cannot be read. Save it as float32.")
        dtype = np.dtype(_STORED_AS[code])
        values = np.fromfile(self._path, dtype, count, offset=self._spans[name][0] + first * dtype.itemsize)
        # NumPy has no bfloat16, but it is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32) if code == "BF16" else values

    @cached_property
    def _spans(self) -> dict[str, list[int]]:
        with self._path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(length))
        return {name: [8 + length + place for place in header[name]["data_offsets"]] for name in self.shapes}


def write_safetensors(tensors: Iterable[StreamedTensor], metadata: Mapping[str, str]) -> Iterator[bytes]:
    """Yields the file's bytes in chunks. The library's own writer needs every tensor in memory at once."""
    # Widest types first, after a padded header, keeps every tensor aligned for readers that map the file.
    ordered = sorted(tensors, key=lambda tensor: -np.dtype(tensor.dtype).itemsize)
    entries: dict[str, Any] = {"__metadata__": dict(metadata)}
    offset = 0
    for tensor in ordered:
        entries[tensor.name] = {
            "dtype": DTYPE_CODES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": (offset, offset + tensor.size),
        }
        offset += tensor.size
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    yield struct.pack("<Q", len(header)) + header
    for tensor in ordered:
        yield from tensor.chunks
