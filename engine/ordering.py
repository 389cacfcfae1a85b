"""Sorts names into dependency order."""

import graphlib
import heapq
from collections.abc import Iterable, Mapping


def stable_order(sources: Mapping[str, Iterable[str]]) -> list[str]:
    """Returns the given order, as far as each name's sources allow, or raises `graphlib.CycleError`."""
    sorter = graphlib.TopologicalSorter(sources)
    sorter.prepare()
    place = {name: number for number, name in enumerate(sources)}
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (place[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order
