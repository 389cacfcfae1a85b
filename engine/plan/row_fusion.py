"""Joins a GPU's kernels that work on the same rows, so that a softmax or a norm is one launch.

This runs on addresses, after long sums were split: the threads that reduce a row can then also write it.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from engine.kernels import expr
from engine.kernels.index import Index, Loop, ravel_loops, trip_count
from engine.kernels.kernel import Kernel, Store
from engine.plan.fusion import MAX_NODES, drop_unused
from engine.plan.sequence import KernelSequence

MAX_DISTANCE = 16  # kernels; moving one further would keep its buffers alive for long
# Several blocks that share a row each repeat its reductions. That pays only while a launch counts.
MAX_ELEMENTS_TO_REPEAT = 2**20

Substitution = dict[Loop, Index]


def fuse_rows(kernels: Sequence[Kernel]) -> list[Kernel]:
    fusion = _RowFusion(kernels)
    for first in range(len(kernels)):
        place: int | None = first
        while place is not None:
            place = fusion.join_a_producer(place)
    externals = {buffer for kernel in kernels for buffer in kernel.writes if buffer.external}
    return drop_unused(fusion.in_order(), externals)


class _RowFusion(KernelSequence):
    def join_a_producer(self, place: int) -> int | None:
        """Returns where the joined kernel stands, or None if no producer fits."""
        consumer = self.kernels[place]
        if not self._is_joinable(consumer):
            return None
        producers = {other for buffer in consumer.reads for other in self.writers[buffer]}
        for other in sorted((p for p in producers if 0 < place - p <= MAX_DISTANCE), reverse=True):
            producer = self.kernels[other]
            if producer.time is not consumer.time or not self._is_joinable(producer):
                continue
            between = range(other + 1, place)
            meeting = place if self._can_pass(producer, between) else other
            if meeting == other and not self._can_pass(consumer, between):
                continue
            if joined := next(filter(_is_one_launch, _joinings(producer, consumer)), None):
                self.remove(other)
                self.remove(place)
                self.put(meeting, joined)
                return meeting
        return None

    def _is_joinable(self, kernel: Kernel) -> bool:
        """Returns whether a kernel can join another.

        State's old value must stay with the thread replacing it.
        """
        updates = any(buffer.external and self.readers[buffer] for buffer in kernel.writes)
        return kernel.kind in ("map-reduce", "gather") and not updates

    def _can_pass(self, kernel: Kernel, places: range) -> bool:
        users = [self.writers[buffer] for buffer in kernel.buffers]
        users += [self.readers[buffer] for buffer in kernel.writes]
        return all(each.isdisjoint(places) for each in users)


def _joinings(producer: Kernel, consumer: Kernel) -> Iterator[Kernel]:
    """Yields two kernels as one: over the consumer's loops, and then over the producer's."""
    uses = [node for node in consumer.loads if node.view.buffer in producer.writes]
    if any(use.args for use in uses):
        return
    stored = next(store.view for store in producer.stores if store.view.buffer in consumer.reads)
    loaded = [use.view.address for use in uses if use.view.buffer is stored.buffer]
    # A map may be read in several parts, as a cell reads its gates.
    if (len(loaded) == 1 or not producer.reductions) and (parts := _tiling(stored.address, loaded)):
        moved = [producer.substitute(_with_inner_loops(part, producer, consumer)) for part in parts]
        yield from _as_one([store for part in moved for store in part.stores], consumer)
    if len(loaded) == 1 and (parts := _tiling(loaded[0], [stored.address])):
        moved_consumer = consumer.substitute(_with_inner_loops(parts[0], consumer, producer))
        yield from _as_one(producer.stores, moved_consumer)


def _as_one(stores: Sequence[Store], consumer: Kernel) -> Iterator[Kernel]:
    """Yields the joined kernel, or nothing if the consumer needs an element from another iteration."""
    values = {expr.load_view(store.view): store.value for store in stores}
    written = {store.view.buffer for store in stores}
    if all(node in values for node in consumer.loads if node.view.buffer in written):
        joined = [*stores, *consumer.replace(values).stores]
        yield consumer.with_stores(sorted(joined, key=lambda store: -trip_count(store.view.loops)))


def _tiling(address: Index, others: Sequence[Index]) -> list[Substitution] | None:
    """Returns what turns `address` into each of the others, if together they visit each element once."""
    parts = [part for other in others if (part := _digits(address, other)) is not None]
    boxes = [[part[loop].bounds for loop in address.loops] for part in parts]
    volume = sum(math.prod(last - first + 1 for first, last in box) for box in boxes)
    overlap = any(
        all(one[0] <= two[1] and two[0] <= one[1] for one, two in zip(*pair, strict=True))
        for pair in itertools.combinations(boxes, 2)
    )
    return (
        parts if len(parts) == len(others) and volume == trip_count(address.loops) and not overlap else None
    )


def _digits(address: Index, other: Index) -> Substitution | None:
    """Spells `other` in the loops of `address`, each of which must then run over a range with no gap."""
    digits, offset, unused = {}, other.offset - address.offset, list(other.loops)
    for loop in sorted(address.loops, key=address.step, reverse=True):
        if (stride := address.step(loop)) < 1:
            return None
        own = sorted((each for each in unused if other.step(each) >= stride), key=other.step, reverse=True)
        unused = [each for each in unused if each not in own]
        first, offset = divmod(offset, stride)
        digits[loop] = ravel_loops(own) + first
        if first < 0 or first + trip_count(own) > loop.size:
            return None
    return digits if address.substitute(digits) == other else None


def _with_inner_loops(found: Mapping[Loop, Index], kernel: Kernel, other: Kernel) -> Substitution:
    """Lays the rest of two kernels' rows side by side if they fit, where only a row's result links them."""
    reached = {loop for index in found.values() for loop in index.loops}
    own = [loop for loop in _inner_loops(kernel) if loop not in found]
    theirs = [loop for loop in _inner_loops(other) if loop not in reached]
    return {**found, **(_tiling(ravel_loops(own), [ravel_loops(theirs)]) or [{}])[0]}


def _inner_loops(kernel: Kernel) -> list[Loop]:
    return kernel.outermost_first(
        kernel.columns or (kernel.reductions[0].detail if kernel.reductions else ())
    )


def _is_one_launch(kernel: Kernel) -> bool:
    """Returns whether a team of threads for each row can do all of a kernel, and write whole runs."""
    reduced = {loop for node in kernel.reductions for loop in node.detail}
    if len(kernel.nodes) > MAX_NODES or any(node.loops & reduced for node in kernel.reductions):
        return False
    if any(node.loops - set(kernel.loops) for node in kernel.reductions):
        return False
    shapes = [set(kernel.loops), *([set(kernel.rows)] if kernel.reductions else [])]
    if any(set(store.view.loops) not in shapes for store in kernel.stores):
        return False
    if any(store.value.loops - set(store.view.loops) for store in kernel.stores):
        return False
    whole = [store.view for store in kernel.stores if set(store.view.loops) == set(kernel.loops)]
    if len({view.innermost for view in whole}) > 1:
        return False
    if not kernel.reductions or not kernel.columns or kernel.reduces_columns:
        return True
    return reduced.isdisjoint(kernel.columns) and trip_count(kernel.loops) <= MAX_ELEMENTS_TO_REPEAT
