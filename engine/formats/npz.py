"""Reads and writes NumPy's npy and npz formats."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from engine.errors import EngineError
from engine.formats.tensors import VALUES_PER_RUN, StreamedTensor, runs_of

# What zipfile and NumPy raise on a broken archive; RuntimeError is an encrypted one.
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


class NpzFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.metadata: dict[str, str] = {}
        with self._open() as archive:
            self.shapes = {
                member.filename.removesuffix(".npy"): _checked_shape(archive, member)
                for member in archive.infolist()
            }

    def read(self, name: str) -> NDArray[Any]:
        with self._open() as archive, archive.open(f"{name}.npy") as member:
            return npy.read_array(member, allow_pickle=False)

    def runs(self, name: str) -> Iterator[NDArray[Any]]:
        with self._open() as archive, archive.open(f"{name}.npy") as member:
            shape, by_column, dtype = _header(member)
            if by_column:
                yield from runs_of(self.read(name))
                return
            for left in range(math.prod(shape), 0, -VALUES_PER_RUN):
                count = min(left, VALUES_PER_RUN)
                yield np.frombuffer(member.read(count * dtype.itemsize), dtype, count)

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except EngineError:
            raise
        except _ARCHIVE_ERRORS as error:
            raise EngineError(f"This npz file is damaged or cut short ({error}).") from error


def _checked_shape(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[int, ...]:
    name = member.filename.removesuffix(".npy")
    if name == member.filename:
        raise EngineError(f"This zip file is not an npz file: it holds `{name}`, which is not an array.")
    with archive.open(member) as file:
        shape, _, dtype = _header(file)
    if dtype.hasobject:
        raise EngineError(
            f"`{name}` holds pickled Python objects, which can run code and are never loaded. "
            "Save it as numbers or strings, for example with `array.astype(str)`."
        )
    if math.prod(shape) * dtype.itemsize > member.file_size:
        raise EngineError(
            f"This npz file is damaged: `{name}` has fewer values than its shape {shape} needs."
        )
    return shape


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)


def write_npy(tensor: StreamedTensor) -> Iterator[bytes]:
    """Yields one tensor as an npy file, in chunks."""
    header = io.BytesIO()
    layout = {"descr": np.dtype(tensor.dtype).str, "fortran_order": False, "shape": tensor.shape}
    npy.write_array_header_1_0(header, layout)
    yield header.getvalue()
    yield from tensor.chunks


def write_npz(tensors: Iterable[StreamedTensor]) -> Iterator[bytes]:
    """Yields an npz file, in chunks."""
    return write_zip((f"{tensor.name}.npy", write_npy(tensor)) for tensor in tensors)


def write_zip(members: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    """Yields a zip file in chunks, from the name and the chunks of each member."""
    outbox = _UnseekableBuffer()
    with zipfile.ZipFile(outbox, "w") as archive:
        for name, chunks in members:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16  # By default, only its owner could read the extracted file.
            with archive.open(entry, "w", force_zip64=True) as member:
                for chunk in chunks:
                    member.write(chunk)
                    yield outbox.take()
    yield outbox.take()


class _UnseekableBuffer(io.RawIOBase):
    """Acts as a file that cannot seek, so that zipfile writes each byte once and in order."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: Any, /) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
