"""Spreads work on arrays over the cores. NumPy lets other threads run while it computes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from engine.backends.cores import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 4  # More would mostly wait for the interpreter's lock.


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """Yields what `map` would, errors included, while threads work on the next few items.

    No thread starts before the second result is asked for.
    """
    items = iter(items)
    for item in items:
        yield function(item)
        break
    pool, pending = None, deque[Future[Result]]()
    try:
        while True:
            try:
                item = next(items)
            except StopIteration:
                break
            except Exception:
                yield from (each.result() for each in pending)
                raise
            if pool is None:
                pool = ThreadPoolExecutor(threads := min(core_count(), _MAX_THREADS), "ahead")
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
    finally:
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)
