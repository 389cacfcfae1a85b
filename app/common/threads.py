"""Spreads work on arrays over the cores. NumPy lets other threads run while it computes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TypeVar

from engine.backends.cores import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 4  # More would mostly wait for the interpreter's lock.
_LARGE_BLOCK_BYTES = 16 << 20


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Yields what `map` would, errors included, while threads work on the next few items.

    They start once the second result is asked for. All calls share them, so `function` must not call this.
    """
    items, pending = iter(items), deque[Future[Result]]()
    yield from map(function, islice(items, 1))
    try:
        while True:
            try:
                item = next(items)
            except StopIteration:
                break
            except Exception:
                yield from (each.result() for each in pending)
                raise
            pending.append(_pool().submit(function, item))
            if len(pending) > _MAX_THREADS:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
    finally:
        for each in pending:
            each.cancel()


@cache
def _pool() -> ThreadPoolExecutor:
    # glibc gives freed arrays back to the system, at a fifth of the time, until it has freed a larger block.
    bytes(_LARGE_BLOCK_BYTES)
    return ThreadPoolExecutor(min(core_count(), _MAX_THREADS), "ahead")
