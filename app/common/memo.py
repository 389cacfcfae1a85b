"""Keeps the latest results of slow work."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar, cast

T = TypeVar("T")

_MAX_RESULTS = 8


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None


class Memo:
    """Caches results by key. A thread that asks for one which is being made waits for it."""

    def __init__(self) -> None:
        self._entry = lru_cache(_MAX_RESULTS)(lambda _: _Entry())

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Returns the key's result, and makes it if need be. It is shared, so nobody may change it."""
        entry = self._entry(key)
        with entry.lock:
            if entry.result is None:
                entry.result = make()
        return cast(T, entry.result)

    def clear(self) -> None:
        self._entry.cache_clear()
