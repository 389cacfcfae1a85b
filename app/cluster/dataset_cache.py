"""Keeps a node's copies of datasets, in folders named by hash. File locks let actors share them."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from shutil import rmtree

from app.cluster.messages import DatasetOffer
from app.common.folder_cache import PARTIAL, FolderCache

CHUNK_BYTES = 1 << 20


class ChecksumError(Exception):
    pass


def digest_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


class CachedDataset:
    """A copy of one dataset is not evicted until this is closed, or the process ends."""

    def __init__(self, root: Path, offer: DatasetOffer) -> None:
        self._cache, self._offer, self._held = FolderCache(root), offer, ExitStack()
        self.folder = self._held.enter_context(self._cache.using(offer.digest))
        self._filling = self._cache.lock(f"{offer.digest}.filling")
        self._held.callback(self._filling.release, force=True)

    def is_missing(self) -> bool:
        """Returns whether it must be received, after waiting for any actor that is receiving it.

        After a yes, others wait for this one's `fill`.
        """
        self._filling.acquire()
        with suppress(OSError):
            if {file.name: file.stat().st_size for file in self.folder.iterdir()} == self._offer.sizes:
                self._filling.release()
                return False
        rmtree(self.folder, ignore_errors=True)
        self._cache.shrink(self._offer.max_cached_bytes - sum(self._offer.sizes.values()))
        return True

    def fill(self, read: Callable[[int], bytes]) -> None:
        """Receives the dataset. Its folder appears whole and verified, or not at all."""
        partial = self.folder.with_suffix(PARTIAL)
        rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(0o700)
            if digest_of(self._written(partial, read)) != self._offer.digest:
                raise ChecksumError("what arrived does not have the dataset's hash")
            partial.rename(self.folder)
        finally:
            rmtree(partial, ignore_errors=True)
            self._filling.release()

    def close(self) -> None:
        self._held.close()

    def _written(self, folder: Path, read: Callable[[int], bytes]) -> Iterator[bytes]:
        for name, size in self._offer.sizes.items():
            with (folder / name).open("wb") as file:
                for left in range(size, 0, -CHUNK_BYTES):
                    file.write(chunk := read(min(left, CHUNK_BYTES)))
                    yield chunk
                file.flush()
                os.fsync(file.fileno())
