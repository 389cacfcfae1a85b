"""Keeps plans and compiled kernels on disk. Losing an entry, or the whole folder, costs only time."""

import hashlib
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

FOLDER_VARIABLE = "LAYERSMITH_CACHE_DIR"
DIGEST_BYTES = 32
# A process looks for entries to evict at its first write, and again when it has filled this part of a limit.
SHARE_BETWEEN_EVICTIONS = 1 / 8


@dataclass
class DiskCache:
    """Holds bytes by key in a folder that processes share. A digest keeps a damaged entry from being used."""

    name: str
    max_entries: int
    max_bytes: int
    _filled: dict[Path, float] = field(default_factory=dict, init=False)

    def read(self, key: str) -> bytes | None:
        with suppress(OSError, RuntimeError):  # the second, for a user with no home
            entry = (path := cache_root() / self.name / key).read_bytes()
            if entry[:DIGEST_BYTES] == _digest(key, contents := entry[DIGEST_BYTES:]):
                with suppress(OSError):
                    os.utime(path)  # Eviction spares what was used lately.
                return contents
        return None

    def write(self, key: str, contents: bytes) -> None:
        """Stores an entry, unless it is too large or the folder cannot be written."""
        if len(contents) > self.max_bytes / 2:
            return
        with suppress(OSError, RuntimeError):
            (folder := cache_root() / self.name).mkdir(0o700, parents=True, exist_ok=True)
            share = max(1 / self.max_entries, len(contents) / self.max_bytes)
            self._filled[folder] = self._filled.get(folder, 1) + share
            if self._filled[folder] > SHARE_BETWEEN_EVICTIONS:
                self._filled[folder] = 0
                self._evict(folder, len(contents))
            draft = folder / uuid.uuid4().hex
            try:
                draft.write_bytes(_digest(key, contents) + contents)
                draft.replace(folder / key)
            finally:
                draft.unlink(missing_ok=True)  # Half an entry would hold on to a full disk's last room.

    def _evict(self, folder: Path, coming_bytes: int) -> None:
        """Brings a folder that is past a limit down to half of each, by the entries that were used last."""
        entries = []
        for entry in os.scandir(folder):
            with suppress(FileNotFoundError):  # Another process has just taken it away.
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        count, total = len(entries), coming_bytes + sum(size for _, size, _ in entries)
        if count > self.max_entries or total > self.max_bytes:
            for _, size, path in sorted(entries):
                if count > self.max_entries / 2 or total > self.max_bytes / 2:
                    Path(path).unlink(missing_ok=True)
                    count, total = count - 1, total - size


KERNELS = DiskCache("kernels", max_entries=10_000, max_bytes=2**29)
PLANS = DiskCache("plans", max_entries=4_000, max_bytes=2**29)


def cache_root() -> Path:
    """Returns the cache's folder, without platformdirs, since the engine needs only NumPy and llvmlite."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get(FOLDER_VARIABLE) or users / "layersmith")


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()
