"""Packs buffers into one block of memory, by their lifetimes."""

import itertools
from collections.abc import Sequence

from engine.kernels.buffer import Buffer
from engine.kernels.index import Time
from engine.kernels.kernel import Kernel
from engine.kernels.plan import ALIGNMENT, Plan


def pack_arena(launches: Sequence[Sequence[Kernel]]) -> Plan:
    """Largest first, each at the lowest offset that is free for as long as it lives."""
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
            if kernel.time and (first.get(buffer, place) < body[0] or view.address.step(kernel.time)):
                first[buffer], last[buffer] = min(first.get(buffer, place), body[0]), body[-1]
            first.setdefault(buffer, place)
            last[buffer] = max(last.get(buffer, place), place)

    spans: dict[Buffer, tuple[int, int]] = {}
    for buffer in sorted(first, key=lambda buffer: -buffer.nbytes):
        size = -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT
        born, dies = first[buffer], last[buffer]
        offset = 0
        for start, end in sorted(span for b, span in spans.items() if first[b] <= dies and born <= last[b]):
            if start - offset >= size:
                break
            offset = max(offset, end)
        spans[buffer] = (offset, offset + size)
    offsets = {buffer: start for buffer, (start, _) in spans.items()}
    starts = itertools.accumulate(map(len, launches), initial=0)
    return Plan(
        tuple(kernel for _, kernel in placed),
        offsets,
        max((end for _, end in spans.values()), default=0),
        tuple(itertools.starmap(range, itertools.pairwise(starts))),
    )
