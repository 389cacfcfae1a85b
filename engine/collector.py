"""Pauses Python's search for cycles while the engine makes many objects that all stay in use."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausing = threading.Lock()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, whose passes over a growing plan take as long as making the plan."""
    with _pausing:
        was_enabled = gc.isenabled()
        gc.disable()
    try:
        yield
    finally:
        with _pausing:
            if was_enabled:  # Only the outermost pause, or the first of several threads', ends it.
                gc.enable()
