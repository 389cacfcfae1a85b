"""Keeps on disk what the engine has worked out, for any process that runs the same source."""

import functools
import hashlib
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from engine.backends.cache import PLANS
from engine.kernels.records import Unstorable, dumps, loads

ENGINE_FOLDER = Path(__file__).parents[1]
_imported_at = time.time()


def key_for(*parts: str) -> str | None:
    """Returns the key of what the engine makes of these parts, or None if its source is not known."""
    source = source_digest()
    return source and hashlib.sha256(repr((source, parts)).encode()).hexdigest()


@functools.cache
def source_digest() -> str | None:
    """Returns a hash of the engine's source, or None if the files may not be what this process runs."""
    digest = hashlib.sha256(repr((sys.version, sys.byteorder, np.__version__)).encode())
    with suppress(OSError):
        for path in (paths := sorted(ENGINE_FOLDER.rglob("*.py"))):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
            if path.stat().st_ctime > _imported_at:  # It was upgraded or edited under a running server.
                return None
        return digest.hexdigest() if paths else None
    return None


def read_value(key: str) -> Any:
    """Returns the value that was written under a key, or None."""
    with suppress(Unstorable):
        return ((contents := PLANS.read(key)) and loads(contents)) or None
    return None


def write_value(key: str, value: object) -> None:
    with suppress(Unstorable):
        PLANS.write(key, dumps(value))
