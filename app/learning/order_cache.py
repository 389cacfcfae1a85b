"""Keeps a dataset's rows in order for as long as a forecast is inferred, which asks for them many times."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from app.data.dataset import Dataset
from app.learning.samples import TimeSteps

_MAX_ORDERS = 2  # Each takes 28 bytes a row.

# An entry holds its dataset, so that no other takes the same id.
_KEPT: ContextVar[dict[Hashable, tuple[Dataset, TimeSteps]] | None] = ContextVar("orders", default=None)


@contextmanager
def keeping_orders() -> Iterator[None]:
    """Lets `kept_order` reuse its results until the outermost such block ends."""
    outer = _KEPT.get()
    token = _KEPT.set({} if outer is None else outer)
    try:
        yield
    finally:
        _KEPT.reset(token)


def kept_order(dataset: Dataset, key: Hashable, make: Callable[[], TimeSteps]) -> TimeSteps:
    """Returns the steps that `make` gives. They may be shared, so they are read-only."""
    kept, key = _KEPT.get(), (id(dataset), key)
    if kept is None:
        return make()
    if key not in kept:
        if len(kept) == _MAX_ORDERS:
            del kept[next(iter(kept))]
        kept[key] = dataset, make()
        for values in vars(kept[key][1]).values():
            values.setflags(write=False)
    return kept[key][1]
