"""Packs buffers into one block of memory, by their lifetimes."""

import itertools
from collections.abc import Mapping, Sequence

from engine.kernels.buffer import Buffer
from engine.kernels.index import Pieces, Time
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan, aligned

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
    spans: dict[Buffer, tuple[int, int]] = {}
    for buffer in sorted(lives, key=lambda buffer: -buffer.nbytes):
        size, (born, dies), offset = aligned(buffer.nbytes), lives[buffer], base
        for start, end in sorted(s for b, s in spans.items() if lives[b][0] <= dies and born <= lives[b][1]):
            if start - offset >= size:
                break
            offset = max(offset, end)
        spans[buffer] = (offset, offset + size)
    offsets = {buffer: start for buffer, (start, _) in spans.items()}
    return offsets, max((end for _, end in spans.values()), default=base)
