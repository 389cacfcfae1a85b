"""Packs buffers into one block of memory, by their lifetimes."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from engine.kernels.buffer import Buffer
from engine.kernels.index import Pieces, Time
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan, aligned
from engine.kernels.spans import Spans

# A launch that reuses a buffer's memory must wait for the buffer's readers. Where launches can overlap, small
# buffers therefore rest for a few launches. Kernels on larger ones fill a GPU by themselves, and a loop's
# launches wait for each other anyway.
RESTING_LAUNCHES, MAX_RESTING_BYTES = 4, 2**24


def pack_arena(
    launches: Sequence[Sequence[Kernel]],
    *,
    may_overlap: bool = False,
    overwritten: Mapping[Buffer, Buffer] = {},
) -> Plan:
    """Returns the plan. `overwritten` gives, for some results in order, the input whose memory they take."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    bodies: dict[Time | None, list[int]] = {}
    placed = [(place, kernel) for place, launch in enumerate(launches) for kernel in launch]
    for place, kernel in placed:
        bodies.setdefault(kernel.time, []).append(place)
    for place, kernel in placed:
        body = bodies[kernel.time]
        for view in (view for view in kernel.views if not view.buffer.external):
            buffer = view.buffer
            # What a loop receives, or keeps from one time to the next, lives through all of its body.
            # So does all of a loop with row groups, as two of them may be at different kernels.
            if kernel.time and (
                first.get(buffer, place) < body[0] or view.address.step(kernel.time) or kernel.row_groups
            ):
                first[buffer], last[buffer] = min(first.get(buffer, place), body[0]), body[-1]
            first.setdefault(buffer, place)
            last[buffer] = max(last.get(buffer, place), place)

    if may_overlap:
        in_loops = {buffer for _, kernel in placed if kernel.time for buffer in kernel.buffers}
        for buffer in last.keys() - in_loops:
            if buffer.nbytes <= MAX_RESTING_BYTES:
                last[buffer] += RESTING_LAUNCHES
    for result, source in reversed([*overwritten.items()]):
        last[source] = max(last[source], last[result])
    lives = {buffer: (first[buffer], last[buffer]) for buffer in first if buffer not in overwritten}
    kernels = tuple(kernel for _, kernel in placed)
    scratch = {
        store.view.buffer
        for kernel in kernels
        for store in kernel.stores
        if isinstance(kernel.time, Pieces) and not store.view.address.step(kernel.time)
    }
    early, scratch_bytes = _pack({b: life for b, life in lives.items() if b in scratch}, 0)
    late, arena_bytes = _pack({b: life for b, life in lives.items() if b not in scratch}, scratch_bytes)
    offsets = early | late
    for result, source in overwritten.items():
        offsets[result] = offsets[source]
    starts = itertools.accumulate(map(len, launches), initial=0)
    ranges = tuple(itertools.starmap(range, itertools.pairwise(starts)))
    return Plan(kernels, offsets, arena_bytes, ranges, scratch_bytes)


def _pack(lives: Mapping[Buffer, tuple[int, int]], base: int) -> tuple[dict[Buffer, int], int]:
    """Returns offsets and their end. Largest first, each takes the lowest that is free while it lives."""
    offsets, end = dict[Buffer, int](), base
    taken = _Occupancy(max((dies for _, dies in lives.values()), default=0) + 1)
    for buffer in sorted(lives, key=lambda buffer: -buffer.nbytes):
        size = aligned(buffer.nbytes)
        offsets[buffer] = taken.claim(*lives[buffer], base, size) if size else base
        end = max(end, offsets[buffer] + size)
    return offsets, end


class _Occupancy:
    """Finds free memory with no look at each living buffer, of which a deep network has thousands.

    Two lives overlap if one is under way at the other's birth. So each node of a segment tree over the places
    holds the memory of the lives that cover it, and of those that are born within it.
    """

    def __init__(self, places: int) -> None:
        self._first_leaf = 1 << (places - 1).bit_length()
        self._covering: defaultdict[int, Spans] = defaultdict(Spans)
        self._born: defaultdict[int, Spans] = defaultdict(Spans)

    def claim(self, born: int, dies: int, offset: int, size: int) -> int:
        """Takes the lowest memory from `offset` on that is free from `born` to `dies`, and returns it."""
        low, high, covered = self._first_leaf + born, self._first_leaf + dies + 1, list[int]()
        around_birth = [low >> level for level in range(low.bit_length())]
        while low < high:
            covered += [node for node, is_odd in ((low, low % 2), (high - 1, high % 2)) if is_odd]
            low, high = (low + 1) // 2, high // 2
        others = [*filter(None, [*map(self._covering.get, around_birth), *map(self._born.get, covered)])]
        place = 0
        while place < len(others):
            if end := others[place].end_of_overlap(offset, offset + size):
                # What was in the way once is the likeliest to be so again.
                others.insert(0, others.pop(place))
                offset, place = end, 0
            else:
                place += 1
        for spans in (*map(self._covering.__getitem__, covered), *map(self._born.__getitem__, around_birth)):
            spans.add(offset, offset + size)
        return offset
