"""Keeps some disk space in reserve, because deleting from SQLite first has to write."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Enough to move a whole log into the database, which then frees the log's own room.
_MAX_BYTES = 32 << 20
_BLOCK_BYTES = 1 << 20


class DiskReserve:
    """A file holds the reserved space. It is absent until `keep`, so that a server has room to start."""

    def __init__(self, database: Path) -> None:
        self._path = database.with_name(f"{database.name}-reserve")
        self._size = 0
        self._is_whole = True
        self._path.unlink(missing_ok=True)

    def keep(self) -> None:
        self._size = min(_MAX_BYTES, shutil.disk_usage(self._path.parent).total // 4)
        self._is_whole = False
        self.refill()

    def refill(self) -> None:
        """Grows the file back to its size, as far as there is room."""
        if self._is_whole:
            return
        block = os.urandom(_BLOCK_BYTES)  # Zeros take no room where the file system compresses.
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            while file.tell() < self._size:
                file.write(block)
            self._is_whole = True

    @contextmanager
    def spent(self) -> Iterator[None]:
        self._path.unlink(missing_ok=True)
        try:
            yield
        finally:
            self._is_whole = self._size == 0
            self.refill()
