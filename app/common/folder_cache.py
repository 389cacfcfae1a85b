"""Caches folders that processes share, within a size limit. File locks end with their process."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree

from filelock import BaseFileLock, FileLock, Timeout

PARTIAL = ".partial"
"""A folder has this suffix while it is written, and is renamed when it is whole."""

_ENTRY = "*" + "[0-9a-f]" * 64  # Nothing else under the root is ever removed.


class FolderCache:
    """Keeps entries that are each a folder of files, whose name ends in a SHA-256 hash."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._guard = self.lock("evicting")

    def lock(self, name: str) -> BaseFileLock:
        """Returns a lock that all the cache's users share by this name."""
        return FileLock(self.root / "locks" / name, thread_local=False)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps other users from evicting or taking up entries meanwhile."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        with self._guard:
            yield

    @contextmanager
    def using(self, name: str) -> Iterator[Path]:
        """Yields an entry's folder, which may not exist yet, and keeps it from being evicted."""
        mark = self.lock(f"{name}.{uuid.uuid4().hex}.using")
        with self.exclusive():
            mark.acquire()
        try:
            with suppress(FileNotFoundError):
                os.utime(self.root / name)
            yield self.root / name
        finally:
            mark.release()
            with suppress(OSError):
                Path(mark.lock_file).unlink()

    def size(self, *, in_use: bool = False) -> int:
        """Returns the bytes of all entries, or of those that cannot be evicted."""
        with self.exclusive():
            return sum(size for _, size, path in self._entries() if not in_use or self._is_in_use(path))

    def shrink(self, max_bytes: float) -> None:
        """Evicts the entries that were used longest ago, and what killed processes left half written."""
        with self.exclusive():
            entries = sorted(self._entries())
            total = sum(size for _, size, _ in entries)
            for _, size, folder in entries:
                if (folder.suffix == PARTIAL or total > max_bytes) and not self._is_in_use(folder):
                    rmtree(folder, ignore_errors=True)
                    total -= size

    def remove(self, is_obsolete: Callable[[str], bool]) -> None:
        """Removes entries by their names. A process that has one open keeps its files."""
        for _, _, folder in list(self._entries()):
            if is_obsolete(folder.name):
                rmtree(folder, ignore_errors=True)

    def _entries(self) -> Iterator[tuple[float, int, Path]]:
        """Yields each entry's last use, size and folder."""
        for folder in [*self.root.glob(_ENTRY), *self.root.glob(_ENTRY + PARTIAL)]:
            with suppress(FileNotFoundError):  # Another process has just finished it.
                yield folder.stat().st_mtime, sum(file.stat().st_size for file in folder.iterdir()), folder

    def _is_in_use(self, folder: Path) -> bool:
        for mark in (self.root / "locks").glob(f"{folder.name.removesuffix(PARTIAL)}.*.using"):
            try:
                with FileLock(mark, blocking=False):
                    pass
            except Timeout:
                return True
            mark.unlink(missing_ok=True)  # Its process was killed.
        return False
