"""Tensors as chunks of bytes, each stored once under its SHA-256."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, delete, exists, select
from sqlalchemy.dialects.sqlite import insert

from app.errors import Conflict
from app.store.database import Database
from app.store.tables import ChunkRow, Part, TensorChunkRow
from engine.formats import StreamedTensor

CHUNK_BYTES = 1 << 20
_BYTES_PER_WRITE = 4 * CHUNK_BYTES
_CHUNKS_PER_DELETE = 64
_UNUSED = ~exists().where(TensorChunkRow.hash == ChunkRow.hash)
_ADD = insert(ChunkRow).on_conflict_do_nothing()
_DROP = delete(ChunkRow).where(ChunkRow.hash.in_(bindparam("hashes", expanding=True)), _UNUSED)


@dataclass(frozen=True)
class StoredTensor:
    part: str
    name: str
    shape: tuple[int, ...]
    dtype: str
    trainable: bool
    hashes: tuple[str, ...]


class Lease:
    """Tensors whose chunks stay, published or not, until the lease is left or forgotten."""

    def __init__(self, database: Database, tensors: list[StoredTensor]) -> None:
        self._database = database
        self.tensors = tensors
        self.hashes = {digest for tensor in tensors for digest in tensor.hashes}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hashes = set()

    def streams(self, part: Part = Part.WEIGHTS) -> list[StreamedTensor]:
        return [self.stream(tensor) for tensor in self.tensors if tensor.part == part]

    def stream(self, tensor: StoredTensor) -> StreamedTensor:
        return StreamedTensor(tensor.name, tensor.shape, tensor.dtype, self._pieces(tensor))

    def arrays(self, part: Part = Part.WEIGHTS) -> dict[str, NDArray[Any]]:
        return {
            tensor.name: np.frombuffer(bytearray().join(tensor.pieces), tensor.dtype).reshape(tensor.shape)
            for tensor in self.streams(part)
        }

    def _pieces(self, tensor: StoredTensor) -> Iterator[bytes]:
        for digest in tensor.hashes:
            # A transaction for each: one held open by a slow download would let the log grow without end.
            with self._database.read() as session:
                data = session.scalar(select(ChunkRow.data).where(ChunkRow.hash == digest))
            if data is None or hashlib.sha256(data).hexdigest() != digest:
                raise Conflict(f"The stored bytes of `{tensor.name}` are damaged. Use another checkpoint.")
            yield data


class Chunks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._leases: WeakSet[Lease] = WeakSet()
        self._maybe_unused: set[str] = set()

    def lease(self, find: Callable[[], list[StoredTensor]] = list) -> Lease:
        """Find tensors and hold on to them in one step, so that nothing is reclaimed in between."""
        with self._lock:
            lease = Lease(self._database, find())
            self._leases.add(lease)
        return lease

    def put(self, lease: Lease, part: Part, arrays: Iterable[tuple[str, NDArray[Any], bool]]) -> None:
        """Write (name, array, trainable) triples in short transactions, and add them to the lease."""
        pending: dict[str, memoryview] = {}
        for name, array, trainable in arrays:
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            hashes = []
            for start in range(0, len(data), CHUNK_BYTES):
                piece = data[start : start + CHUNK_BYTES]
                hashes.append(hashlib.sha256(piece).hexdigest())
                pending[hashes[-1]] = piece
                if sum(map(len, pending.values())) >= _BYTES_PER_WRITE:
                    self._write(lease, pending)
                    pending = {}
            stored = StoredTensor(part, name, array.shape, array.dtype.name, trainable, tuple(hashes))
            lease.tensors.append(stored)
        if pending:
            self._write(lease, pending)

    def release(self, hashes: Iterable[str]) -> None:
        """Note chunks that may have lost their last user, for `reclaim`."""
        with self._lock:
            self._maybe_unused.update(hashes)

    def reclaim(self) -> None:
        """Delete the released chunks that no tensor uses. Leased ones wait for a later call."""
        while self._reclaimable():
            with self._database.write(durable=False) as session:
                batch = self._reclaimable()[:_CHUNKS_PER_DELETE]
                session.connection().execute(_DROP, {"hashes": batch})
                with self._lock:
                    self._maybe_unused -= set(batch) - self._leased()

    def shrink(self) -> None:
        """Reclaim, and give the space back to the disk."""
        self.reclaim()
        self._database.shrink()

    def sweep(self) -> None:
        """Delete what a killed server wrote and never published."""
        with self._database.read() as session:
            self.release(session.scalars(select(ChunkRow.hash).where(_UNUSED)))
        self.shrink()

    def _write(self, lease: Lease, pieces: dict[str, memoryview]) -> None:
        with self._lock:
            lease.hashes.update(pieces)
            self._maybe_unused.update(pieces)  # In case they are never published.
        with self._database.write(durable=False) as session:
            rows = [{"hash": digest, "data": data} for digest, data in pieces.items()]
            session.connection().execute(_ADD, rows)

    def _reclaimable(self) -> list[str]:
        with self._lock:
            return list(self._maybe_unused - self._leased())

    def _leased(self) -> set[str]:
        return {digest for lease in self._leases for digest in lease.hashes}
