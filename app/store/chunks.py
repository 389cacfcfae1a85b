"""Stores tensors as chunks of bytes, each once under its SHA-256."""

import hashlib
import operator
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast
from weakref import WeakSet

from numpy.typing import NDArray
from sqlalchemy import LargeBinary, bindparam, delete, exists, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DatabaseError

from app.errors import Conflict, DiskFull
from app.store.database import Database
from app.store.tables import ChunkRow, Part, TensorChunkRow
from engine.formats import StreamedTensor

CHUNK_BYTES = 1 << 20
_BYTES_PER_WRITE = 4 * CHUNK_BYTES
_CHUNKS_PER_DELETE = 64
_UNUSED = ~exists().where(TensorChunkRow.hash == ChunkRow.hash)
_INSERT = insert(ChunkRow)
# Stored bytes that differ from these under the same hash are damaged, and so saving fixes them.
_ADD = _INSERT.on_conflict_do_update(
    index_elements=[ChunkRow.hash],
    set_={"data": _INSERT.excluded.data},
    where=ChunkRow.data != _INSERT.excluded.data,
)
_READ = select(ChunkRow.data.cast(LargeBinary)).filter_by(hash=bindparam("hash"))
_DROP = delete(ChunkRow).where(ChunkRow.hash.in_(bindparam("hashes", expanding=True)), _UNUSED)

Values = NDArray[Any] | StreamedTensor
RetryWrite = Callable[[Callable[[], None]], None]
"""A function of this type runs a write, and may retry it."""


@dataclass(frozen=True)
class StoredTensor:
    part: str
    name: str
    shape: tuple[int, ...]
    dtype: str
    trainable: bool
    hashes: tuple[str, ...]


class Lease:
    """A lease keeps its tensors' chunks, published or not, until it is exited or garbage collected."""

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
        return StreamedTensor(tensor.name, tensor.shape, tensor.dtype, self._read_chunks(tensor))

    def for_child(self, part: Part = Part.WEIGHTS) -> dict[str, NDArray[Any]]:
        """Returns streams that a child receives as arrays. Keep the lease until they have been sent."""
        return cast(dict[str, NDArray[Any]], {tensor.name: tensor for tensor in self.streams(part)})

    def _read_chunks(self, tensor: StoredTensor) -> Iterator[bytes]:
        for digest in tensor.hashes:
            try:
                # A transaction for each: one held open by a slow download would let the log grow without end.
                with self._database.read() as session:
                    data = session.connection().scalar(_READ, {"hash": digest})
            except DatabaseError as error:
                raise Conflict(
                    f"The stored bytes of `{tensor.name}` cannot be read: {error.orig}."
                ) from error
            if data is None or hashlib.sha256(data).hexdigest() != digest:
                raise Conflict(
                    f"The stored bytes of `{tensor.name}` are damaged. Uploading the same weights again "
                    "fixes them. Otherwise use another checkpoint, or restore a backup."
                )
            yield data


class Chunks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._leases: WeakSet[Lease] = WeakSet()
        self._maybe_unused: set[str] = set()
        self._still_read: set[str] = set()
        """These chunks belong to deleted checkpoints, but are still leased."""

    def lease(self, find: Callable[[], list[StoredTensor]] = list) -> Lease:
        """Finds tensors and leases them in one step, so that nothing is reclaimed in between."""
        with self._lock:
            lease = Lease(self._database, find())
            self._leases.add(lease)
        return lease

    def put(
        self,
        lease: Lease,
        part: Part,
        tensors: Iterable[tuple[str, Values, bool]],
        retry: RetryWrite = operator.call,
    ) -> None:
        """Writes (name, values, trainable) triples in short transactions, and adds them to the lease."""
        pending: dict[str, bytes] = {}
        pending_bytes = 0
        for name, values, trainable in tensors:
            tensor = values if isinstance(values, StreamedTensor) else StreamedTensor.of(name, values)
            hashes = []
            for chunk in _rechunk(tensor.chunks):
                hashes.append(hashlib.sha256(chunk).hexdigest())
                pending[hashes[-1]] = chunk
                pending_bytes += len(chunk)
                if pending_bytes >= _BYTES_PER_WRITE:
                    retry(partial(self._write, lease, pending))
                    pending, pending_bytes = {}, 0
            lease.tensors.append(StoredTensor(part, name, tensor.shape, tensor.dtype, trainable, (*hashes,)))
        if pending:
            retry(partial(self._write, lease, pending))

    def release(self, hashes: Iterable[str]) -> None:
        """Notes chunks that may have lost their last user, for `reclaim`."""
        with self._lock:
            self._maybe_unused.update(hashes)

    def reclaim(self) -> None:
        """Deletes the released chunks that no tensor uses. Leased ones wait for a later call."""
        with suppress(DiskFull):  # So do all, if even the reserve is not enough.
            while self._reclaimable():
                self._database.urgently(self._drop_some)

    def shrink(self) -> None:
        """Reclaims unused chunks, and gives their space back to the disk."""
        self.reclaim()
        self._database.shrink()

    def discard(self, hashes: Collection[str]) -> None:
        """Releases the chunks of deleted checkpoints, and gives their space back to the disk."""
        self.release(hashes)
        with self._lock:
            self._still_read |= self._leased().intersection(hashes)
        self.shrink()

    def reclaim_deferred(self) -> None:
        """Reclaims the chunks that had to wait for a lease to end, such as a download's."""
        with self._lock:
            let_go = self._still_read - self._leased()
            self._still_read -= let_go
        if let_go:
            self.shrink()
        else:
            self.reclaim()

    def delete_orphans(self) -> None:
        """Deletes the chunks that a killed server wrote and never published."""
        with self._database.read() as session:
            self.release(session.scalars(select(ChunkRow.hash).where(_UNUSED)))
        self.shrink()

    def _write(self, lease: Lease, by_hash: dict[str, bytes]) -> None:
        with self._lock:
            lease.hashes.update(by_hash)
            self._maybe_unused.update(by_hash)  # In case they are never published.
        with self._database.write(durable=False) as session:
            rows = [{"hash": digest, "data": data} for digest, data in by_hash.items()]
            session.connection().execute(_ADD, rows)

    def _drop_some(self) -> None:
        batch: list[str] = []
        try:
            with self._database.write(durable=False) as session:
                batch = self._reclaimable()[:_CHUNKS_PER_DELETE]
                session.connection().execute(_DROP, {"hashes": batch})
                with self._lock:
                    self._maybe_unused -= set(batch) - self._leased()
        except DiskFull:
            self.release(batch)
            raise

    def _reclaimable(self) -> list[str]:
        with self._lock:
            return list(self._maybe_unused - self._leased())

    def _leased(self) -> set[str]:
        return {digest for lease in self._leases for digest in lease.hashes}


def _rechunk(buffers: Iterable[bytes]) -> Iterator[bytes]:
    """Yields chunks of one size, so that equal tensors give equal chunks however they were streamed."""
    rest = b""
    for buffer in buffers:
        data = rest + buffer
        whole = len(data) - len(data) % CHUNK_BYTES
        yield from (data[start : start + CHUNK_BYTES] for start in range(0, whole, CHUNK_BYTES))
        rest = data[whole:]
    if rest:
        yield rest
