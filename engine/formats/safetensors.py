"""The safetensors format."""

import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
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
        if self._codes[name] == "BF16":
            return self._read_bfloat16(name)
        if self._codes[name] not in DTYPE_CODES.values():
            raise EngineError(
                f"`{name}` is stored as {self._codes[name]}, which cannot be read. Save it as float32."
            )
        with self._open() as file:
            return np.asarray(file.get_tensor(name))

    def _read_bfloat16(self, name: str) -> NDArray[Any]:
        """NumPy has no such type, but it is the upper half of a float32. Opening checked the offsets."""
        start, end = self._spans[name]
        halves = np.fromfile(self._path, "<u2", (end - start) // 2, offset=start)
        return (halves.astype(np.uint32) << 16).view(np.float32).reshape(self.shapes[name])

    @cached_property
    def _spans(self) -> dict[str, list[int]]:
        with self._path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(length))
        return {name: [8 + length + place for place in header[name]["data_offsets"]] for name in self.shapes}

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
