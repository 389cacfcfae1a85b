"""Keeps compiled kernels on disk. Losing an entry, or the whole folder, costs only the time to compile."""

import functools
import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "LAYERSMITH_CACHE_DIR"
MAX_ENTRIES = 10_000
DIGEST_BYTES = 32


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """Returns the cached bytes for a key, or builds them. A digest keeps a damaged entry from being run."""
    with suppress(OSError, RuntimeError):  # the second, for a user with no home
        entry = (_folder() / key).read_bytes()
        if entry[:DIGEST_BYTES] == _digest(key, entry[DIGEST_BYTES:]):
            return entry[DIGEST_BYTES:]
    contents = build()
    with suppress(OSError, RuntimeError):
        _make_room(_folder())
        draft = _folder() / uuid.uuid4().hex
        draft.write_bytes(_digest(key, contents) + contents)
        draft.replace(_folder() / key)
    return contents


def cache_root() -> Path:
    """Returns the cache's folder, without platformdirs, since the engine needs only NumPy and llvmlite."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get(FOLDER_VARIABLE) or users / "layersmith")


def _folder() -> Path:
    return cache_root() / "kernels"


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


@functools.cache
def _make_room(folder: Path) -> None:
    """Evicts old entries once in a process, which is enough for a limit that need not be exact."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if len(entries := list(folder.iterdir())) > MAX_ENTRIES:
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: -MAX_ENTRIES // 2]:
            entry.unlink()
