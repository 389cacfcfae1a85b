"""The safetensors format."""

import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from engine.errors import EngineError
from engine.formats.tensors import StreamedTensor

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


class SafetensorsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with self._open() as file:
                slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                self.shapes = {name: tuple(view.get_shape()) for name, view in slices.items()}
                self.metadata: dict[str, str] = file.metadata() or {}
                self._codes = {name: view.get_dtype() for name, view in slices.items()}
        except SafetensorError as error:
            raise EngineError(f"This safetensors file is damaged or cut short ({error}).") from error

    def read(self, name: str) -> NDArray[Any]:
        if self._codes[name] not in DTYPE_CODES.values():
            raise EngineError(
                f"`{name}` is stored as {self._codes[name]}, which cannot be read. Save it as float32."
            )
        with self._open() as file:
            return np.asarray(file.get_tensor(name))

    def _open(self) -> Any:
        return safe_open(self._path, framework="np")


def write_safetensors(tensors: Iterable[StreamedTensor], metadata: Mapping[str, str]) -> Iterator[bytes]:
    """The file's bytes, piece by piece. The library's own writer needs every tensor in memory at once."""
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
        yield from tensor.pieces
